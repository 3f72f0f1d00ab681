import { context } from '../context.js';
import type { Device } from '../core/device.js';
import { type FloatType, isFloat } from '../core/dtype.js';
import type { Shape } from '../core/layout.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { Leaf } from './leaf.js';
import { Overwrites, type StaleElements } from './overwrites.js';
import { SavedTensor } from './saved.js';

/** The gradient that an input should get. */
export interface Want {
  readonly shape: Shape;
  readonly dtype: FloatType;
  readonly device: Device;
}

export type Wants = readonly (Want | undefined)[];
export type Gradients = readonly (Tensor | undefined)[];

/**
 * Gives a gradient for each wanted input. The engine undoes broadcasting and casts, but a rule that can write the
 * wanted dtype should, to round once. A rule is never a closure over its op, which would keep every input alive.
 */
export type Rule<Saved> = (gradient: Tensor, saved: Saved, wants: Wants) => Gradients;

/** For an op with several outputs. One that the loss does not depend on has no gradient, but some output has. */
export type JointRule<Saved> = (gradients: Gradients, saved: Saved, wants: Wants) => Gradients;

export interface Edge extends Want {
  readonly source: Source;
  /** The input's elements that `assign` had replaced by the time of the op. */
  readonly stale: StaleElements | undefined;
}

export type Source = Output | Leaf;

let nextId = 0;

/** One recorded op. */
export class Node {
  /** Rises with time, so falling ids are a topological order. */
  readonly id = nextId++;
  readonly name = context.op ?? 'op';
  readonly moduleCall = context.moduleCall;
  /** By position. An output that is not a float has none. */
  readonly outputs: (Output | undefined)[] = [];
  /** Whether a backward pass has come through it. */
  hasRun = false;
  /** The op's results, and each edge to one. */
  #references = 0;
  #values: Record<string, unknown> | undefined = {};
  #tensors: [key: string | undefined, SavedTensor][] = [];

  constructor(
    public edges: readonly (Edge | undefined)[],
    readonly rule: JointRule<never>,
    saved: object,
  ) {
    const values = this.#values as Record<string, unknown>;
    for (const [key, value] of Object.entries(saved)) {
      if (Tensor.is(value)) this.#tensors.push([key, new SavedTensor(value)]);
      else values[key] = value;
    }
    for (const edge of edges) if (edge?.source instanceof Output) edge.source.node.#references++;
  }

  /** Whether backward has freed tensors that the rule needs. */
  get isSpent(): boolean {
    return this.#values === undefined;
  }

  /** Makes `tensor` the op's next output. */
  addOutput(tensor: AnyTensor, isParameter: boolean, viewed: Source | undefined): void {
    const dtype = isParameter ? 'float32' : tensor.dtype;
    const output = isFloat(tensor.dtype) ? new Output(this, dtype as FloatType, isParameter, viewed) : undefined;
    this.outputs.push(output);
    if (output === undefined) return;
    tensor.history = output;
    this.#references++;
  }

  /** Holds a tensor that the rule reaches by its own means. */
  alsoSave(tensor: SavedTensor): void {
    this.#tensors.push([undefined, tensor]);
  }

