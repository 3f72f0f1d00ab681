// The long runs: does each small model learn as well in float16 as in float32?
import * as hc from 'halfcore';
import { drawnScenes, evaluate, holdOut, type PredictOptions, train } from 'halfcore/vision';
import { runProgram } from '../common/errors.js';
import type { Example } from '../common/example.js';
import { flag, parseFlags } from '../common/flags.js';
import { HELD_OUT_SCENES } from '../common/training-flags.js';
import { efficientdet } from '../efficientdet/configurations.js';
import { retinanet } from '../retinanet/configurations.js';
import { unet } from '../unet/configurations.js';
import { yolov2 } from '../yolov2/configurations.js';

const EXAMPLES: Record<string, Example<unknown>> = { retinanet, unet, yolov2, efficientdet };

// In points out of 100.
const LEAST_SCORE = 80;
const LARGEST_TRAINING_GAP = 2;
const LARGEST_CONVERSION_LOSS = 0.5;

interface Scores {
  float16: number;
  float32: number;
  /** Trained in float32, and then converted by `to('float16')`. */
  converted: number;
}

async function scoresFor({ name, task, configurations }: Example<unknown>, seed: number): Promise<Scores> {
  const { build, size, steps, batch, lr } = configurations.small;
  const { training, heldOut } = holdOut(drawnScenes(size), HELD_OUT_SCENES);
  const trained = async (dtype: hc.FloatType) => {
    hc.manualSeed(seed);
    const model = build(training.classes.length);
    await train(model, training, { size, dtype, steps, batch, lr, seed, label: `${name}, seed ${seed}, ${dtype}` });
    const score = async (options: PredictOptions) =>
      100 * (Object.values(await evaluate(model, heldOut, task.metric(), { ...options, size, batch }))[0] as number);
    return { model, score };
  };
  const [half, single] = [await trained('float16'), await trained('float32')];
  const [float16, float32] = [await half.score({ dtype: 'float16' }), await single.score({ dtype: 'float32' })];
  single.model.to('float16');
  return { float16, float32, converted: await single.score({ dtype: 'float16', autocast: false }) };
}

function missesOf(runs: Scores[]): string[] {
  const gap = runs.reduce((sum, { float16, float32 }) => sum + float32 - float16, 0) / runs.length;
  const targets = {
    [`float16 reaches ${LEAST_SCORE}`]: runs.every(({ float16 }) => float16 >= LEAST_SCORE),
    [`float16's mean is within ${LARGEST_TRAINING_GAP} of float32's`]: Math.abs(gap) <= LARGEST_TRAINING_GAP,
    [`conversion loses under ${LARGEST_CONVERSION_LOSS}`]: runs.every(
      ({ float32, converted }) => float32 - converted < LARGEST_CONVERSION_LOSS,
    ),
  };
  return Object.entries(targets).flatMap(([target, isMet]) => (isMet ? [] : [target]));
}

await runProgram(async () => {
  const { model, seeds } = parseFlags('Trains each small model in float16 and float32, and compares the scores.', {
    model: flag.choice('which to train', ['all', ...Object.keys(EXAMPLES)], 'all'),
    seeds: flag.integer('runs in each dtype', 3),
  });
  const rows = ['| Model | float16 | float32 | float32, converted to float16 |', '| --- | --- | --- | --- |'];
  const misses: string[] = [];
  for (const [key, example] of Object.entries(EXAMPLES)) {
    if (model !== 'all' && model !== key) continue;
    const runs: Scores[] = [];
    for (let seed = 1; seed <= seeds; seed++) runs.push(await scoresFor(example, seed));
    const column = (name: keyof Scores) => runs.map((run) => run[name].toFixed(2)).join(', ');
    rows.push(`| ${example.name} | ${column('float16')} | ${column('float32')} | ${column('converted')} |`);
    misses.push(...missesOf(runs).map((target) => `${example.name} misses its target: ${target}`));
  }
  console.log(
    [`mAP@0.5, or U-Net's IoU, out of 100, for each seed on ${hc.defaultDevice()}\n`, ...rows, ...misses].join('\n'),
  );
  process.exitCode = misses.length > 0 ? 1 : 0;
});
