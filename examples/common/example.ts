import { openCoco } from './coco.js';
import type { Dataset, Sample } from './dataset.js';
import { openMasks } from './masks.js';
import { type Detection, MeanAveragePrecision, MeanIou, type Metric } from './metrics.js';
import type { Network } from './network.js';
import { detectionTile, maskTile, type Tile } from './picture.js';

/** How one kind of prediction is read, scored and shown. */
export interface Task<Prediction> {
  dataHelp: string;
  picture: string;
  open(path: string, size: number, imageFolder?: string): Promise<Dataset>;
  metric(): Metric<Prediction>;
  tile(sample: Sample, prediction: Prediction, classes: readonly string[]): Tile;
}

export const detection: Task<Detection[]> = {
  dataHelp: 'a COCO-format JSON file',
  picture: 'detections.png',
  open: openCoco,
  metric: () => new MeanAveragePrecision(),
  tile: detectionTile,
};

export const segmentation: Task<Uint8Array> = {
  dataHelp: 'a folder with images/ and masks/',
  picture: 'masks.png',
  open: openMasks,
  metric: () => new MeanIou(),
  tile: maskTile,
};

/** A network's size, and the defaults for training it. */
export interface Configuration<Prediction> {
  build(classes: number): Network<Prediction>;
  size: number;
  /** The image's side must be a multiple of this. */
  stride: number;
  steps: number;
  batch: number;
  lr: number;
}

export interface Example<Prediction> {
  name: string;
  task: Task<Prediction>;
  configurations: { small: Configuration<Prediction> } & Record<string, Configuration<Prediction>>;
}
