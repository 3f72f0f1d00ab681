// The terms in which a kernel family is described, and the types of its launches that follow from a description.
import type { Formula } from './formulas.js';
import type { Storage } from './storage.js';

/** Each kind of scalar, with its type here. The addon checks the range. */
interface ScalarValues {
  /** At least 1. */
  size: number;
  /** At least 0. */
  count: number;
  integer: number;
  /** As `size` and `count`, but below 2^31. */
  size32: number;
  count32: number;
  float: number;
  double: number;
  flag: boolean;
  bits64: bigint;
  extents: readonly number[];
  formula: Formula;
  /** As a view's `dtypeCode`. */
  dtype: number;
}

export type ScalarKind = keyof ScalarValues;
/** The members of a C++ enum, with a small first letter. */
export type Choices = readonly string[];
export interface ScalarList {
  readonly each: Scalars;
}
export type Scalar = ScalarKind | Choices | ScalarList | Scalars;
export interface Scalars {
  readonly [name: string]: Scalar;
}

/**
 * What a kernel does to an operand.
 * - `write`: overwrites the elements that it shows, and reads none.
 * - `update`: reads and writes.
 * - `accumulate`: as `update`, but no other result depends on it, as with a running statistic.
 */
export type Access = 'read' | 'write' | 'update' | 'accumulate';

export interface OperandDescription {
  readonly access: Access;
  readonly optional?: boolean;
  /** Otherwise its elements are dense. */
  readonly strided?: boolean;
  /** A number may stand in for it. */
  readonly orNumber?: boolean;
}

export type OperandGroup = Readonly<Record<string, OperandDescription>>;
export interface OperandList {
  readonly each: OperandGroup;
}
export type Operands = Readonly<Record<string, OperandDescription | OperandList>>;

/** Elements of a storage, as a kernel gets them. A tensor is one. The offset and strides count elements. */
export interface StorageView<S = Storage> {
  readonly storage: S;
  readonly dtypeCode: number;
  readonly offset: number;
  readonly layout: { readonly shape: readonly number[]; readonly strides: readonly number[]; readonly numel: number };
  /** In place of the layout's, where the kernel's dims are not the tensor's. */
  readonly kernelStrides?: readonly number[];
  /** The backend should keep any re-laid copy that it makes, since the operand will come again unchanged. */
  readonly keepsCopies?: boolean;
  /** The tensor that this stands for, whose death would free the storage. */
  readonly owner?: object;
}

export type ScalarsOf<S> = S extends ScalarKind
  ? ScalarValues[S]
  : S extends Choices
    ? S[number]
    : S extends { readonly each: infer Entry }
      ? readonly ScalarsOf<Entry>[]
      : { readonly [Name in keyof S]: ScalarsOf<S[Name]> };

type OperandOf<O, S> = O extends OperandList
  ? readonly OperandsOf<O['each'], S>[]
  : StorageView<S> | (O extends { orNumber: true } ? number : never);
type OptionalNames<O> = { [Name in keyof O]: O[Name] extends { optional: true } ? Name : never }[keyof O];

export type OperandsOf<O, S = Storage> = {
  readonly [Name in Exclude<keyof O, OptionalNames<O>>]: OperandOf<O[Name], S>;
} & {
  readonly [Name in OptionalNames<O>]?: OperandOf<O[Name], S>;
};

export interface FamilyDescription<S extends Scalars = Scalars, O extends Operands = Operands> {
  /** The file of native/core/families that says what it computes. */
  readonly header: string;
  /** Named as the fields of its C++ parameters, which the decoder fills directly. */
  readonly scalars: S;
  readonly operands: O;
  /** Floating-point operations, for profiles. Without it, one is counted for each element of the largest operand. */
  flops?(scalars: ScalarsOf<S>): number;
}

export const family = <const S extends Scalars, const O extends Operands>(description: FamilyDescription<S, O>) =>
  description;
