// `npm run bench -- loader`: whether the loader could keep a GPU fed.
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { performance } from 'node:perf_hooks';
import { drawnScenes, openDataset, Trainer, trainingBatches } from 'halfcore/vision';
import sharp from 'sharp';
import { median } from '#timing';
import { runProgram } from '../examples/common/errors.js';
import { AUGMENTATIONS } from '../examples/common/example.js';
import { parseFlags } from '../examples/common/flags.js';
import { EFFICIENTDET } from './detectors.js';
import { requireFastGpu, SIMULATED_H100 } from './launch-only.js';
import { table } from './markdown.js';

const SUMMARY = `Feeds ${EFFICIENTDET.name}'s training step from JPEG files, beside sharp decoding them alone.
Without a GPU: ${SIMULATED_H100} npm run bench -- loader`;
const { batch: BATCH, side: SIDE } = EFFICIENTDET;
const [FILES, WARMUP_STEPS, STEPS, ROUNDS] = [64, 20, 40, 3];

/** Drawn scenes with YOLO labels. Returns the images' paths. */
function writeDataset(folder: string): Promise<string[]> {
  const scenes = drawnScenes(SIDE);
  const write = async (index: number): Promise<string> => {
    const { pixels, objects } = await scenes.load(index);
    const lines = objects.map(({ box: [left, top, right, bottom], label }) => {
      const centred = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top];
      return [label, ...centred.map((length) => length / SIDE)].join(' ');
    });
    await writeFile(join(folder, `${index}.txt`), lines.join('\n'));
    const path = join(folder, `${index}.jpg`);
    await sharp(pixels, { raw: { width: SIDE, height: SIDE, channels: 3 } })
      .jpeg({ quality: 90 })
      .toFile(path);
    return path;
  };
  return Promise.all(Array.from({ length: FILES }, (_, index) => write(index)));
}

/** Images a second, with a batch of them always in flight. */
async function decodingRate(paths: readonly string[]): Promise<number> {
  const start = performance.now();
  const lane = async (first: number): Promise<void> => {
    for (let step = 0; step < STEPS; step++)
      await sharp(paths[(first + BATCH * step) % FILES])
        .raw()
        .toBuffer();
  };
  await Promise.all(Array.from({ length: BATCH }, (_, first) => lane(first)));
  return (1000 * BATCH * STEPS) / (performance.now() - start);
}

/** The event loop's own measure would also count the time that this thread waits for a core. */
async function threadMilliseconds(): Promise<number> {
  return Number.parseInt(await readFile(`/proc/self/task/${process.pid}/schedstat`, 'utf8'), 10) / 1e6;
}

await runProgram(async () => {
  parseFlags(SUMMARY, {});
  const { name } = requireFastGpu();
  const folder = await mkdtemp(join(tmpdir(), 'halfcore-loader-'));
  try {
    const [paths, dataset] = [await writeDataset(folder), await openDataset(folder)];
    const rows: string[][] = [];
    for (const [augmentation, augment] of Object.entries(AUGMENTATIONS)) {
      const trainer = new Trainer(EFFICIENTDET.build(), { steps: 100_000, lr: 1e-4 });
      const train = async (steps: number) => {
        const [start, busyBefore] = [performance.now(), await threadMilliseconds()];
        for await (const samples of trainingBatches(dataset, {
          size: SIDE,
          batch: BATCH,
          steps,
          augment,
          reuseMemory: true,
        }))
          trainer.step(samples, 0).dispose();
        return {
          rate: (1000 * BATCH * steps) / (performance.now() - start),
          busy: ((await threadMilliseconds()) - busyBefore) / steps,
        };
      };
      await train(WARMUP_STEPS);
      const rounds: { rate: number; busy: number; alone: number }[] = [];
      for (let round = 0; round < ROUNDS; round++)
        rounds.push({ alone: await decodingRate(paths), ...(await train(STEPS)) });
      trainer.compiled.dispose();
      const figure = (of: (round: (typeof rounds)[number]) => number, digits: number) =>
        median(rounds.map(of)).toFixed(digits);
      rows.push([
        augmentation,
        figure(({ busy }) => busy, 1),
        figure(({ rate }) => rate, 0),
        figure(({ rate, alone }) => rate / alone, 2),
      ]);
    }
    console.log(`${BATCH} JPEGs of ${SIDE}² a step, on ${name}\n`);
    console.log(
      table(['--augment', "JavaScript thread's ms a step", 'Images a second', "Share of sharp's alone"], rows),
    );
  } finally {
    await rm(folder, { recursive: true });
  }
});
