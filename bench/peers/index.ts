import type * as hc from 'halfcore';
import type { Peer } from '../harness.js';
import { startOnnx, startOpenVino } from './engines.js';
import { startPytorch } from './pytorch.js';

/** By the name that `--peer` takes. */
export const PEERS = new Map<string, (device: hc.Device) => Promise<Peer>>([
  ['pytorch', (device) => startPytorch(device, 'eager')],
  ['pytorch-graphs', (device) => startPytorch(device, 'graphs')],
  ['pytorch-compile', (device) => startPytorch(device, 'compile')],
  ['onnx', startOnnx],
  ['openvino', startOpenVino],
]);
