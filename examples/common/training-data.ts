import { dirname } from 'node:path';
import { type Dataset, drawnScenes, holdOut, openDataset, RunFolder, splitsOf, withClasses } from 'halfcore/vision';
import { InputError } from './errors.js';
import type { Task } from './example.js';
import { HELD_OUT_SCENES, type TrainingFlags } from './training-flags.js';

export interface Data {
  training: Dataset;
  heldOut: Dataset;
  /** The data's own, if one is trained on. */
  split?: string;
  testSplit?: string;
}

function withHeldOut(all: Dataset, count: number, steps: number): Data {
  if (count > all.length) throw new InputError(`--held-out is ${count}, but there are ${all.length} images.`);
  if (count === all.length && steps > 0)
    throw new InputError(`Holding out ${count} of ${count} images leaves none to train on.`);
  return holdOut(all, count);
}

/** A split is no test if it is part of the one that is trained on. */
function chooseSplits(splits: string[], flags: TrainingFlags): Pick<Data, 'split' | 'testSplit'> {
  const first = (...patterns: RegExp[]) =>
    patterns.map((pattern) => splits.findLast((name) => pattern.test(name))).find(Boolean);
  const hasTest = first(/^test/i) !== undefined;
  const split = flags.split ?? first(...(hasTest ? [/^trainval/i] : []), /^train(?!val)/i, /^train/i);
  if (flags.heldOut !== undefined || flags.testSplit !== undefined || split === undefined)
    return { split, testSplit: flags.testSplit };
  const testSplit = first(/^test/i, ...(/val/i.test(split) ? [] : [/^val/i]));
  return { split, testSplit: testSplit?.toLowerCase().startsWith(split.toLowerCase()) ? undefined : testSplit };
}

/** An earlier run's weights count the classes in that run's order, so the data follows it if it can. */
async function inEarlierOrder(dataset: Dataset, { resume, save, weights }: TrainingFlags): Promise<Dataset> {
  const folder = resume ? save : weights && dirname(weights);
  const classes = folder && (await RunFolder.settingsIn(folder))?.classes;
  return Array.isArray(classes) && dataset.classes.every((name) => classes.includes(name))
    ? withClasses(dataset, classes)
    : dataset;
}

export async function openData({ labels }: Task<unknown>, flags: TrainingFlags): Promise<Data> {
  const { data, images, size, steps } = flags;
  if (data === undefined)
    return withHeldOut(drawnScenes(Math.min(...[size].flat())), flags.heldOut ?? HELD_OUT_SCENES, steps);
  const chosen = chooseSplits(await splitsOf(data, { images, labels }), flags);
  if (chosen.split === undefined && chosen.testSplit !== undefined)
    throw new InputError('--test-split needs --split, to train on other images.');
  const all = await inEarlierOrder(await openDataset(data, { images, labels, split: chosen.split }), flags);
  if (chosen.testSplit === undefined)
    return { ...withHeldOut(all, flags.heldOut ?? Math.ceil(all.length / 10), steps), ...chosen };
  const heldOut = withClasses(await openDataset(data, { images, labels, split: chosen.testSplit }), all.classes);
  return { training: all, heldOut, ...chosen };
}
