import { accessSync, constants, mkdirSync, statSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname } from 'node:path';
import * as hc from 'halfcore';
import { type Dataset, split } from './dataset.js';
import { InputError, messageOf } from './errors.js';
import type { Configuration, Example, Task } from './example.js';
import { type FlagValues, flag, parseFlags } from './flags.js';
import type { Network } from './network.js';
import { PICTURED_SAMPLES, writePicture } from './picture.js';
import { imagesOf } from './pixels.js';
import { loadWeights, RunFolder } from './run-folder.js';
import { drawnScenes, HELD_OUT_SCENES } from './scenes.js';
import { evaluate, predict, train } from './trainer.js';

const flagsOf = <P>({ task, configurations }: Example<P>) => ({
  config: flag.choice('the size of the network', Object.keys(configurations), 'small'),
  dtype: flag.choice('what the network computes in', ['float16', 'bfloat16', 'float32'], 'float16'),
  data: flag.path(`${task.dataHelp}, in place of drawn scenes`, undefined),
  images: flag.path("the folder of --data's images, if they are elsewhere", undefined),
  heldOut: flag.integer(`images to test on (default a tenth of --data, or ${HELD_OUT_SCENES} scenes)`, undefined),
  size: flag.integer('the side that images are scaled to (default by --config)', undefined),
  steps: flag.integer('training steps; 0 only tests (default by --config)', undefined, 0),
  batch: flag.integer('images a step, over all ranks (default by --config)', undefined),
  lr: flag.positive('the highest learning rate (default by --config)', undefined),
  seed: flag.integer('for the weights and the order of the images', 1, 0),
  weights: flag.path('a safetensors state dict to start from', undefined),
  headOnly: flag.toggle('train only the head'),
  checkpointing: flag.toggle('recompute activations in backward, to save memory'),
  save: flag.path('a folder for the checkpoint and the weights', undefined),
  saveEvery: flag.integer('steps between saves', 200),
  resume: flag.toggle("continue the run in --save's folder"),
  audit: flag.toggle("compare each layer's output in half precision with float32's"),
  picture: flag.path('where to draw the predictions', task.picture),
});

type Flags = FlagValues<ReturnType<typeof flagsOf>>;

function checkFlags(flags: Flags, size: number, stride: number): void {
  if (flags.resume && flags.save === undefined) throw new InputError('--resume needs --save, the folder of the run.');
  if (flags.steps === 0 && flags.save !== undefined) {
    throw new InputError(
      '--steps 0 neither saves nor resumes. To test a saved run, give --weights its weights.safetensors.',
    );
  }
  if (flags.images !== undefined && flags.data === undefined) throw new InputError('--images needs --data.');
  if (flags.headOnly && flags.weights === undefined && !flags.resume) {
    throw new InputError('--head-only needs --weights, or the rest of the network would stay random.');
  }
  if (size % stride !== 0 || size < 2 * stride) {
    throw new InputError(`--size takes a multiple of ${stride}, from ${2 * stride} up, but got ${size}.`);
  }
}

/** Before training, so that a run is not lost at its end. */
function prepareOutputs({ picture, save }: Flags): void {
  for (const folder of [dirname(picture), ...(save === undefined ? [] : [save])]) {
    try {
      mkdirSync(folder, { recursive: true });
      accessSync(folder, constants.W_OK);
    } catch (error) {
      throw new InputError(`Cannot write in ${folder}: ${messageOf(error)}`);
    }
  }
  if (statSync(picture, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`--picture takes a file, but ${picture} is a folder.`);
  }
}

async function openData<P>(task: Task<P>, flags: Flags, size: number, steps: number) {
  const all = flags.data === undefined ? drawnScenes(size) : await task.open(flags.data, size, flags.images);
  const count = flags.heldOut ?? (flags.data === undefined ? HELD_OUT_SCENES : Math.ceil(all.length / 10));
  if (count > all.length) throw new InputError(`--held-out is ${count}, but there are ${all.length} images.`);
  if (count === all.length && steps > 0)
    throw new InputError(`Holding out ${count} of ${count} images leaves none to train on.`);
  return split(all, count);
}

