export { loadCheckpoint, type Stateful, saveCheckpoint } from './checkpoint.js';
export type { Path } from './files.js';
export { load, metadata, type Source } from './load.js';
export { save } from './save.js';
