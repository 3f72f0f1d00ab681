// Makes the ops, reads and autograd's properties members of Tensor, which core could not import.
import { inspect as nodeInspect } from 'node:util';
import { type BackwardOptions, backward } from '../autograd/backward.js';
import { getGrad, requiresGrad, setGrad, setRequiresGrad } from '../autograd/properties.js';
import type { Nameable } from '../core/checks.js';
import type { Device } from '../core/device.js';
import type { DType, FloatType, IndexType, NumericType, Promoted, Widened } from '../core/dtype.js';
import {
  type DataOf,
  data,
  type ElementOf,
  inspect,
  item,
  type Nested,
  read,
  toArray,
  toJSON,
} from '../core/reading.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import type { IndexPutOptions, Indices } from './advanced-indexing.js';
import type { ClampOptions } from './binary.js';
import { narrowType } from './convert.js';
import type { BincountOptions, BinnedType } from './counting.js';
import type { CreateOptions } from './creation.js';
import * as ops from './index.js';
import type { Operand } from './operands.js';
import type { Sorted, SortOptions, TopkOptions } from './order.js';
import type { ExtremumOptions, ReduceOptions } from './reductions.js';
import type { Parts } from './views.js';

type Ops = typeof ops;
type Rest<Op> = Op extends (first: never, ...rest: infer Others) => unknown ? Others : never;

/** Ops whose result has their input's dtype. */
type KeepingName =
  | ('reshape' | 'flatten' | 'squeeze' | 'unsqueeze' | 'permute' | 'transpose' | 'expand' | 'slice' | 'select')
  | ('tile' | 'flip' | 'pad' | 'pixelShuffle' | 'pixelUnshuffle' | 'indexSelect' | 'gather' | 'maskedSelect')
  | ('index' | 'maskedFill' | 'roll' | 'repeatInterleave' | 'tril' | 'triu' | 'interpolate')
  | ('detach' | 'clone' | 'contiguous' | 'assign');
type ArithmeticName = 'add' | 'sub' | 'mul' | 'floorDiv' | 'remainder' | 'minimum' | 'maximum';
type ExactName = 'neg' | 'abs' | 'sign' | 'square' | 'floor' | 'ceil' | 'round';
type PlainName = Exclude<keyof Ops, KeepingName | ArithmeticName | ExactName | keyof GenericMethods>;

type Arithmetic<A extends DType, B extends DType = A> = Tensor<NoInfer<Promoted<A, B>>>;
type Created<D extends DType> = Tensor<NoInfer<Widened<D>>>;

type PlainMethods = {
  [Name in PlainName]: (this: Parameters<Ops[Name]>[0], ...rest: Rest<Ops[Name]>) => ReturnType<Ops[Name]>;
};
type KeepingMethods = {
  [Name in KeepingName]: <D extends DType>(this: Tensor<D>, ...rest: Rest<Ops[Name]>) => Tensor<D>;
};
type ArithmeticMethods = Record<
  ArithmeticName,
  <A extends NumericType, B extends NumericType = 'int32'>(this: Tensor<A>, other: Operand<B>) => Arithmetic<A, B>
>;
type ExactMethods = Record<ExactName, <D extends NumericType>(this: Tensor<D>) => Arithmetic<D>>;

