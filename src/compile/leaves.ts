// Follows what a recorded call does to leaves, so that a replay finds and leaves their gradients as the call would.
import { Leaf, leafOf } from '../autograd/leaf.js';
import type { FloatType } from '../core/dtype.js';
import { at, type Layout } from '../core/layout.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import type { Storage } from '../launch/storage.js';
import type { Recorder } from './recorder.js';
import type { Slot } from './steps.js';

/** A leaf from outside the call, or that of the argument with this number. */
type Subject = Leaf | number;

const generationOf = ({ tensor }: Leaf): number => (tensor.isDisposed ? -1 : tensor.storage.generation);

export class LeafRecord {
  /** Whether the call's first use of the gradient is to read it, or to replace it unread. */
  firstUse: 'read' | 'replace' | undefined;
  /** The gradient that the call found and read. */
  found: { readonly slot: Slot; readonly dtype: FloatType } | undefined;
  /** What it left. */
  left: { readonly slot: Slot; readonly dtype: FloatType; readonly layout: Layout } | 'none' | 'same' = 'same';
  readonly #requiredGrad: boolean;
  readonly #generation: number;
  #requiresGrad = false;
  #clears: number;
  #additions: number;

  constructor(
    readonly subject: Subject,
    leaf: Leaf,
  ) {
    this.#requiredGrad = leaf.requiresGrad;
    this.#generation = generationOf(leaf);
    [this.#clears, this.#additions] = [leaf.clears, leaf.additions];
  }

  /** At the end of the recorded call. */
  close(leaf: Leaf, recorder: Recorder): void {
    this.#requiresGrad = leaf.requiresGrad;
    [this.#clears, this.#additions] = [leaf.clears - this.#clears, leaf.additions - this.#additions];
    if (this.firstUse === undefined) return;
    const { gradient } = leaf;
    const slot = gradient && recorder.slotOf(gradient.storage);
    if (slot === this.found?.slot && this.firstUse === 'read') return;
    if (slot !== undefined) slot.kind = 'result';
    this.left = gradient && slot ? { slot, dtype: gradient.dtype, layout: gradient.layout } : 'none';
  }

  /** Equal in two recordings that agree. */
  get summary(): string {
    const left = typeof this.left === 'string' ? this.left : 'new';
    return `${this.firstUse} ${left} ${this.#requiresGrad} ${this.#clears} ${this.#additions}`;
  }

  /** None for an argument that has never had one. */
  leafIn(tensors: readonly AnyTensor[]): Leaf | undefined {
    const history = typeof this.subject === 'number' ? at(tensors, this.subject).history : this.subject;
    return history instanceof Leaf ? history : undefined;
  }

  /** Whether the tensor has been freed, converted or moved. */
  get hasExpired(): boolean {
    return typeof this.subject !== 'number' && generationOf(this.subject) !== this.#generation;
  }

  /** The call's key already says whether its arguments require gradients. */
  suits(tensors: readonly AnyTensor[]): boolean {
    const { subject, found } = this;
    if (typeof subject !== 'number' && subject.requiresGrad !== this.#requiredGrad) return false;
    if (this.firstUse !== 'read') return true;
    const gradient = this.leafIn(tensors)?.gradient;
    const isSameStorage = found?.slot.storage === undefined || found.slot.storage === gradient?.storage;
    return gradient?.dtype === found?.dtype && isSameStorage;
  }

  /** Whether a replay has anything to do to the leaf. */
  get hasEffect(): boolean {
    return this.left !== 'same' || this.#requiresGrad !== this.#requiredGrad || this.#clears + this.#additions > 0;
  }

  get leftSlot(): Slot | undefined {
    return typeof this.left === 'object' ? this.left.slot : undefined;
  }

  /** After a replay. `storage` holds what it left in `leftSlot`. */
  apply(tensors: readonly AnyTensor[], storage: Storage | undefined): void {
    const { subject, left } = this;
    const leaf = typeof subject === 'number' ? leafOf(at(tensors, subject) as Tensor) : subject;
    leaf.requiresGrad = this.#requiresGrad;
    leaf.clears += this.#clears;
    leaf.additions += this.#additions;
    if (left !== 'same')
      leaf.install(left === 'none' ? undefined : new Tensor(storage as Storage, left.dtype, left.layout, 0));
  }
}

export class LeafLog {
  readonly records = new Map<Leaf, LeafRecord>();
  readonly #recorder: Recorder;
  /** Those that the call made. */
  readonly #own = new WeakSet<Leaf>();
  readonly #arguments = new Map<Leaf, number>();
  #isNoting = false;

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  adopt(leaf: Leaf): void {
    this.#own.add(leaf);
  }

  standsFor(leaf: Leaf, argument: number): void {
    this.#arguments.set(leaf, argument);
  }

  /** Comes before the use. */
  note(leaf: Leaf, use: 'flag' | 'read' | 'replace'): void {
    if (this.#isNoting || this.#own.has(leaf)) return;
    // Looking at the leaf is no use of it.
    this.#isNoting = true;
    const record = this.records.get(leaf) ?? new LeafRecord(this.#arguments.get(leaf) ?? leaf, leaf);
    const gradient = use === 'read' && record.firstUse === undefined ? leaf.gradient : undefined;
    this.#isNoting = false;
    this.records.set(leaf, record);
    if (use !== 'flag') record.firstUse ??= use;
    if (gradient === undefined) return;
    const { storage, dtype } = gradient;
    record.found = { slot: this.#recorder.knownSlot(storage) ?? this.#recorder.addInput(storage, 'a gradient'), dtype };
  }
}
