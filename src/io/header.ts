// A safetensors file is an 8-byte little-endian length, a JSON header of that length, and the tensors' bytes.
import { isRecord } from '../core/checks.js';
import type { DType } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { stringify } from '../core/heap.js';
import { Layout, product, type Shape } from '../core/layout.js';
import type { Reader } from './files.js';
import { type Format, identify } from './formats.js';
import { areCounts, checkStoredShape, largestHeader, type StoredTensor } from './stored-tensors.js';
import { storedAs, storedTypes } from './stored-types.js';

export const metadataKey = '__metadata__';
const lengthBytes = 8;

interface Entry {
  readonly name: string;
  readonly code: string;
  readonly shape: Shape;
  /** From the start of the file. */
  readonly start: number;
  readonly bytes: number;
}

export interface Header {
  /** In the order of their bytes. */
  readonly entries: readonly Entry[];
  readonly metadata: Record<string, string>;
}

const otherFormats: Partial<Record<Format, string>> = {
  zip: "is a zip archive, such as torch.save writes, and not safetensors; io.load reads PyTorch's files",
  pickle: "is a Python pickle, such as torch.save writes, and not safetensors; io.load reads PyTorch's files",
  json: 'is JSON, and not safetensors; io.load reads an index of shards',
};

/** The first key that the outermost object of valid JSON has twice, of which `JSON.parse` would silently keep one. */
function repeatedKey(json: string): string | undefined {
  const keys = new Set<string>();
  let [depth, textStart, textEnd] = [0, 0, 0];
  for (let index = 0; index < json.length; index++) {
    const character = json[index];
    if (character === '"') {
      for (textStart = index++; json[index] !== '"'; index++) if (json[index] === '\\') index++;
      textEnd = index + 1;
    } else if (character === '{' || character === '}') {
      depth += character === '{' ? 1 : -1;
    } else if (character === ':' && depth === 1) {
      const key = JSON.parse(json.slice(textStart, textEnd)) as string;
      if (keys.has(key)) return key;
      keys.add(key);
    }
  }
  return undefined;
}

async function readJson(reader: Reader): Promise<{ json: unknown; text: string; dataStart: number }> {
  const { size, read, refuse } = reader;
  const mistake = otherFormats[await identify(reader)];
  if (mistake !== undefined) refuse(mistake);
  if (size < lengthBytes) refuse(`is ${size === 0 ? 'empty or ' : ''}truncated: it has only ${size} bytes`);
  const length = Number((await read(0, lengthBytes)).readBigUInt64LE());
  if (length > largestHeader)
    refuse(`is not safetensors, or is damaged: its header of ${length} bytes is over the limit of 100 MB`);
  if (lengthBytes + length > size)
    refuse(`is truncated: its header needs ${lengthBytes + length} bytes, and it has ${size}`);
  const bytes = await read(lengthBytes, length);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    return { json: JSON.parse(text), text, dataStart: lengthBytes + length };
  } catch (error) {
    return refuse(`has a header that is not valid JSON: ${(error as Error).message}`);
  }
}

const typeOf = (code: string) => storedTypes.find((type) => type.code === code);

function toEntry(name: string, info: unknown, dataStart: number, { size, refuse }: Reader): Entry {
  const tensor = `tensor ${describe(name)}`;
  const {
    dtype: code,
    shape,
    data_offsets: offsets,
  } = isRecord(info) ? info : refuse(`has no description for ${tensor}`);
  if (typeof code !== 'string') return refuse(`has ${tensor} with the unsupported dtype ${describe(code)}`);
  if (!areCounts(shape)) return refuse(`has ${tensor} with a bad shape, ${describe(shape)}`);
  if (!areCounts(offsets) || offsets.length !== 2)
    return refuse(`has ${tensor} with bad offsets, ${describe(offsets)}`);
  const [begin, end] = offsets as [number, number];
  const type = typeOf(code);
  const bytes = type ? product(shape) * type.bytes : Math.max(end - begin, 0);
  if (end - begin !== bytes) {
    refuse(
      `has ${tensor} at offsets ${formatShape(offsets)}, but ${code} of shape ${describe(shape)} takes ${bytes} bytes`,
    );
  }
  if (dataStart + end > size) {
    refuse(
      `is truncated or damaged: the offsets of ${tensor} pass the end, reaching byte ${dataStart + end} of ${size}`,
    );
  }
  return { name, code, shape, start: dataStart + begin, bytes };
}

/** Checks what the format asks for, which is less than a tensor needs to load. */
export async function readHeader(reader: Reader): Promise<Header> {
  const { json, text, dataStart } = await readJson(reader);
  if (!isRecord(json)) return reader.refuse(`has a header that is ${describe(json)}, not a JSON object`);
  const repeated = repeatedKey(text);
  if (repeated !== undefined) reader.refuse(`uses the name ${describe(repeated)} twice`);
  const metadata = json[metadataKey] ?? {};
  if (!isRecord(metadata) || Object.values(metadata).some((value) => typeof value !== 'string')) {
    reader.refuse('has metadata that is not an object of strings');
  }
  const entries = Object.entries(json)
    .filter(([name]) => name !== metadataKey)
    .map(([name, info]) => toEntry(name, info, dataStart, reader))
    .sort((a, b) => a.start - b.start);
  let previous: Entry | undefined;
  for (const entry of entries.filter(({ bytes }) => bytes > 0)) {
    if (previous !== undefined && entry.start < previous.start + previous.bytes) {
      reader.refuse(`has offsets that overlap, for tensors ${describe(previous.name)} and ${describe(entry.name)}`);
    }
    previous = entry;
  }
  return { entries, metadata: metadata as Record<string, string> };
}

export function tensorsOf({ entries }: Header, reader: Reader): StoredTensor[] {
  return entries.map(({ name, code, shape, start }) => {
    const supported = (): string => storedTypes.map((type) => type.code).join(', ');
    const type =
      typeOf(code) ??
      reader.refuse(
        `has tensor ${describe(name)} with the unsupported dtype ${describe(code)}; these load: ${supported()}`,
      );
    const layout = Layout.dense(checkStoredShape(shape, name, reader));
    return { name, layout, offset: 0, array: { type, count: layout.numel, open: async () => ({ reader, start }) } };
  });
}

/** The length and header for tensors whose bytes follow in this order. */
export function encodeHeader(
  tensors: readonly [string, { dtype: DType; shape: Shape }][],
  metadata: Record<string, string>,
): Uint8Array {
  let end = 0;
  const fields = tensors.map(([name, { dtype, shape }]): [string, unknown] => {
    const begin = end;
    const { code, bytes } = storedAs(dtype);
    end += product(shape) * bytes;
    return [name, { dtype: code, shape, data_offsets: [begin, end] }];
  });
  if (Object.keys(metadata).length > 0) fields.unshift([metadataKey, metadata]);
  const json = Buffer.from(stringify(Object.fromEntries(fields), 'the names and metadata'));
  const length = Math.ceil(json.length / lengthBytes) * lengthBytes;
  if (length > largestHeader) fail('FORMAT', `the names and metadata take ${length} bytes, over the limit of 100 MB`);
  const header = Buffer.alloc(lengthBytes + length, ' ');
  header.writeBigUInt64LE(BigInt(length));
  json.copy(header, lengthBytes);
  return header;
}
