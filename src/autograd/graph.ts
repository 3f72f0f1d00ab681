import type { Device } from '../core/device.js';
import { type FloatType, isFloat } from '../core/dtype.js';
import { opName } from '../core/errors.js';
import type { Shape } from '../core/layout.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { Leaf } from './leaf.js';
import { isRecording } from './mode.js';
import { currentSaver, type SavedTensor } from './saved.js';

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

export interface Edge extends Want {
  readonly source: Source;
}

export type Source = Node | Leaf;

let nextId = 0;

/** One recorded op. */
export class Node {
  /** Rises with time, so falling ids are a topological order. */
  readonly id = nextId++;
  readonly name = opName() ?? 'op';
  /** The op's result, and each node that consumed it. */
  #references = 1;
  #values: Record<string, unknown> | undefined = {};
  readonly #tensors = new Map<string, SavedTensor>();

  constructor(
    public edges: readonly (Edge | undefined)[],
    readonly rule: Rule<never>,
    saved: object,
    readonly gradientDtype: FloatType,
    /** The result is a view or cast of a parameter, whose gradient must not pass through 16 bits. */
    readonly isParameter: boolean,
  ) {
    const values = this.#values as Record<string, unknown>;
    for (const [key, value] of Object.entries(saved)) {
      if (Tensor.is(value)) this.#tensors.set(key, currentSaver().save(value));
      else values[key] = value;
    }
    for (const edge of edges) if (edge?.source instanceof Node) edge.source.#references++;
  }

  /** Whether backward has freed tensors that the rule needs. */
  get isSpent(): boolean {
    return this.#values === undefined;
  }

  /** Holds tensors that the rule reaches by its own means. */
  alsoSave(tensors: readonly SavedTensor[]): void {
    for (const tensor of tensors) this.#tensors.set(`unnamed ${this.#tensors.size}`, tensor);
  }

  checkSaved(): void {
    for (const tensor of this.#tensors.values()) tensor.check();
  }

  openSaved(): never {
    const saved = { ...this.#values };
    for (const [key, tensor] of this.#tensors) saved[key] = tensor.open();
    return saved as never;
  }

  freeSaved(): void {
    // A node that saved no tensor can run again, so a view or cast of a parameter can serve many steps.
    if (this.#tensors.size === 0) return;
    for (const tensor of this.#tensors.values()) tensor.release();
    this.#tensors.clear();
    this.#values = undefined;
  }

  /** Frees the part of the graph that only this reference kept alive. */
  release(): void {
    const pending: Node[] = [this];
    for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
      if (--node.#references > 0) continue;
      node.freeSaved();
      for (const edge of node.edges) if (edge?.source instanceof Node) pending.push(edge.source);
      node.edges = [];
    }
  }
}

/** Where a value's gradient goes, if it is a tensor that requires one. */
export function sourceOf(value: unknown): Source | undefined {
  const history = typeof value === 'object' ? (value as AnyTensor | null)?.history : undefined;
  return history instanceof Leaf && !history.requiresGrad ? undefined : (history as Source | undefined);
}

/** Whether an op that runs now will be asked for this input's gradient. */
export function needsGrad(value: unknown): boolean {
  return sourceOf(value) !== undefined && isRecording();
}

export function edgeTo(value: unknown): Edge | undefined {
  const source = sourceOf(value);
  if (source === undefined) return undefined;
  const { sizes, device } = value as AnyTensor;
  return { source, shape: sizes, device, dtype: source.gradientDtype };
}

type Inputs = readonly (AnyTensor | number | undefined)[];

function attach(output: AnyTensor, inputs: Inputs, rule: Rule<never>, saved: object, isParameter: boolean): void {
  if (!inputs.some(needsGrad) || !isFloat(output.dtype)) return;
  output.history = new Node(inputs.map(edgeTo), rule, saved, isParameter ? 'float32' : output.dtype, isParameter);
}

/** Makes `output`, a new tensor, the result of an op. The graph holds the tensors among `saved`'s own fields. */
export function record<T extends AnyTensor, Saved extends object>(
  output: T,
  inputs: Inputs,
  rule: Rule<Saved>,
  saved: NoInfer<Saved>,
): T {
  attach(output, inputs, rule, saved, false);
  return output;
}

/** As `record`, for an op that only moves or casts its inputs' elements. Its rule may get a float32 gradient. */
export function recordMove<T extends AnyTensor, Saved extends object>(
  output: T,
  inputs: Inputs,
  rule: Rule<Saved>,
  saved: NoInfer<Saved>,
): T {
  const movesParameter = inputs.some((input) => sourceOf(input)?.isParameter);
  attach(output, inputs, rule, saved, movesParameter);
  return output;
}

/** The rule of an op whose gradient needs only what the engine does. */
export function passThrough(gradient: Tensor, _saved: object, wants: Wants): Gradients {
  return wants.map(() => gradient);
}
