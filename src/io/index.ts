export { loadCheckpoint, type Stateful, saveCheckpoint } from './checkpoint.js';
export { load, metadata, save } from './safetensors.js';