/** The ops whose type parameters a mapped type would lose. Each is documented at its function. */
interface GenericMethods {
  to<D extends DType>(dtype: D): Created<D>;
  to<D extends DType>(this: Tensor<D>, device: Device): Tensor<D>;
  zerosLike<Like extends DType, D extends DType = Like>(this: Tensor<Like>, options?: CreateOptions<D>): Created<D>;
  onesLike<Like extends DType, D extends DType = Like>(this: Tensor<Like>, options?: CreateOptions<D>): Created<D>;
  clamp<D extends NumericType>(this: Tensor<D>, options: ClampOptions): Arithmetic<D>;
  where(this: Tensor<'bool'>, a: number, b: number): Tensor;
  where(this: Tensor<'bool'>, a: Tensor<'bool'>, b: Tensor<'bool'>): Tensor<'bool'>;
  where(this: Tensor<'bool'>, a: Tensor<'uint8'>, b: Tensor<'uint8'>): Tensor<'uint8'>;
  where<A extends NumericType = 'int32', B extends NumericType = 'int32'>(
    this: Tensor<'bool'>,
    a: Operand<A>,
    b: Operand<B>,
  ): Arithmetic<A, B>;
  sum<D extends NumericType>(this: Tensor<D>, options?: ReduceOptions): Arithmetic<D>;
  max<D extends NumericType>(this: Tensor<D>, options?: ExtremumOptions): Tensor<D>;
  min<D extends NumericType>(this: Tensor<D>, options?: ExtremumOptions): Tensor<D>;
  cumsum<D extends NumericType>(this: Tensor<D>, dim: number): Arithmetic<D>;
  sort<D extends NumericType>(this: Tensor<D>, options?: SortOptions): Sorted<D>;
  topk<D extends NumericType>(this: Tensor<D>, k: number, options?: TopkOptions): Sorted<D>;
  prod<D extends NumericType>(this: Tensor<D>, options?: ReduceOptions): Arithmetic<D>;
  chunk<D extends DType>(this: Tensor<D>, count: number, dim?: Nameable<'dim', number>): Tensor<D>[];
  unbind<D extends DType>(this: Tensor<D>, dim?: Nameable<'dim', number>): Tensor<D>[];
  indexPut<D extends DType>(
    this: Tensor<D>,
    indices: Indices,
    values: Operand<NoInfer<Widened<D>>>,
    options?: IndexPutOptions,
  ): Tensor<D>;
  bincount(this: Tensor<BinnedType>, options: BincountOptions & { weights: Tensor }): Tensor;
  bincount(this: Tensor<BinnedType>, options?: Omit<BincountOptions, 'weights'>): Tensor<'int32'>;
  split<D extends DType, const Sizes extends number | readonly number[]>(
    this: Tensor<D>,
    sizes: Sizes,
    dim?: number,
  ): NoInfer<Parts<Sizes, D>>;
  meshgrid<A extends DType, B extends DType>(this: Tensor<A>, other: Tensor<B>): [Tensor<A>, Tensor<B>];
  scatter<D extends DType>(
    this: Tensor<D>,
    dim: number,
    index: Tensor<IndexType>,
    source: Operand<NoInfer<Widened<D>>>,
  ): Tensor<D>;
  scatterAdd<A extends NumericType, B extends NumericType = 'int32'>(
    this: Tensor<A>,
    dim: number,
    index: Tensor<IndexType>,
    source: Operand<B>,
  ): Arithmetic<A, B>;
  oneHot<D extends DType = FloatType>(this: Tensor<IndexType>, classes: number, options?: { dtype?: D }): Created<D>;
}

declare module '../core/tensor.js' {
  interface Tensor<D extends DType = FloatType>
    extends PlainMethods,
      KeepingMethods,
      ArithmeticMethods,
      ExactMethods,
      GenericMethods {
    /** Whether ops on this tensor are recorded. Only a float that is no op's result can change it. */
    requiresGrad: boolean;
    /** What `backward` has accumulated: float32 for a parameter, and of the tensor's dtype otherwise. Setting it copies. */
    grad: Tensor | null;
    /** Adds this tensor's gradient to each leaf's `grad`. With more than one element, it needs a gradient to start from. */
    backward(this: Tensor, gradient?: Tensor | null, options?: BackwardOptions): void;
    /** Checks the dtype, and returns this tensor under a narrower type. */
    as<T extends DType | 'float'>(expected: T): Tensor<NoInfer<T extends DType ? Widened<T> : FloatType>>;
    /** A flat copy in row-major order, with halves widened to float32. */
    data<T extends DType>(this: Tensor<T>): DataOf<T>;
    /** `data()` as of this call. The event loop turns before it resolves, and is not blocked while a GPU works. */
    read<T extends DType>(this: Tensor<T>): Promise<DataOf<T>>;
    /** Nested arrays of numbers, or of booleans for bool and bigints for int64. */
    toArray<T extends DType>(this: Tensor<T>): Nested<ElementOf<T>>;
    /** What `JSON.stringify` writes: `toArray()`, but an int64 is a number, or past 2⁵³ a string. */
    toJSON(): Nested<number | boolean | string>;
    /** The one element. */
    item<T extends DType>(this: Tensor<T>): ElementOf<T>;
  }
}

const functions = {
  ...ops,
  backward,
  as: narrowType,
  data,
  read,
  toArray,
  toJSON,
  item,
  [nodeInspect.custom]: inspect,
};
for (const name of Reflect.ownKeys(functions)) {
  const call = Reflect.get(functions, name) as (...all: unknown[]) => unknown;
  Object.defineProperty(Tensor.prototype, name, {
    configurable: true,
    writable: true,
    value(this: AnyTensor, ...rest: unknown[]): unknown {
      return call(this, ...rest);
    },
  });
}

function defineAccessor<T>(name: string, get: (x: AnyTensor) => T, set: (x: AnyTensor, value: T) => void): void {
  Object.defineProperty(Tensor.prototype, name, {
    configurable: true,
    get(this: AnyTensor): T {
      return get(this);
    },
    set(this: AnyTensor, value: T): void {
      set(this, value);
    },
  });
}

defineAccessor('requiresGrad', requiresGrad, setRequiresGrad);
defineAccessor('grad', getGrad, setGrad);
