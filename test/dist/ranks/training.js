import * as hc from 'halfcore';
import { traceKernels } from '../../../dist/native/diagnostics.js';
import { Trainer } from './network.js';
import { stateOf } from './support.js';

const tenSteps = (options) => (world) => stateOf(new Trainer(world, options).train(0, 10).model);

// A 16-bit rounding can put one of so few values on the other side of a ReLU's kink, which is no longer rounding.
const SMOOTH = { activation: 'silu' };

export const start = (world) => stateOf(new Trainer(world).model);
export const float32 = tenSteps({});
export const float16 = tenSteps({ ...SMOOTH, dtype: 'float16' });
export const unevenFloat32 = tenSteps({ uneven: true });
export const unevenFloat16 = tenSteps({ ...SMOOTH, uneven: true, dtype: 'float16' });
export const recomputed = tenSteps({ uneven: true, recompute: true });
export const smooth = tenSteps(SMOOTH);
export const compressed = tenSteps({ ...SMOOTH, compress: true });
export const unsynchronised = tenSteps({ sync: false });

export function kernels(world) {
  const { model } = new Trainer(world);
  const x = hc.ones([2, 8, 4, 4]).relu();
  const features = model.conv.forward(x);
  const images = x.slice(1, 0, 3);
  const familiesOf = (work) => traceKernels(work).map((name) => name.split('.').slice(0, 2).join('.'));
  return {
    afterConv: familiesOf(() => model.stem.forward(images)),
    withResidual: familiesOf(() => model.norm.forward(features, features)),
  };
}

export function memory(world) {
  const trainer = new Trainer(world, { recompute: true }).train(0, 1);
  hc.emptyCache();
  return [1, 2].map((step) => trainer.train(step, step + 1) && hc.memoryStats().liveBytes);
}
