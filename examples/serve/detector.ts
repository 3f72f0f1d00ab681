import type * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
import { type Finder, inPhoto } from '../detect/finder.js';

export interface Found {
  name: string;
  score: number;
  /** `[x1, y1, x2, y2]`, in the upright photo's pixels. */
  box: vision.Box;
}

export type Detect = (file: Uint8Array) => Promise<Found[]>;

/** Every photo goes onto one canvas, so one recording serves them all. */
export async function detectorOf(
  finder: Finder,
  { size, threshold = finder.threshold, dtype }: { size?: number; threshold?: number; dtype: hc.FloatType },
): Promise<Detect> {
  const [width, height] = size === undefined ? finder.canvasFor({ width: 1, height: 1 }) : [size, size];
  const predictor = new vision.Predictor(finder.model, { dtype });
  // Recording blocks the event loop, so it is done before there are clients.
  const blank = { id: 'blank', width, height, pixels: new Uint8Array(3 * width * height), objects: [] };
  while (predictor.compiled.stats.replays === 0) {
    const [prediction] = await predictor.predictAsync([blank]);
    if (prediction instanceof Uint8Array) throw new vision.InputError('This model is a segmenter, and not a detector.');
    if (predictor.compiled.stats.recordings === 0) break; // HALFCORE_COMPILE=off
  }
  return async (file) => {
    const sample = await vision.readImage(file, [width, height]);
    const [detections] = await predictor.predictAsync([sample]);
    return inPhoto(detections as vision.Detection[], sample, threshold).map(({ label, score, box }) => ({
      name: finder.classes[label] ?? String(label),
      score,
      box,
    }));
  };
}
