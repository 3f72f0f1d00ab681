import { accessSync, constants, mkdirSync, statSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname } from 'node:path';
import * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
import { InputError, messageOf } from './errors.js';
import { AUGMENTATIONS, type Example, type Task } from './example.js';
import { openData } from './training-data.js';
import { readFlags, type TrainingFlags } from './training-flags.js';

const PICTURED_IMAGES = 8;
/** A saved run is scored several times for its chart, on up to this many images. */
const CHARTED_IMAGES = 200;

/** Before training, so that a run is not lost at its end. */
function prepareOutputs({ picture, results, save }: TrainingFlags): void {
  for (const folder of [dirname(picture), results && dirname(results), save]) {
    if (folder === undefined) continue;
    try {
      mkdirSync(folder, { recursive: true });
      accessSync(folder, constants.W_OK);
    } catch (error) {
      throw new InputError(`Cannot write in ${folder}: ${messageOf(error)}`);
    }
  }
  for (const [name, path] of Object.entries({ picture, results })) {
    if (path && statSync(path, { throwIfNoEntry: false })?.isDirectory())
      throw new InputError(`--${name} takes a file, but ${path} is a folder.`);
  }
}

function describeDevice(worldSize: number): string {
  const device = hc.defaultDevice();
  const name = device === 'cpu' ? cpus()[0]?.model.trim() : process.env.HALFCORE_SIM && 'the simulator';
  return `${device}${name ? ` (${name})` : ''}${worldSize > 1 ? `, ${worldSize} ranks` : ''}`;
}

const mainOf = (scores: Record<string, number>) => Object.fromEntries(Object.entries(scores).slice(0, 2));

const figuresOf = (scores: Record<string, number>): string =>
  Object.entries(scores)
    .map(([name, score]) => `${name} ${Number.isNaN(score) ? '-' : score.toFixed(3)}`)
    .join(', ');

async function report<P>(
  model: vision.Network<P>,
  task: Task<P>,
  heldOut: vision.Dataset,
  flags: TrainingFlags,
  options: vision.EvaluateOptions,
) {
  const [{ dtype }, metric] = [flags, task.metric()];
  const scores = await vision.evaluate(model, heldOut, metric, options);
  const pictured = vision.subset(heldOut, [...Array(Math.min(PICTURED_IMAGES, heldOut.length)).keys()]);
  const tiles: vision.Tile[] = [];
  for await (const samples of vision.orderedBatches(pictured, { size: options.size, batch: 1 })) {
    if (flags.audit && tiles.length === 0) {
      const run = () => model.forward(vision.normalised(vision.pixelsOf(samples), 'float32'));
      console.log(hc.amp.audit(model, run, { dtype: dtype === 'bfloat16' ? dtype : 'float16' }));
    }
    tiles.push(
      task.tile(samples[0] as vision.Sample, vision.predict(model, samples, { dtype })[0] as P, heldOut.classes),
    );
  }
  await vision.writePicture(flags.picture, tiles);
  console.log(`Predictions are drawn in ${flags.picture}`);
  if (flags.results && metric instanceof vision.CocoMetric) await metric.writeResults(flags.results, heldOut);
  const isScored = !Number.isNaN(Object.values(scores)[0]);
  if (flags.data !== undefined && isScored) {
    for (const [label, own] of metric.byClass()) console.log(`  ${heldOut.classes[label]}: ${figuresOf(mainOf(own))}`);
    if (Object.keys(scores).length > 2)
      console.log(`  ${figuresOf(Object.fromEntries(Object.entries(scores).slice(2)))}`);
  }
  console.log(
    `On ${heldOut.length} held-out images: ${isScored ? figuresOf(mainOf(scores)) : 'nothing is labelled, so there is no score'}`,
  );
}

/** The command line of every model: trains, tests and draws. Under a launcher only rank 0 prints and writes. */
export async function runExample<P>(example: Example<P>, args?: string[]): Promise<void> {
  const { name, task } = example;
  const { flags, configuration } = readFlags(example, args);
  const { config, dtype, size, steps, batch, lr, seed, headOnly, checkpointing, resume, saveEvery } = flags;
  const { rank, worldSize } = hc.dist.init();
  const say = rank === 0 ? console.log : () => {};

  const { training, heldOut, split, testSplit } = await openData(task, flags);
  if (rank === 0) for (const warning of new Set([...training.warnings, ...heldOut.warnings])) console.warn(warning);
  const { classes } = heldOut;
  const canvas =
    typeof size === 'number' && configuration.trimsCanvas
      ? vision.tightCanvas(training, size, configuration.stride)
      : size;
  const testing = { size: canvas, dtype, batch: Math.ceil(batch / worldSize) };
  // Each of the last three is left out at its default, as it is in the runs of earlier releases.
  const settings = {
    ...{ model: name, config, size, steps, batch, lr, seed, headOnly, classes, images: training.length },
    ...{
      split,
      pretrained: flags.pretrained || undefined,
      augment: flags.augment === 'mirror' ? undefined : flags.augment,
    },
  };
  const charted = vision.holdOut(heldOut, Math.min(CHARTED_IMAGES, heldOut.length)).heldOut;
  const score = async () => mainOf(await vision.evaluate(model, charted, task.metric(), testing));
  const folder =
    flags.save === undefined ? undefined : new vision.RunFolder(flags.save, { resume, saveEvery, settings, score });
  if (rank === 0) prepareOutputs(flags);

  hc.manualSeed(seed);
  const model =
    (flags.pretrained && (await configuration.pretrained?.(classes))) || configuration.build(classes.length);
  const parameters = model.parameters().reduce((sum, { numel }) => sum + numel, 0);
  say(`${name} (${config}, ${parameters.toLocaleString('en')} parameters) in ${dtype} on ${describeDevice(worldSize)}`);
  const sides = typeof canvas === 'number' ? [canvas, canvas] : canvas;
  const splits = split === undefined ? '' : ` from ${split}${testSplit ? `, tested on ${testSplit}` : ''}`;
  say(
    `${flags.data ?? 'Drawn scenes'}: ${classes.length} classes, ${training.length} training images at ${sides.join('×')}${splits}`,
  );
  if (flags.weights !== undefined && !resume) {
    const kept = await vision.loadWeights(model, flags.weights);
    if (kept.length > 0) say(`These have other shapes in ${flags.weights}, and start afresh: ${kept.join(', ')}`);
  }
  const trunkLr = flags.pretrained && configuration.trunkRate ? lr * configuration.trunkRate : undefined;
  const learning = { dtype, steps, batch, lr, trunkLr, seed, headOnly, checkpointing, folder };
  if (steps > 0)
    await vision.train(model, training, { ...learning, size: canvas, augment: AUGMENTATIONS[flags.augment] });
  if (rank === 0) await report(model, task, heldOut, flags, testing);
}
