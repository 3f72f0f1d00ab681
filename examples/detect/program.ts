import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
import { InputError, messageOf } from '../common/errors.js';
import type { Example } from '../common/example.js';
import { flag, parseFlags } from '../common/flags.js';
import { detector } from '../detector/model.js';
import { detr } from '../detr/configurations.js';
import { efficientdet } from '../efficientdet/configurations.js';
import { retinanet } from '../retinanet/configurations.js';
import { unet } from '../unet/configurations.js';
import { yolov2 } from '../yolov2/configurations.js';

type Prediction = vision.Detection[] | Uint8Array;

const EXAMPLES: Example<Prediction>[] = [detector, retinanet, unet, yolov2, efficientdet, detr];
const SUMMARY = 'Draws what a model finds in photos.\n\nUsage: npm run detect -- [flags] <photo>...';

interface Finder {
  model: vision.Network<Prediction>;
  classes: readonly string[];
  threshold: number;
  canvasFor(photo: vision.Sample): vision.Size;
}

/** As DETR was trained: the shorter side is 800, unless the longer would pass 1333. */
function publishedCanvas({ width, height }: vision.Sample): vision.Size {
  const scale = Math.min(800 / Math.min(width, height), 1333 / Math.max(width, height));
  return [Math.max(1, Math.round(width * scale)), Math.max(1, Math.round(height * scale))];
}

async function load(source: string): Promise<Finder> {
  const folder = existsSync(source) ? (statSync(source).isDirectory() ? source : dirname(source)) : undefined;
  const settings = folder && (await vision.RunFolder.settingsIn(folder));
  if (!settings) return { ...(await vision.loadDetr(source)), threshold: 0.7, canvasFor: publishedCanvas };

  const {
    model: name,
    config,
    size,
    classes,
  } = settings as { model: string; config: string; size: number | vision.Size; classes: string[] };
  const configuration = EXAMPLES.find((example) => example.name === name)?.configurations[config];
  if (configuration === undefined)
    throw new InputError(`${source} is a run of ${name} ${config}, which is none of the examples.`);
  const model = configuration.build(classes.length);
  await vision.loadWeights(model, folder);
  const canvasFor = (photo: vision.Sample): vision.Size => {
    if (typeof size !== 'number') return size;
    const sideFor = (side: number) =>
      Math.ceil((size * side) / Math.max(photo.width, photo.height) / configuration.stride) * configuration.stride;
    return configuration.trimsCanvas ? [sideFor(photo.width), sideFor(photo.height)] : [size, size];
  };
  return { model, classes, threshold: 0.4, canvasFor };
}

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
  const found = prediction
    .filter(({ score }) => score >= threshold)
    .map((each) => ({ ...each, box: sample.original?.place(each.box) ?? each.box }));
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
  const finder = await load(model);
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
