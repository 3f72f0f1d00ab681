// The index of weights that are split over several files, as Hugging Face's libraries write it.
import { dirname, join, win32 } from 'node:path';
import { isRecord } from '../core/checks.js';
import { describe } from '../core/errors.js';
import type { Reader } from './files.js';
import { largestHeader } from './stored-tensors.js';

export interface ShardIndex {
  /** Each tensor's file, relative to the index. */
  readonly shardOf: ReadonlyMap<string, string>;
  readonly metadata: Record<string, string>;
}

/** Windows' rules find every absolute path. Symbolic links are followed, as the hub's cache is made of them. */
const leavesFolder = (shard: string): boolean => win32.parse(shard).root !== '' || shard.split(/[\\/]/).includes('..');

export async function readShardIndex({ size, read, refuse }: Reader): Promise<ShardIndex> {
  if (size > largestHeader) refuse(`is JSON of ${size} bytes, over the limit of 100 MB for an index of shards`);
  const text = new TextDecoder().decode(await read(0, size));
  let json: Record<string, unknown>;
  try {
    json = JSON.parse(text);
  } catch (error) {
    return refuse(`starts as JSON, but is not valid: ${(error as Error).message}`);
  }
  const { weight_map: weightMap, metadata } = json;
  if (!isRecord(weightMap))
    return refuse('is JSON with no weight_map, so it is neither weights nor an index of shards');
  for (const [name, shard] of Object.entries(weightMap)) {
    if (typeof shard === 'string' && shard !== '' && !leavesFolder(shard)) continue;
    refuse(`gives tensor ${describe(name)} the shard ${describe(shard)}, which is no file inside the index's folder`);
  }
  const texts = Object.entries(isRecord(metadata) ? metadata : {}).map(([key, value]) => [
    key,
    typeof value === 'string' ? value : JSON.stringify(value),
  ]);
  return { shardOf: new Map(Object.entries(weightMap) as [string, string][]), metadata: Object.fromEntries(texts) };
}

/** Each shard's path, with the names of the tensors that it must hold. */
export function shardsOf({ shardOf }: ShardIndex, indexPath: string): Map<string, Set<string>> {
  const shards = new Map<string, Set<string>>();
  for (const [name, shard] of shardOf) {
    const path = join(dirname(indexPath), shard);
    shards.set(path, (shards.get(path) ?? new Set<string>()).add(name));
  }
  return shards;
}