function describeDevice(worldSize: number): string {
  const device = hc.defaultDevice();
  const name = device === 'cpu' ? cpus()[0]?.model.trim() : process.env.HALFCORE_SIM && 'the simulator';
  return `${device}${name ? ` (${name})` : ''}${worldSize > 1 ? `, ${worldSize} ranks` : ''}`;
}

async function report<P>(model: Network<P>, task: Task<P>, heldOut: Dataset, flags: Flags, batch: number) {
  const { dtype } = flags;
  const scores = await evaluate(model, heldOut, task.metric(), { dtype, batch });
  const length = Math.min(PICTURED_SAMPLES, heldOut.length);
  const samples = await Promise.all(Array.from({ length }, (_, index) => heldOut.load(index)));
  if (flags.audit) {
    const run = () => model.forward(imagesOf(samples.slice(0, 1), 'float32'));
    console.log(hc.amp.audit(model, run, { dtype: dtype === 'bfloat16' ? dtype : 'float16' }));
  }
  const tiles = samples.map((sample) =>
    task.tile(sample, predict(model, [sample], { dtype })[0] as P, heldOut.classes),
  );
  await writePicture(flags.picture, tiles);
  console.log(`Predictions are drawn in ${flags.picture}`);
  const figures = Object.entries(scores).map(([name, score]) => `${name} ${score.toFixed(3)}`);
  const summary = Object.values(scores).some(Number.isNaN)
    ? 'nothing is labelled, so there is no score'
    : figures.join(', ');
  console.log(`On ${heldOut.length} held-out images: ${summary}`);
}

/** The command line of every model: trains, tests and draws. Under a launcher only rank 0 prints and writes. */
export async function runExample<P>(example: Example<P>, args?: string[]): Promise<void> {
  const { name, task } = example;
  const flags = parseFlags(
    `Trains ${name}, tests it on held-out images and draws its predictions.`,
    flagsOf(example),
    args,
  );
  const { config, dtype, seed, headOnly, checkpointing, resume, saveEvery } = flags;
  const defaults = example.configurations[config] as Configuration<P>;
  const { size = defaults.size, steps = defaults.steps, batch = defaults.batch, lr = defaults.lr } = flags;
  checkFlags(flags, size, defaults.stride);
  const { rank, worldSize } = hc.dist.init();
  const say = rank === 0 ? console.log : () => {};

  const { training, heldOut } = await openData(task, flags, size, steps);
  const { classes } = heldOut;
  const settings = { model: name, config, size, steps, batch, lr, seed, headOnly, classes, images: training.length };
  const folder = flags.save === undefined ? undefined : new RunFolder(flags.save, { resume, saveEvery, settings });
  if (rank === 0) prepareOutputs(flags);

  hc.manualSeed(seed);
  const model = defaults.build(classes.length);
  const parameters = model.parameters().reduce((sum, { numel }) => sum + numel, 0);
  say(`${name} (${config}, ${parameters.toLocaleString('en')} parameters) in ${dtype} on ${describeDevice(worldSize)}`);
  say(
    `${flags.data ?? 'Drawn scenes'}: ${classes.length} classes, ${training.length} training images at ${size}×${size}`,
  );
  if (flags.weights !== undefined && !resume) {
    const kept = await loadWeights(model, flags.weights);
    if (kept.length > 0) say(`These have other shapes in ${flags.weights}, and start afresh: ${kept.join(', ')}`);
  }
  if (steps > 0)
    await train(model, training, { dtype, steps, batch, lr, seed, headOnly, checkpointing, folder, label: 'Training' });
  if (rank === 0) await report(model, task, heldOut, flags, Math.ceil(batch / worldSize));
}