  checkSaved(): void {
    for (const [, tensor] of this.#tensors) tensor.check();
  }

  openSaved(): never {
    const saved = { ...this.#values };
    for (const [key, tensor] of this.#tensors) if (key !== undefined) saved[key] = tensor.open();
    return saved as never;
  }

  freeSaved(): void {
    // A node that saved no tensor can run again, so a view or cast of a parameter can serve many steps.
    if (this.#tensors.length === 0) return;
    for (const [, tensor] of this.#tensors.splice(0)) tensor.release();
    this.#values = undefined;
  }

  /** Frees the part of the graph that only this reference kept alive. */
  release(): void {
    const pending: Node[] = [this];
    for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
      if (--node.#references > 0) continue;
      node.freeSaved();
      for (const edge of node.edges) if (edge?.source instanceof Output) pending.push(edge.source.node);
      node.edges = [];
    }
  }
}

/** One result of a recorded op: a tensor's place in the graph. */
export class Output {
  /** The result whose memory this one shows, which is itself unless it is a view. None for a view of a leaf. */
  readonly owner: Output | undefined;
  overwrites: Overwrites | undefined;

  constructor(
    readonly node: Node,
    readonly gradientDtype: FloatType,
    /** The result is a view or cast of a parameter, whose gradient must not pass through 16 bits. */
    readonly isParameter: boolean,
    viewed: Source | undefined,
  ) {
    if (viewed === undefined) this.owner = this;
    else this.owner = viewed instanceof Output ? viewed.owner : undefined;
  }

  release(): void {
    this.node.release();
  }
}

/** Where a value's gradient goes, if it is a tensor that requires one. */
export function sourceOf(value: unknown): Source | undefined {
  const history = typeof value === 'object' ? (value as AnyTensor | null)?.history : undefined;
  return history instanceof Leaf && !history.requiresGrad ? undefined : (history as Source | undefined);
}

/** Whether an op that runs now will be asked for this input's gradient. */
export function needsGrad(value: unknown): boolean {
  return context.recordsGradients && sourceOf(value) !== undefined;
}

export function edgeTo(value: unknown): Edge | undefined {
  const source = sourceOf(value);
  if (source === undefined) return undefined;
  const tensor = value as AnyTensor;
  const stale = source instanceof Output ? source.owner?.overwrites?.within(tensor) : undefined;
  return { source, shape: tensor.sizes, device: tensor.device, dtype: source.gradientDtype, stale };
}

/** Tells the graph that `assign` has replaced elements of `target`, so that later ops send them no gradient. */
export function noteOverwrite(target: AnyTensor, source: AnyTensor | number): void {
  const owner = needsGrad(target) && target.history instanceof Output ? target.history.owner : undefined;
  if (owner !== undefined) owner.overwrites = new Overwrites(target, needsGrad(source), owner.overwrites);
}

type Inputs = readonly (AnyTensor | number | undefined)[];

function anyNeedsGrad(inputs: Inputs): boolean {
  for (let index = 0; index < inputs.length; index++) if (needsGrad(inputs[index])) return true;
  return false;
}

function attach(
  outputs: readonly AnyTensor[],
  inputs: Inputs,
  rule: JointRule<never>,
  saved: object,
  moves: boolean,
): Node {
  const isParameter = moves && inputs.some((input) => sourceOf(input)?.isParameter);
  const node = new Node(inputs.map(edgeTo), rule, saved);
  const first = inputs[0];
  for (const output of outputs) {
    const isView = typeof first === 'object' && first.storage === output.storage;
    node.addOutput(output, isParameter, isView ? sourceOf(first) : undefined);
  }
  return node;
}

const joint =
  (rule: Rule<never>): JointRule<never> =>
  (gradients, saved, wants) =>
    rule(gradients[0] as Tensor, saved, wants);

/** Makes `output`, a new tensor, the result of an op. The graph holds the tensors among `saved`'s own fields. */
export function record<T extends AnyTensor, Saved extends object>(
  output: T,
  inputs: Inputs,
  rule: Rule<Saved>,
  saved: NoInfer<Saved>,
): T {
  if (anyNeedsGrad(inputs) && isFloat(output.dtype)) attach([output], inputs, joint(rule), saved, false);
  return output;
}

/** As `record`, for an op that only moves or casts its inputs' elements. Its rule may get a float32 gradient. */
export function recordMove<T extends AnyTensor, Saved extends object>(
  output: T,
  inputs: Inputs,
  rule: Rule<Saved>,
  saved: NoInfer<Saved>,
): T {
  if (anyNeedsGrad(inputs) && isFloat(output.dtype)) attach([output], inputs, joint(rule), saved, true);
  return output;
}

/** As `record`, or with `moves` as `recordMove`, for several outputs. Returns the node, if a gradient is needed. */
export function recordJoint<Saved extends object>(
  outputs: readonly AnyTensor[],
  inputs: Inputs,
  rule: JointRule<Saved>,
  saved: NoInfer<Saved>,
  moves = false,
): Node | undefined {
  const isNeeded = anyNeedsGrad(inputs) && outputs.some(({ dtype }) => isFloat(dtype));
  return isNeeded ? attach(outputs, inputs, rule, saved, moves) : undefined;
}

/** The rule of an op whose gradient needs only what the engine does. */
export function passThrough(gradient: Tensor, _saved: object, wants: Wants): Gradients {
  return wants.map(() => gradient);
}
