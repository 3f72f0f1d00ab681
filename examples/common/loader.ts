import * as hc from 'halfcore';
import { type Dataset, mirrored, type Sample } from './dataset.js';
import { Random } from './random.js';

// ImageNet's statistics, which published weights expect.
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];
const LEVELS = MEAN.map((mean, channel) =>
  Float32Array.from({ length: 256 }, (_, level) => (level / 255 - mean) / (DEVIATION[channel] as number)),
);

/** `[batch, 3, size, size]`, normalised. */
export function imagesOf(samples: readonly Sample[], dtype: hc.FloatType): hc.Tensor {
  const size = samples[0]?.size ?? 0;
  const values = new Float32Array(samples.length * size * size * 3);
  for (const [index, { pixels }] of samples.entries()) {
    const start = index * pixels.length;
    for (const [channel, levels] of LEVELS.entries()) {
      for (let at = channel; at < pixels.length; at += 3) values[start + at] = levels[pixels[at] as number] as number;
    }
  }
  return hc.tensor(values, { shape: [samples.length, size, size, 3], dtype }).permute([0, 3, 1, 2]);
}

/** Starts on each batch before the one ahead of it is used, so that images decode while the network runs. */
async function* loadAhead(from: number, to: number, load: (batch: number) => Promise<Sample[]>) {
  let next = from < to ? load(from) : undefined;
  for (let batch = from + 1; next !== undefined; batch++) {
    const samples = await next;
    next = batch < to ? load(batch) : undefined;
    // A failure is thrown at its own turn.
    next?.catch(() => {});
    yield samples;
  }
}

/** Every sample once, in order. */
export function orderedBatches(dataset: Dataset, batch: number): AsyncIterable<Sample[]> {
  return loadAhead(0, Math.ceil(dataset.length / batch), (index) => {
    const length = Math.min(batch, dataset.length - index * batch);
    return Promise.all(Array.from({ length }, (_, offset) => dataset.load(index * batch + offset)));
  });
}

export interface Schedule {
  /** This rank's share of a step. */
  batch: number;
  seed: number;
  firstStep: number;
  steps: number;
}

/** This rank's shuffled samples, half of them mirrored. A step's samples depend only on its number and the seed. */
export function trainingBatches(dataset: Dataset, schedule: Schedule): AsyncIterable<Sample[]> {
  const { batch, seed, firstStep, steps } = schedule;
  const orderOf = (epoch: number) => ({ epoch, indices: hc.dist.shard(dataset.length, { seed, epoch }) });
  let order = orderOf(0);
  const load = async (position: number): Promise<Sample> => {
    const epoch = Math.floor(position / order.indices.length);
    if (epoch !== order.epoch) order = orderOf(epoch);
    const index = order.indices[position % order.indices.length] as number;
    const sample = await dataset.load(index);
    return new Random(seed, epoch, index).below(2) === 0 ? sample : mirrored(sample);
  };
  return loadAhead(firstStep, steps, (step) =>
    Promise.all(Array.from({ length: batch }, (_, offset) => load(step * batch + offset))),
  );
}
