import {
  type Augmentation,
  CocoMetric,
  type Detection,
  detectionTile,
  MaskMetric,
  type Metric,
  maskTile,
  type Network,
  type Sample,
  type Tile,
} from 'halfcore/vision';

/** How one kind of prediction is read, scored and shown. */
export interface Task<Prediction> {
  labels: 'boxes' | 'masks';
  dataHelp: string;
  picture: string;
  metric(): Metric<Prediction>;
  tile(sample: Sample, prediction: Prediction, classes: readonly string[]): Tile;
}

export const detection: Task<Detection[]> = {
  labels: 'boxes',
  dataHelp: 'a COCO JSON file, or a COCO, Pascal VOC or YOLO folder',
  picture: 'detections.png',
  metric: () => new CocoMetric(),
  tile: detectionTile,
};

export const segmentation: Task<Uint8Array> = {
  labels: 'masks',
  dataHelp: 'a folder with images/ and masks/',
  picture: 'masks.png',
  metric: () => new MaskMetric(),
  tile: maskTile,
};

export const AUGMENTATIONS = {
  none: {},
  mirror: { mirror: true },
  full: { mirror: true, scale: [0.75, 1.33], colour: 0.2 },
} satisfies Record<string, Augmentation>;

/** A network's size, and the defaults for training it. */
export interface Configuration<Prediction> {
  build(classes: number): Network<Prediction>;
  /** The same network, from published weights. */
  pretrained?(classes: readonly string[]): Promise<Network<Prediction>>;
  size: number;
  /** Makes the canvas no larger than the images need, where it would otherwise be square. */
  trimsCanvas?: boolean;
  /** The canvas's sides must be multiples of this. */
  stride: number;
  steps: number;
  batch: number;
  lr: number;
  /** The share of the rate that a pretrained trunk gets. Default 1. */
  trunkRate?: number;
  /** Default 'mirror'. */
  augment?: keyof typeof AUGMENTATIONS;
}

export interface Example<Prediction> {
  name: string;
  task: Task<Prediction>;
  configurations: { small: Configuration<Prediction> } & Record<string, Configuration<Prediction>>;
}
