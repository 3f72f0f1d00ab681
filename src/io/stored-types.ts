// The element types that files hold, and what each loads as.
import { type DType, sizeOf } from '../core/dtype.js';
import type { HostArray } from '../native/binding.js';

export interface StoredType {
  /** Its name in a safetensors header. */
  readonly code: string;
  /** Its name in the module `torch`. */
  readonly torchName: string;
  readonly bytes: number;
  readonly loadsAs: DType;
  /** From whole elements at the start of a buffer. `undefined` means that a value does not fit. */
  convert(stored: Uint8Array): HostArray | undefined;
}

const asIs = (code: string, torchName: DType): StoredType => ({
  code,
  torchName,
  bytes: sizeOf(torchName),
  loadsAs: torchName,
  convert: (stored) => stored,
});

const converted = (
  code: string,
  torchName: string,
  bytes: number,
  loadsAs: DType,
  convert: StoredType['convert'],
): StoredType => ({
  code,
  torchName,
  bytes,
  loadsAs,
  convert,
});

/** For a magnitude that float16 holds exactly. */
function float16Bits(magnitude: number): number {
  if (magnitude < 2 ** -14) return magnitude * 2 ** 24;
  const exponent = Math.floor(Math.log2(magnitude));
  return (exponent + 14 + magnitude / 2 ** exponent) * 1024;
}

/** Each 8-bit float with a sign is exact in float16. `special` gives the bits of its infinities and NaNs. */
function float8(
  code: string,
  torchName: string,
  mantissaBits: number,
  bias: number,
  special: (byte: number) => number | undefined,
): StoredType {
  const bitsOf = (byte: number): number => {
    const [exponent, fraction] = [(byte & 0x7f) >> mantissaBits, (byte % 2 ** mantissaBits) / 2 ** mantissaBits];
    const magnitude = exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
    return special(byte) ?? ((byte & 0x80) << 8) | float16Bits(magnitude);
  };
  return converted(code, torchName, 1, 'float16', (stored) => {
    const table = Uint16Array.from({ length: 256 }, (_, byte) => bitsOf(byte));
    return new Uint8Array(new Uint16Array(stored).map((byte) => table[byte] as number).buffer);
  });
}

const float16NaN = 0x7e00;
const nanForNegativeZero = (byte: number): number | undefined => (byte === 0x80 ? float16NaN : undefined);

function widenUnsigned(stored: Uint8Array): Int32Array {
  const values = new Int32Array(stored.buffer);
  const words = new Int32Array(2 * values.length);
  for (let index = 0; index < values.length; index++) words[2 * index] = values[index] as number;
  return words;
}

export const storedTypes: readonly StoredType[] = [
  asIs('F16', 'float16'),
  asIs('BF16', 'bfloat16'),
  asIs('F32', 'float32'),
  asIs('I32', 'int32'),
  asIs('I64', 'int64'),
  asIs('U8', 'uint8'),
  converted('BOOL', 'bool', 1, 'bool', (stored) => stored.map((byte) => (byte === 0 ? 0 : 1))),
  converted('F64', 'float64', 8, 'float32', ({ buffer }) => new Float32Array(new Float64Array(buffer))),
  converted('I8', 'int8', 1, 'int32', ({ buffer }) => new Int32Array(new Int8Array(buffer))),
  converted('I16', 'int16', 2, 'int32', ({ buffer }) => new Int32Array(new Int16Array(buffer))),
  converted('U16', 'uint16', 2, 'int32', ({ buffer }) => new Int32Array(new Uint16Array(buffer))),
  converted('U32', 'uint32', 4, 'int64', widenUnsigned),
  converted('U64', 'uint64', 8, 'int64', (stored) =>
    stored.some((byte, index) => index % 8 === 7 && byte > 0x7f) ? undefined : stored,
  ),
  float8('F8_E4M3', 'float8_e4m3fn', 3, 7, (byte) => ((byte & 0x7f) === 0x7f ? float16NaN : undefined)),
  float8('F8_E5M2', 'float8_e5m2', 2, 15, (byte) => byte << 8),
  float8('F8_E4M3FNUZ', 'float8_e4m3fnuz', 3, 8, nanForNegativeZero),
  float8('F8_E5M2FNUZ', 'float8_e5m2fnuz', 2, 16, nanForNegativeZero),
  // Only an exponent, whose range is float32's.
  converted('F8_E8M0', 'float8_e8m0fnu', 1, 'float32', (stored) =>
    new Float32Array(stored).map((byte) => (byte === 0xff ? Number.NaN : 2 ** (byte - 127))),
  ),
];

/** The type in which a tensor is saved. */
export const storedAs = (dtype: DType): StoredType =>
  storedTypes.find(({ torchName }) => torchName === dtype) as StoredType;
