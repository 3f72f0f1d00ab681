// The published DETR, or the model of a saved run, with what it takes to run it on a photo.
import { existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import * as vision from 'halfcore/vision';
import { InputError } from '../common/errors.js';
import type { Example } from '../common/example.js';
import { detector } from '../detector/model.js';
import { detr } from '../detr/configurations.js';
import { efficientdet } from '../efficientdet/configurations.js';
import { retinanet } from '../retinanet/configurations.js';
import { unet } from '../unet/configurations.js';
import { yolov2 } from '../yolov2/configurations.js';

export type Prediction = vision.Detection[] | Uint8Array;

const EXAMPLES: Example<Prediction>[] = [detector, retinanet, unet, yolov2, efficientdet, detr];

type PhotoSize = Pick<vision.Sample, 'width' | 'height'>;

export interface Finder {
  model: vision.Network<Prediction>;
  classes: readonly string[];
  threshold: number;
  canvasFor(photo: PhotoSize): vision.Size;
}

/** As DETR was trained: the shorter side is 800, unless the longer would pass 1333. */
function publishedCanvas({ width, height }: PhotoSize): vision.Size {
  const scale = Math.min(800 / Math.min(width, height), 1333 / Math.max(width, height));
  return [Math.max(1, Math.round(width * scale)), Math.max(1, Math.round(height * scale))];
}

export async function loadFinder(source: string): Promise<Finder> {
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
  const canvasFor = (photo: PhotoSize): vision.Size => {
    if (typeof size !== 'number') return size;
    const sideFor = (side: number) =>
      Math.ceil((size * side) / Math.max(photo.width, photo.height) / configuration.stride) * configuration.stride;
    return configuration.trimsCanvas ? [sideFor(photo.width), sideFor(photo.height)] : [size, size];
  };
  return { model, classes, threshold: 0.4, canvasFor };
}

/** The detections that score `threshold` or more, in the photo's own pixels. */
export function inPhoto(
  detections: readonly vision.Detection[],
  sample: vision.Sample,
  threshold: number,
): vision.Detection[] {
  return detections
    .filter(({ score }) => score >= threshold)
    .map((each) => ({ ...each, box: sample.original?.place(each.box) ?? each.box }));
}
