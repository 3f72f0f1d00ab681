import { types } from 'node:util';
import { checkOptions } from '../core/checks.js';
import { type Device, resolveDevice } from '../core/device.js';
import { describe, named } from '../core/errors.js';
import { dispose } from '../core/scope.js';
import type { AnyTensor } from '../core/tensor.js';
import { checkPath, type Path, type Reader, withReader } from './files.js';
import { identify } from './formats.js';
import { readHeader, tensorsOf } from './header.js';
import { readShardIndex, type ShardIndex, shardsOf } from './shard-index.js';
import { readTensors, type StoredTensor } from './stored-tensors.js';
import { tensorsInLegacyTorchFile, tensorsInTorchZip } from './torch-file.js';

/** A file, or its bytes, which must not change until the call has finished. */
export type Source = Path | ArrayBufferView | ArrayBuffer;

function checkSource(source: unknown): string | Uint8Array {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  return types.isAnyArrayBuffer(source) ? new Uint8Array(source) : checkPath(source, 'a path, a file URL or bytes');
}

async function listTensors(reader: Reader): Promise<StoredTensor[]> {
  const format = await identify(reader);
  if (format === 'zip') return tensorsInTorchZip(reader);
  return format === 'pickle' ? tensorsInLegacyTorchFile(reader) : tensorsOf(await readHeader(reader), reader);
}

async function loadShards(
  op: string,
  index: ShardIndex,
  indexPath: string,
  device: Device,
): Promise<Map<string, AnyTensor>> {
  const shards = shardsOf(index, indexPath);
  const listShard = async (reader: Reader, names: ReadonlySet<string>): Promise<StoredTensor[]> => {
    const held = new Map((await listTensors(reader)).map((tensor) => [tensor.name, tensor]));
    return Array.from(
      names,
      (name) => held.get(name) ?? reader.refuse(`lacks tensor ${describe(name)}, which its index puts there`),
    );
  };
  // A missing or damaged shard shows before gigabytes of the others have been read.
  for (const [path, names] of shards) await withReader(op, path, (reader) => listShard(reader, names));
  const tensors = new Map<string, AnyTensor>();
  try {
    for (const [path, names] of shards) {
      const part = await withReader(op, path, async (reader) =>
        readTensors(op, await listShard(reader, names), device),
      );
      for (const [name, tensor] of part) tensors.set(name, tensor);
    }
  } catch (error) {
    dispose(tensors);
    throw error;
  }
  return tensors;
}

/**
 * Reads tensors into a plain object, from safetensors, an index of shards, or a file of `torch.save`'s, whose nested keys
 * it joins with dots. It runs no code of the file's. `as` narrows a tensor's type.
 */
export async function load(source: Source, options?: { device?: Device }): Promise<Record<string, AnyTensor>> {
  const op = 'io.load';
  const [checked, device] = named(
    op,
    () => [checkSource(source), resolveDevice(checkOptions(options, ['device']).device)] as const,
  );
  const tensors = await withReader(op, checked, async (reader) => {
    if ((await identify(reader)) !== 'json') return readTensors(op, await listTensors(reader), device);
    const index = await readShardIndex(reader);
    if (typeof checked !== 'string') return reader.refuse('is an index of shards, which only its path can find');
    return loadShards(op, index, checked, device);
  });
  return Object.fromEntries(tensors);
}

/** The metadata of anything that `load` takes, and of safetensors that it does not. It reads no tensor. */
export async function metadata(source: Source): Promise<Record<string, string>> {
  const op = 'io.metadata';
  return withReader(
    op,
    named(op, () => checkSource(source)),
    async (reader) => {
      const format = await identify(reader);
      if (format === 'json') return (await readShardIndex(reader)).metadata;
      if (format === 'safetensors') return (await readHeader(reader)).metadata;
      await listTensors(reader);
      return {};
    },
  );
}
