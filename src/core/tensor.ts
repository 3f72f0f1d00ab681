/// <reference lib="esnext.disposable" preserve="true" />
import { type Releasable, Storage } from '../launch/storage.js';
import { lazyContents } from './contents.js';
import { markAsOurs } from './copies.js';
import type { Device } from './device.js';
import { type DType, dtypes, type FloatType, sizeOf } from './dtype.js';
import { describe, fail, formatShape, named } from './errors.js';
import type { Layout } from './layout.js';
import { type Remains, track } from './tracking.js';

export type AnyTensor = Tensor<DType>;
type History = Releasable & { readonly isLeaf?: true };
type Role = 'parameter' | 'buffer' | 'transientBuffer';

/** A tensor that is smaller, and in no graph, is not worth watching: its buffer is reclaimed along with it. */
const smallestWatched = 2 ** 14;

/** In place of a count of holds. */
const freedByScope = -1;

/** What a tensor refers to, with no way back to the tensor. */
class TensorRemains implements Remains {
  age = 0;

  constructor(
    public storage: Storage | undefined,
    public history: Releasable | undefined,
  ) {}

  release(): void {
    this.storage?.release();
    this.history?.release();
  }
}

/** An n-dimensional array on a device. Make one with `tensor`, `zeros` and the like. */
export class Tensor<D extends DType = FloatType> {
  #storage: Storage | undefined;
  #dtype: D;
  #device: Device;
  /** Scopes, `keep` and a leaf's gradient slot each hold a tensor. Releasing the last hold disposes it. */
  #holds = 1;
  #remains: TensorRemains | undefined;
  #layout: Layout;
  #offset: number;
  #dtypeCode: number;
  #history: History | undefined = undefined;
  #role: Role | undefined = undefined;
  /** @internal Must stay the only public field: deep comparisons would tell equal tensors apart by any other. */
  readonly contents = lazyContents(this);

  /** @internal The caller owns the first hold. */
  constructor(storage: Storage, dtype: D, layout: Layout, offset: number) {
    if (!(storage instanceof Storage)) fail('ARGUMENT', 'Tensor: make a tensor with tensor(), zeros() and the like');
    this.#storage = storage.retain();
    this.#dtype = dtype;
    this.#device = storage.device;
    this.#layout = layout;
    this.#offset = offset;
    this.#dtypeCode = dtypes.indexOf(dtype);
  }

  /** @internal Unlike `instanceof`, not fooled by a proxy or a bare prototype. */
  static is(value: unknown): value is AnyTensor {
    return typeof value === 'object' && value !== null && #dtype in value;
  }

  /** @internal */
  get layout(): Layout {
    return this.#layout;
  }

  /** @internal */
  get offset(): number {
    return this.#offset;
  }

  /** @internal */
  get dtypeCode(): number {
    return this.#dtypeCode;
  }

  /** @internal The tensor's place in the autograd graph. */
  get history(): History | undefined {
    return this.#history;
  }

  /** @internal */
  set history(history: History | undefined) {
    this.#history = history;
  }

  /** @internal What it is to a module. */
  get role(): Role | undefined {
    return this.#role;
  }

  /** @internal */
  set role(role: Role | undefined) {
    this.#role = role;
  }

  get dtype(): D {
    return this.#dtype;
  }

  /** 'cpu' or 'cuda:N'. */
  get device(): Device {
    return this.#device;
  }

  get shape(): readonly number[] {
    return this.#layout.frozenShape;
  }

  /** @internal The shape, quicker to read, and never to be handed to a user. */
  get sizes(): readonly number[] {
    return this.#layout.shape;
  }

  /** The step along each dim, in elements. */
  get strides(): readonly number[] {
    return this.#layout.frozenStrides;
  }

  get ndim(): number {
    return this.#layout.shape.length;
  }

  get numel(): number {
    return this.#layout.numel;
  }

  /** The size of one dim. A negative dim counts from the end. */
  size(dim: number): number {
    const size = Number.isInteger(dim) ? this.#layout.shape.at(dim) : undefined;
    return size ?? named('size', () => fail('SHAPE', `shape ${formatShape(this.shape)} has no dim ${describe(dim)}`));
  }

  /** Frees the memory now, unless a view or a graph still needs it. Any later use throws. */
  dispose(): void {
    this.forgetRemains();
    this.#storage?.release();
    this.#storage = undefined;
    this.#history?.release();
    this.#history = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  get isDisposed(): boolean {
    return this.#storage === undefined;
  }

  /** @internal */
  get storage(): Storage {
    return (
      this.#storage ??
      fail('DISPOSED', `the ${this.#dtype} tensor of shape ${formatShape(this.shape)} is disposed${this.disposalHint}`)
    );
  }

  /** @internal */
  hold(): this {
    this.#holds++;
    return this;
  }

  /** @internal */
  release(): void {
    if (!this.isDisposed && --this.#holds === 0) this.dispose();
  }

  /** @internal */
  leaveScope(): void {
    if (this.isDisposed || --this.#holds > 0) return;
    this.#holds = freedByScope;
    this.dispose();
  }

  /** @internal What to add to the message that it is disposed. */
  get disposalHint(): string {
    return this.#holds === freedByScope ? ': a scope freed it. Return it from the scope, or pass it to keep()' : '';
  }

  /** @internal */
  leaveRemains(): Remains | undefined {
    // A leaf refers to its tensor, and so would keep it alive.
    const history = this.#history?.isLeaf ? undefined : this.#history;
    const isWorthIt = this.#storage !== undefined && (this.#storage.bytes >= smallestWatched || history !== undefined);
    if (!isWorthIt || this.#remains !== undefined) return undefined;
    this.#remains = new TensorRemains(this.#storage, history);
    return this.#remains;
  }

  /** @internal Its remains then release nothing. */
  forgetRemains(): void {
    if (this.#remains === undefined) return;
    this.#remains.storage = undefined;
    this.#remains.history = undefined;
    this.#remains = undefined;
  }

  /** @internal Makes this object show another tensor's elements, so that whoever has it follows a module's `to`. */
  rebind(source: Tensor<D>): void {
    const previous = this.storage;
    this.forgetRemains();
    this.#storage = source.storage.retain();
    this.#storage.isWeight ||= previous.isWeight;
    previous.generation++;
    previous.release();
    this.#dtype = source.dtype;
    this.#device = source.device;
    this.#layout = source.layout;
    this.#offset = source.offset;
    this.#dtypeCode = source.dtypeCode;
  }
}

markAsOurs(Tensor);

/** A tensor in the current scope. */
export function tensorOn<D extends DType>(storage: Storage, layout: Layout, dtype: D, offset = 0): Tensor<D> {
  const result = new Tensor(storage, dtype, layout, offset);
  track(result);
  return result;
}

/** An uninitialised tensor in the current scope. `layout` is dense. */
export function empty<D extends DType>(layout: Layout, dtype: D, device: Device): Tensor<D> {
  return tensorOn(Storage.allocate(device, layout.numel * sizeOf(dtype)), layout, dtype);
}

/** Another tensor on the same memory, outside the graph and owned by the caller. */
export function untrackedView<D extends DType>(x: Tensor<D>, layout = x.layout, offset = x.offset): Tensor<D> {
  return new Tensor(x.storage, x.dtype, layout, offset);
}

/** Another tensor on the same memory, outside the graph and in the current scope. */
export function view<D extends DType>(x: Tensor<D>, layout = x.layout, offset = x.offset): Tensor<D> {
  const result = untrackedView(x, layout, offset);
  track(result);
  return result;
}
