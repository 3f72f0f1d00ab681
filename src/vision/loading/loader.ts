import { setImmediate as nextTurn } from 'node:timers/promises';
import * as hc from 'halfcore';
import { canvasOf, onCanvas } from '../data/canvas.js';
import type { Dataset, Sample, Size } from '../data/dataset.js';
import { checkCount, InputError } from '../errors.js';
import { Random } from '../random.js';
import { type Augmentation, checkAugmentation, type TrainingSample, withTransform } from './augment.js';

/** With one more than is awaited, the decoders have work while the last images of a batch finish. */
const BATCHES_AHEAD = 2;

/** Images decode on Node's thread pool, while the network runs. */
async function* loadAhead<Batch>(from: number, to: number, load: (batch: number) => Promise<Batch>) {
  const waiting: Promise<Batch>[] = [];
  for (let batch = from, next = from; batch < to; batch++) {
    for (; next < Math.min(to, batch + 1 + BATCHES_AHEAD); next++) {
      const loading = load(next);
      // A failure is thrown at its own turn.
      loading.catch(() => {});
      waiting.push(loading);
    }
    // The new loads must have reached the pool before the caller blocks this thread.
    await nextTurn();
    yield await (waiting.shift() as Promise<Batch>);
  }
}

export interface BatchOptions {
  /** The canvas that each image is scaled into: a square's side, or `[width, height]`. */
  size: number | Size;
  batch: number;
  /**
   * Lets later batches overwrite a batch's pixels, once the next is asked for. This thread then has nearly no work in
   * loading. `train` and `evaluate` set it. Default false.
   */
  reuseMemory?: boolean;
}

/** Gives a function that loads an image for a place in a batch. */
function loaderOf(dataset: Dataset, { size, reuseMemory }: BatchOptions) {
  const canvas = canvasOf(size);
  const places: Uint8Array[] = [];
  return async (index: number, batch: number, offset: number): Promise<Sample> => {
    const place = offset * (1 + BATCHES_AHEAD) + (batch % (1 + BATCHES_AHEAD));
    if (reuseMemory) places[place] ??= new Uint8Array(new SharedArrayBuffer(3 * canvas[0] * canvas[1]));
    return onCanvas(await dataset.load(index, canvas, places[place]), canvas);
  };
}

/** Every image once, in order. The last batch may be short. */
export function orderedBatches(dataset: Dataset, options: BatchOptions): AsyncIterable<Sample[]> {
  const [load, batch] = [loaderOf(dataset, options), checkCount('batch', options.batch)];
  return loadAhead(0, Math.ceil(dataset.length / batch), (index) => {
    const length = Math.min(batch, dataset.length - index * batch);
    return Promise.all(Array.from({ length }, (_, offset) => load(index * batch + offset, index, offset)));
  });
}

export interface TrainingBatchOptions extends BatchOptions {
  steps: number;
  /** Default 1. */
  seed?: number;
  /** Where a resumed run goes on. Default 0. */
  firstStep?: number;
  /** Default `{ mirror: true }`. */
  augment?: Augmentation;
}

/**
 * This rank's share of shuffled batches; `batch` counts the images of all ranks. A step's images and their transforms
 * depend only on its number and the seed.
 */
export function trainingBatches(dataset: Dataset, options: TrainingBatchOptions): AsyncIterable<TrainingSample[]> {
  const { steps, seed = 1, firstStep = 0, augment = { mirror: true } } = options;
  const [loadImage, { worldSize }] = [loaderOf(dataset, options), hc.dist.init()];
  const batch = checkCount('batch', options.batch) / worldSize;
  if (!Number.isInteger(batch)) {
    throw new InputError(
      `${worldSize} ranks cannot share a batch of ${options.batch}; try ${worldSize * Math.ceil(batch)}.`,
    );
  }
  checkCount("the data set's length", dataset.length);
  checkAugmentation(augment);
  const orderOf = (epoch: number) => ({ epoch, indices: hc.dist.shard(dataset.length, { seed, epoch }) });
  let order = orderOf(0);
  const load = async (step: number, offset: number): Promise<TrainingSample> => {
    const position = step * batch + offset;
    const epoch = Math.floor(position / order.indices.length);
    if (epoch !== order.epoch) order = orderOf(epoch);
    const index = order.indices[position % order.indices.length] as number;
    return withTransform(await loadImage(index, step, offset), augment, new Random(seed, epoch, index));
  };
  return loadAhead(firstStep, checkCount('steps', steps, 0), (step) =>
    Promise.all(Array.from({ length: batch }, (_, offset) => load(step, offset))),
  );
}
