// The examples' trainer, which synchronises its norms, compiled and not.

import * as hc from 'halfcore';
import { drawnScenes, Trainer } from 'halfcore/vision';
import { yolov2 } from '../../../compiled/examples/yolov2/configurations.js';

const STEPS = 10;
const CROWDED_STEPS = [5, 7, 8];

/** Rank 1 meets more objects than it has recorded for, and so records while rank 0 replays. */
async function train(mode) {
  process.env.HALFCORE_COMPILE = mode;
  const { rank } = hc.dist.init();
  hc.manualSeed(1);
  const model = yolov2.configurations.small.build(4);
  const trainer = new Trainer(model, { dtype: 'float16', steps: STEPS, lr: 1e-3, checkpointing: true, initScale: 16 });
  hc.dist.replicate(model, { syncBatchNorm: true });
  const losses = [];
  for (let step = 0; step < STEPS; step++) {
    const sample = await drawnScenes(32).load(2 * step + rank);
    if (rank === 1 && CROWDED_STEPS.includes(step)) sample.objects = Array(9).fill(sample.objects[0]);
    losses.push(trainer.step([sample], step).item());
  }
  const state = Object.values(model.stateDict()).map((tensor) => tensor.data());
  return { losses, state, replays: trainer.compiled.stats.replays };
}

export const eager = () => train('off');
export const compiled = () => train('on');
