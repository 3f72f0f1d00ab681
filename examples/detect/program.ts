import { mkdirSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
import { InputError, messageOf } from '../common/errors.js';
import { flag, parseFlags } from '../common/flags.js';
import { type Finder, inPhoto, loadFinder, type Prediction } from './finder.js';

const SUMMARY = 'Draws what a model finds in photos.\n\nUsage: npm run detect -- [flags] <photo>...';

async function examine(
  path: string,
  { model, classes, threshold, canvasFor }: Finder,
  dtype: hc.FloatType,
): Promise<vision.Tile> {
  const photo = await vision.readImage(path);
  const sample = await vision.readImage(path, canvasFor(photo));
  const prediction = vision.predict(model, [sample], { dtype })[0] as Prediction;
  console.log(path);
  if (prediction instanceof Uint8Array) return vision.maskTile(sample, prediction, classes);
  const found = inPhoto(prediction, sample, threshold);
  for (const { box, label, score } of found)
    console.log(`  ${score.toFixed(2)}  ${classes[label]}  at ${box.map(Math.round).join(', ')}`);
  if (found.length === 0) console.log(`  Nothing scores ${threshold} or more.`);
  return vision.detectionTile(photo, found, classes, threshold);
}

export async function detect(args?: string[]): Promise<void> {
  const paths: string[] = [];
  const given = {
    model: flag.path("a run's folder, or DETR's weights on the hub or in a folder", 'facebook/detr-resnet-50'),
    threshold: flag.positive("the least score to show (default 0.7, or 0.4 for a run's)", undefined),
    dtype: flag.choice('what the network computes in', ['float16', 'bfloat16', 'float32'], 'float16'),
    picture: flag.path('where to draw what is found', 'detections.png'),
  };
  const { model, threshold, dtype, picture } = parseFlags(SUMMARY, given, args, paths);
  if (paths.length === 0) throw new InputError(`${SUMMARY}\n--help lists the flags.`);
  if (paths.some((path) => resolve(path) === resolve(picture)))
    throw new InputError(`${picture} would be drawn over; give --picture another file.`);
  const finder = await loadFinder(model);
  console.log(`${model} in ${dtype} on ${hc.defaultDevice()}`);
  const tiles: vision.Tile[] = [];
  for (const path of paths) {
    try {
      tiles.push(await examine(path, { ...finder, threshold: threshold ?? finder.threshold }, dtype));
    } catch (error) {
      // One unreadable file is reported, and does not stop the rest.
      if (!(error instanceof InputError)) throw error;
      console.error(error.message);
      process.exitCode = 1;
    }
  }
  if (tiles.length === 0) return;
  try {
    mkdirSync(dirname(picture), { recursive: true });
    await vision.writePicture(picture, tiles);
  } catch (cause) {
    throw new InputError(`Cannot write ${picture}: ${messageOf(cause)}`, { cause });
  }
  console.log(`Drawn in ${picture}`);
}
