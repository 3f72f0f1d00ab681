import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';

/** A temporary folder that lasts for the tests of one file. */
export function useFolder() {
  let root = '';
  beforeAll(() => {
    root = mkdtempSync(join(tmpdir(), 'halfcore-'));
  });
  afterAll(() => rmSync(root, { recursive: true }));
  const path = (name: string) => join(root, name);
  const write = (name: string, content: Uint8Array | string) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
    return path(name);
  };
  return { path, write };
}

export const lengthPrefix = (length: number | bigint) => Buffer.from(BigUint64Array.of(BigInt(length)).buffer);

/** A safetensors file with exactly this header, valid or not. */
export function safetensorsBytes(header: string | object, ...data: ArrayBufferView[]): Buffer {
  const text = Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  const parts = data.map((part) => Buffer.from(part.buffer, part.byteOffset, part.byteLength));
  return Buffer.concat([lengthPrefix(text.length), text, ...parts]);
}

export function readSafetensors(path: string) {
  const bytes = readFileSync(path);
  const end = 8 + Number(bytes.readBigUInt64LE());
  return { header: JSON.parse(bytes.subarray(8, end).toString()), data: bytes.subarray(end) };
}
