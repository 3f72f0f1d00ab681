export type FloatType = 'float16' | 'bfloat16' | 'float32';
/** int64 can only be stored, cast, compared and used as an index. */
export type DType = FloatType | 'int32' | 'int64' | 'uint8' | 'bool';
export type HalfType = 'float16' | 'bfloat16';
export type NumericType = Exclude<DType, 'int64'>;
export type IndexType = 'int32' | 'int64';

/** Autocast picks a float's width at run time, so types do not tell floats apart. */
export type Widened<D extends DType> = D extends FloatType ? FloatType : D;
/** The dtype of arithmetic on an A and a B. */
export type Promoted<A extends DType, B extends DType = A> = A extends FloatType
  ? FloatType
  : B extends FloatType
    ? FloatType
    : 'int32';

/** In the order of native/core/dtype.h. */
export const dtypes: readonly DType[] = ['float16', 'bfloat16', 'float32', 'int32', 'int64', 'uint8', 'bool'];
export const floatTypes: readonly FloatType[] = ['float16', 'bfloat16', 'float32'];

export function isHalf(dtype: DType): dtype is HalfType {
  return dtype === 'float16' || dtype === 'bfloat16';
}

export function isFloat(dtype: DType): dtype is FloatType {
  return dtype === 'float32' || isHalf(dtype);
}

export function sizeOf(dtype: DType): number {
  if (dtype === 'float32' || dtype === 'int32') return 4;
  if (isHalf(dtype)) return 2;
  return dtype === 'int64' ? 8 : 1;
}

/** The whole JS numbers that a dtype other than a float can hold. */
export function integerRange(dtype: DType): readonly [number, number] {
  if (dtype === 'int64') return [Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER];
  if (dtype === 'int32') return [-(2 ** 31), 2 ** 31 - 1];
  return [0, dtype === 'uint8' ? 255 : 1];
}

const oneFloat = new Float32Array(1);
const oneFloatBits = new Uint32Array(oneFloat.buffer);

/** Rounds to float32, to odd, so that rounding on to 16 bits equals rounding `value` there directly. */
export function roundToOdd(value: number): number {
  const nearest = Math.fround(value);
  if (nearest === value || !Number.isFinite(nearest)) return nearest;
  oneFloat[0] = nearest;
  const bits = oneFloatBits[0] as number;
  if (bits % 2 === 0) oneFloatBits[0] = Math.abs(value) > Math.abs(nearest) ? bits + 1 : bits - 1;
  return oneFloat[0] as number;
}
