// Tensors as any format describes them, and the one way from there to a device.
import type { Device } from '../core/device.js';
import { sizeOf } from '../core/dtype.js';
import { describe, named } from '../core/errors.js';
import { Layout, maxRank, product, type Shape } from '../core/layout.js';
import { dispose } from '../core/scope.js';
import { type AnyTensor, empty, view } from '../core/tensor.js';
import type { Reader } from './files.js';
import type { StoredType } from './stored-types.js';

/** Tensors move in pieces, as one may be larger than a Buffer can be. */
export const chunkBytes = 2 ** 26;
/** Of a file's description of its tensors, in any format. */
export const largestHeader = 100_000_000;

/** A run of elements, which several tensors may show. */
export interface StoredArray {
  readonly type: StoredType;
  readonly count: number;
  /** Gives the reader that holds its bytes, and where they start. */
  open(): Promise<{ reader: Reader; start: number }>;
}

export interface StoredTensor {
  readonly name: string;
  readonly array: StoredArray;
  readonly layout: Layout;
  readonly offset: number;
}

export const areCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((each) => Number.isSafeInteger(each) && each >= 0);

export function checkStoredShape(shape: unknown, name: string, { refuse }: Reader): Shape {
  const isShort = Array.isArray(shape) && shape.length <= maxRank;
  if (isShort && areCounts(shape) && product(shape.map((each) => each || 1)) <= 2 ** 48) return shape;
  const limits = `up to ${maxRank} whole numbers and 2^48 elements`;
  return refuse(`has tensor ${describe(name)} with a bad shape, ${describe(shape)}; it takes ${limits}`);
}

async function fill(
  op: string,
  target: AnyTensor,
  { name, array: { type, count, open } }: StoredTensor,
): Promise<void> {
  const { reader, start } = await open();
  const step = chunkBytes / Math.max(type.bytes, sizeOf(type.loadsAs));
  for (let done = 0; done < count; done += step) {
    const stored = await reader.read(start + done * type.bytes, Math.min(step, count - done) * type.bytes);
    const values =
      type.convert(stored) ?? reader.refuse(`has tensor ${describe(name)} with a value too large for ${type.loadsAs}`);
    named(op, () => target.storage.upload(values, done * sizeOf(type.loadsAs)));
  }
}

/** Reads piece by piece, so that the host never holds more than one. Tensors of one array share its memory. */
export async function readTensors(
  op: string,
  stored: readonly StoredTensor[],
  device: Device,
): Promise<Map<string, AnyTensor>> {
  const arrays = new Map<StoredArray, AnyTensor>();
  try {
    for (const tensor of stored) {
      const { array } = tensor;
      if (arrays.has(array)) continue;
      const elements = named(op, () => empty(Layout.dense([array.count]), array.type.loadsAs, device));
      arrays.set(array, elements);
      await fill(op, elements, tensor);
    }
    return new Map(
      stored.map(({ name, array, layout, offset }) => [name, view(arrays.get(array) as AnyTensor, layout, offset)]),
    );
  } finally {
    dispose([...arrays.values()]);
  }
}
