import * as hc from 'halfcore';
import type { Dataset } from '../data/dataset.js';
import { checkOptions } from '../errors.js';
import { type TrainingBatchOptions, trainingBatches } from '../loading/loader.js';
import type { Network } from '../models/network.js';
import { Progress } from '../progress.js';
import type { RunFolder } from './run-folder.js';
import { type StepOptions, Trainer } from './trainer.js';

export interface TrainOptions extends StepOptions, Omit<TrainingBatchOptions, 'firstStep' | 'reuseMemory'> {
  /** Where to save the run, or to resume it from. */
  folder?: RunFolder;
  /** Of the progress bar, or false for none. Default 'Training'. */
  label?: string | false;
}

const OPTIONS = [
  'size',
  'batch',
  'steps',
  'lr',
  'trunkLr',
  'dtype',
  'seed',
  'augment',
  'headOnly',
  'checkpointing',
  'initScale',
  'folder',
  'label',
];

/** Trains in place. Under a launcher each rank takes its share of every batch, and batch norm spans them all. */
export async function train(model: Network<unknown>, dataset: Dataset, options: TrainOptions): Promise<void> {
  checkOptions('train', options, OPTIONS);
  const { steps, batch, folder, label = 'Training' } = options;
  const { rank } = hc.dist.init();
  const trainer = new Trainer(model, options);
  try {
    hc.dist.replicate(model, { syncBatchNorm: true });
    let step = (await folder?.restore(trainer.state)) ?? 0;
    const progress = rank === 0 && label ? new Progress(label, steps, step) : undefined;
    for await (const samples of trainingBatches(dataset, { ...options, firstStep: step, reuseMemory: true })) {
      const loss = trainer.step(samples, step * batch);
      step++;
      progress?.update(step, () => `loss ${loss.item().toFixed(3)}`);
      await folder?.afterStep(trainer.state, loss, step, steps);
      loss.dispose();
    }
  } finally {
    trainer.compiled.dispose();
  }
}
