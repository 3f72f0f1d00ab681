export { noSync } from './averaging.js';
export { allGather, allReduce, barrier, broadcast } from './collectives.js';
export { init } from './init.js';
export { type ReplicateOptions, replicate } from './replicate.js';
export { type ShardOptions, shard } from './shard.js';
export type { World } from './world.js';
