import * as hc from 'halfcore';
import { type Dataset, mirrored, type Sample } from './dataset.js';
import { Random } from './random.js';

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
