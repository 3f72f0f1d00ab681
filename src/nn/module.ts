import { isReplaying, noteMode } from '../autograd/checkpoint.js';
import { Leaf, leafOf } from '../autograd/leaf.js';
import { cast, transferred } from '../core/arrange.js';
import { checkBoolean, checkChoice, checkFunction, checkTensor, isRecord } from '../core/checks.js';
import { type Device, resolveDevice } from '../core/device.js';
import { type FloatType, floatTypes, isFloat } from '../core/dtype.js';
import { describe, fail, named } from '../core/errors.js';
import { noteOwner, operation } from '../core/scope.js';
import { type AnyTensor, Tensor, view } from '../core/tensor.js';
import { namesDevice } from '../ops/convert.js';
import { type LoadResult, loadState, type StateDict } from './state.js';

export type ForwardHook = (module: Module, inputs: unknown[], output: unknown) => void;
/** Stands between a call of `forward` and the method, which it reaches through `proceed`. */
export type ForwardWrapper = (inputs: unknown[], proceed: (inputs: unknown[]) => unknown) => unknown;
type Forward = (this: Module, ...inputs: unknown[]) => unknown;

/** A module or a marked tensor, with its dotted name and the module whose field holds it. */
export interface Member<T = Module | AnyTensor> {
  readonly name: string;
  readonly value: T;
  readonly owner: Module;
}

function entriesOf(value: object): [unknown, unknown][] {
  if (value instanceof Module) return value.fields();
  if (value instanceof Map) return [...value];
  return Array.isArray(value) || isRecord(value) ? Object.entries(value) : [];
}

/** Under every name that it has, so a tied parameter comes twice. */
function collect(value: unknown, name: string, owner: Module, ancestors: Set<object>, found: Member[]): Member[] {
  if (typeof value !== 'object' || value === null || ancestors.has(value)) return found;
  if (value instanceof Module || (Tensor.is(value) && value.role !== undefined)) found.push({ name, value, owner });
  ancestors.add(value);
  for (const [key, field] of entriesOf(value)) {
    if (typeof field !== 'object') continue;
    collect(
      field,
      name === '' ? String(key) : `${name}.${String(key)}`,
      value instanceof Module ? value : owner,
      ancestors,
      found,
    );
  }
  ancestors.delete(value);
  return found;
}

function firstNames<T>(members: readonly Member<T>[]): [string, T][] {
  const names = new Map<T, string>();
  for (const { name, value } of members) if (!names.has(value)) names.set(value, name);
  return Array.from(names, ([value, name]) => [name, value]);
}

/**
 * A layer or a network. It finds its children, parameters and buffers in its own fields, through arrays, plain objects
 * and Maps, but not in `#private` ones.
 */
export class Module {
  /** Set by `train` and `eval`. */
  training = true;
  readonly #wrappers: ForwardWrapper[] = [];
  #dispatcher: Forward | undefined;
  #staysFloat32 = false;

  constructor() {
    noteOwner(this);
    this.#interceptForward();
  }

  /** Each parameter once. */
  parameters(): Tensor[] {
    return this.namedParameters().map(([, tensor]) => tensor);
  }

  /** Each parameter once, under its first name. */
  namedParameters(): [string, Tensor][] {
    const entries = firstNames(this.tensorMembers().filter(({ value }) => value.role === 'parameter')) as [
      string,
      Tensor,
    ][];
    for (const [name, tensor] of entries) {
      const leaf = leafOf(tensor);
      // The longest name is the outermost module's.
      if (name.length > (leaf.name?.length ?? 0)) leaf.name = name;
    }
    return entries;
  }

