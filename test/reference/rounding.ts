export type FloatType = 'float16' | 'bfloat16' | 'float32';

const FORMATS = {
  float16: { fractionBits: 10, minExponent: -14, maxExponent: 15 },
  bfloat16: { fractionBits: 7, minExponent: -126, maxExponent: 127 },
  float32: { fractionBits: 23, minExponent: -126, maxExponent: 127 },
};

// Every comparison rounds, and `**` is slow enough to show in the suite's time.
const POWERS = Float64Array.from({ length: 2048 }, (_, biased) => 2 ** (biased - 1023));
const twoTo = (exponent: number) => POWERS[exponent + 1023];

export const isFloat = (dtype: string): dtype is FloatType => dtype in FORMATS;

/** The largest relative error of one rounding. */
export const roundoff = (dtype: FloatType) => twoTo(-FORMATS[dtype].fractionBits - 1);

export function roundHalfToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

const scratch = new DataView(new ArrayBuffer(8));

/** The gap between neighbouring values of `dtype` around `value`. */
export function spacing(value: number, dtype: FloatType): number {
  scratch.setFloat64(0, value);
  const exponent = ((scratch.getUint16(0) >> 4) & 0x7ff) - 1023;
  const { fractionBits, minExponent } = FORMATS[dtype];
  return twoTo(Math.max(exponent, minExponent) - fractionBits);
}

/** Rounds straight from float64, to nearest even. Other dtypes hold their values as they are. */
export function roundTo(value: number, dtype: string): number {
  if (!isFloat(dtype) || !Number.isFinite(value)) return value;
  const step = spacing(value, dtype);
  const rounded = roundHalfToEven(value / step) * step;
  return Math.abs(rounded) >= twoTo(FORMATS[dtype].maxExponent + 1) ? rounded * Infinity : rounded;
}

/** The value of a 16-bit pattern. */
export function decodeHalf(bits: number, dtype: 'float16' | 'bfloat16'): number {
  const { fractionBits, minExponent, maxExponent } = FORMATS[dtype];
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = ((bits & 0x7fff) >> fractionBits) - maxExponent;
  const fraction = (bits % 2 ** fractionBits) / 2 ** fractionBits;
  if (exponent > maxExponent) return fraction === 0 ? sign * Infinity : NaN;
  return exponent < minExponent ? sign * fraction * 2 ** minExponent : sign * (1 + fraction) * 2 ** exponent;
}
