import { Leaf, leafOf } from '../autograd/leaf.js';
import { cast, transferred } from '../core/arrange.js';
import { checkBoolean, checkChoice, checkFunction, checkTensor } from '../core/checks.js';
import { markAsOurs } from '../core/copies.js';
import { type Device, resolveDevice } from '../core/device.js';
import { type FloatType, floatTypes, isFloat } from '../core/dtype.js';
import { describe, fail, named } from '../core/errors.js';
import { Setting } from '../core/host-state.js';
import { noteOwner, operation } from '../core/scope.js';
import { type AnyTensor, Tensor, view } from '../core/tensor.js';
import { namesDevice } from '../ops/convert.js';
import { ForwardInterceptor, type ForwardWrapper } from './calls.js';
import { findMembers, firstNames, type Member } from './discovery.js';
import { type LoadResult, loadState, type StateDict } from './state.js';

export type ForwardHook = (module: Module, inputs: unknown[], output: unknown) => void;

const isModule = (value: object): value is Module => value instanceof Module;

/**
 * A layer or a network. It finds its children, parameters and buffers in its own fields, through arrays, plain objects
 * and Maps, but not in `#private` ones.
 */
export class Module {
  /** Set by `train` and `eval`. */
  declare training: boolean;
  readonly #training = new Setting(true);
  readonly #interceptor = new ForwardInterceptor(this);
  #path = '';
  #staysFloat32 = false;

  constructor() {
    noteOwner(this);
  }

  static {
    markAsOurs(Module);
    // An accessor, so that a recording sees it read and set. It is typed as a field, which a subclass may declare again.
    Object.defineProperty(Module.prototype, 'training', {
      configurable: true,
      get(this: Module): boolean {
        this.#interceptor.noteUse();
        return this.#training.value;
      },
      set(this: Module, mode: boolean): void {
        this.#training.value = mode;
      },
    });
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
    return firstNames(
      this.#members().filter((member): member is Member<Module, Module> => member.value instanceof Module),
    );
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
        const converts = dtype !== undefined && isFloat(tensor.dtype) && !exempt.has(tensor);
        const copy = converts ? cast(tensor, dtype) : transferred(tensor, device ?? tensor.device);
        const installGradient = tensor.history instanceof Leaf ? tensor.history.stageGradientFor(copy) : undefined;
        return { tensor, copy, installGradient };
      });
      for (const { tensor, copy, installGradient } of copies) {
        if (copy !== tensor) tensor.rebind(copy);
        installGradient?.();
      }
    });
    return this;
  }

  /** Calls `hook` after each call of this module's `forward`. Returns a function that removes it. */
  onForward(hook: ForwardHook): () => void {
    named('onForward', () => checkFunction(hook, 'the hook'));
    return this.wrapForward((inputs, proceed) => {
      const output = proceed(inputs);
      hook(this, inputs, output);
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
    return this.#interceptor.isWatched;
  }

  /** @internal Makes `to(dtype)` pass over this module and all inside it. */
  exemptFromConversion(): void {
    this.#staysFloat32 = true;
  }

  /** @internal */
  tensorMembers(): Member<Module, AnyTensor>[] {
    return this.#members().filter((member): member is Member<Module, AnyTensor> => Tensor.is(member.value));
  }

  /** @internal A later wrapper goes outside the earlier ones. Returns a function that removes it. */
  wrapForward(wrapper: ForwardWrapper): () => void {
    return this.#interceptor.wrap(wrapper);
  }

  /** @internal For profiles: its dotted name in the outermost module that has been searched. */
  get dottedPath(): string {
    return this.#path;
  }

  #members(): Member<Module>[] {
    const members = findMembers<Module>(this, isModule);
    for (const [name, value] of firstNames(members)) {
      if (isModule(value) && name.length > value.#path.length) value.#path = name;
    }
    return members;
  }

  #stateMembers(): Member<Module, AnyTensor>[] {
    const members = this.tensorMembers().filter(({ value }) => value.role !== 'transientBuffer');
    const names = new Set<string>();
    for (const { name } of members) {
      if (names.has(name)) fail('ARGUMENT', `two tensors have the key '${name}'; rename a field, or a Map's key`);
      names.add(name);
    }
    return members;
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