  /** This module, named '', and each one inside it once. */
  namedModules(): [string, Module][] {
    return firstNames(this.#members().filter((member): member is Member<Module> => member.value instanceof Module));
  }

  train(mode = true): this {
    named('train', () => checkBoolean(mode, 'the mode'));
    for (const [, module] of this.namedModules()) module.training = mode;
    return this;
  }

  eval(): this {
    return this.train(false);
  }

  /** Stops the parameters from getting gradients, and drops those that they have. */
  freeze(): this {
    for (const tensor of this.parameters()) {
      tensor.requiresGrad = false;
      tensor.grad = null;
    }
    return this;
  }

  /** Undoes `freeze`, but not `nn.freezeBatchNorm`. */
  unfreeze(): this {
    for (const { value, owner } of this.tensorMembers()) {
      if (value.role === 'parameter' && !owner.isFixed) value.requiresGrad = true;
    }
    return this;
  }

  /** Converts the float parameters and buffers, or moves all. In place, so optimizers stay valid. Batch norms stay float32. */
  to(target: FloatType | Device): this {
    operation('Module.to', () => {
      const device = namesDevice(target) ? resolveDevice(target) : undefined;
      const dtype = device === undefined ? checkChoice(target, 'the dtype', floatTypes, 'DTYPE') : undefined;
      const exempt = new Set(
        this.namedModules().flatMap(([, module]) =>
          (module.#staysFloat32 ? module.tensorMembers() : []).map(({ value }) => value),
        ),
      );
      // All copies are made first, so that running out of memory changes nothing.
      const copies = firstNames(this.tensorMembers()).map(([name, tensor]) => {
        checkTensor(tensor, name);
        if (device !== undefined) return [tensor, transferred(tensor, device)] as const;
        return [tensor, dtype && isFloat(tensor.dtype) && !exempt.has(tensor) ? cast(tensor, dtype) : tensor] as const;
      });
      for (const [tensor, copy] of copies) {
        if (copy !== tensor) tensor.rebind(copy);
        if (tensor.history instanceof Leaf) tensor.history.conformGradient();
      }
    });
    return this;
  }

  /** Calls `hook` after each call of this module's `forward`. Returns a function that removes it. */
  onForward(hook: ForwardHook): () => void {
    named('onForward', () => checkFunction(hook, 'the hook'));
    return this.wrapForward((inputs, proceed) => {
      const output = proceed(inputs);
      if (!isReplaying()) hook(this, inputs, output);
      return output;
    });
  }

  /** The parameters and persistent buffers by name, as views of the module's own storage. */
  stateDict(): StateDict {
    return operation('stateDict', () =>
      Object.fromEntries(this.#stateMembers().map(({ name, value }) => [name, view(value)])),
    );
  }

  /**
   * Copies a state in, converting dtypes. It accepts a `module.` or `_orig_mod.` prefix on every key, and needs no
   * `num_batches_tracked` and only one name of a tied parameter. Unless `strict` is false, other missing or unexpected
   * keys throw. Nothing changes when it throws.
   */
  loadStateDict(state: Readonly<StateDict>, options?: { strict?: boolean }): LoadResult {
    return operation('loadStateDict', () => loadState(this.#stateMembers(), state, options));
  }

  /** @internal The fields to search, under the names that state keys use. */
  fields(): [string, unknown][] {
    return Object.entries(this);
  }

  /** @internal Whether `unfreeze` must leave this module's own parameters alone. */
  get isFixed(): boolean {
    return false;
  }

  /** @internal Whether something needs `forward` itself to be called, so that no fused kernel may stand in for it. */
  get isWatched(): boolean {
    return this.#wrappers.length > 0 || Reflect.get(this, 'forward') !== this.#dispatcher;
  }

  /** @internal Makes `to(dtype)` pass over this module and all inside it. */
  exemptFromConversion(): void {
    this.#staysFloat32 = true;
  }

  /** @internal */
  tensorMembers(): Member<AnyTensor>[] {
    return this.#members().filter((member): member is Member<AnyTensor> => Tensor.is(member.value));
  }

  /** @internal A later wrapper goes outside the earlier ones. Returns a function that removes it. */
  wrapForward(wrapper: ForwardWrapper): () => void {
    this.#interceptForward();
    this.#wrappers.push(wrapper);
    return () => {
      if (this.#wrappers.includes(wrapper)) this.#wrappers.splice(this.#wrappers.indexOf(wrapper), 1);
    };
  }

  #members(): Member[] {
    return collect(this, '', this, new Set(), []);
  }

  #stateMembers(): Member<AnyTensor>[] {
    const members = this.tensorMembers().filter(({ value }) => value.role !== 'transientBuffer');
    const names = new Set<string>();
    for (const { name } of members) {
      if (names.has(name)) fail('ARGUMENT', `two tensors have the key '${name}'; rename a field, or a Map's key`);
      names.add(name);
    }
    return members;
  }

  /** Shadows `forward` on this instance, so that plain calls reach hooks, scopes and checkpoints. */
  #interceptForward(): void {
    const current: unknown = Reflect.get(this, 'forward');
    if (typeof current !== 'function' || current === this.#dispatcher) return;
    const own = Object.hasOwn(this, 'forward') ? (current as Forward) : undefined;
    this.#dispatcher = (...inputs) => {
      noteOwner(this);
      noteMode(this);
      const method = own ?? (Object.getPrototypeOf(this).forward as Forward);
      let proceed = (given: unknown[]): unknown => method.apply(this, given);
      for (const wrapper of this.#wrappers) {
        const inner = proceed;
        proceed = (given) => wrapper(given, inner);
      }
      return proceed(inputs);
    };
    Object.defineProperty(this, 'forward', {
      value: this.#dispatcher,
      configurable: true,
      writable: true,
      enumerable: false,
    });
  }
}

/** A module that maps one tensor to another. */
export interface Layer extends Module {
  forward(x: Tensor): Tensor;
}

export function checkModule(value: unknown, what: string): asserts value is Module {
  if (!(value instanceof Module)) fail('ARGUMENT', `expected ${what} to be a Module, got ${describe(value)}`);
}

export function checkLayer(value: unknown, what: string): void {
  checkModule(value, what);
  checkFunction(Reflect.get(value, 'forward'), `${what}'s forward`);
}

/** Whether calling `layer.forward` would run the built-in class's code and nothing else. */
export function isPlain(layer: Layer, builtIn: { prototype: Layer }): boolean {
  return Object.getPrototypeOf(layer).forward === builtIn.prototype.forward && !layer.isWatched;
}
