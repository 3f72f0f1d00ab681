export { onCanvas, tightCanvas } from './data/canvas.js';
export {
  type Box,
  type Dataset,
  type Detection,
  holdOut,
  type LabelledBox,
  type OriginalLabels,
  type Sample,
  type Size,
  subset,
  withClasses,
} from './data/dataset.js';
export { type OpenOptions, openDataset, readImage, splitsOf } from './data/open.js';
export { drawnScenes } from './data/scenes.js';
export { readLines } from './data/text.js';
export { InputError } from './errors.js';
export {
  type Augmentation,
  augmented,
  augmentedMasks,
  type Motion,
  type TrainingSample,
  type Transform,
  type Transforms,
  transformsOf,
} from './loading/augment.js';
export { type BatchOptions, orderedBatches, type TrainingBatchOptions, trainingBatches } from './loading/loader.js';
export { normalised, type PixelStatistics, pixelsOf } from './loading/pixels.js';
export { CocoMetric, type CocoScores } from './metrics/coco.js';
export { MaskMetric } from './metrics/masks.js';
export type { Metric } from './metrics/metric.js';
export { AnchorDetector, type AnchorOutput, type AnchorRules, type Level } from './models/anchor-detector.js';
export {
  type AnchorMatches,
  anchorGrid,
  anchorShapes,
  decodeBoxes,
  encodeBoxes,
  matchAnchors,
} from './models/anchors.js';
export { cheapestAssignment } from './models/assignment.js';
export type { BiFpn, BiFpnFusion, BiFpnLayer } from './models/bifpn.js';
export { type Candidates, type Suppression, suppress, type Truth } from './models/boxes.js';
export { Detr, type DetrAttention, type DetrDesign, type DetrLayer, type DetrSequence } from './models/detr.js';
export { type DetrOutput, detrLosses } from './models/detr-loss.js';
export {
  EfficientDet,
  type EfficientDetDesign,
  type EfficientDetHead,
  type EfficientDetName,
} from './models/efficientdet.js';
export type { EfficientNet, EfficientNetDesign, MBConv, MBConvDesign, NormOptions } from './models/efficientnet.js';
export { type Network, Segmented } from './models/network.js';
export { FeaturePyramid } from './models/pyramid.js';
export type { RegionCells, RegionDesign, RegionOutput, RegionTargets } from './models/region.js';
export {
  type BackboneOptions,
  type FoldedNorm,
  ResNet,
  ResNetBackbone,
  type ResNetBlock,
  type ResNetDepth,
  type ResNetDesign,
  type ResNetStages,
} from './models/resnet.js';
export { RetinaNet, type RetinaNetDesign } from './models/retinanet.js';
export { type MaskTargets, Segmenter } from './models/segmenter.js';
export { ResUNet, UNet, type UNetDesign, type UNetUp } from './models/unet.js';
export { ViT, type ViTDesign, type ViTLayer } from './models/vit.js';
export { type YoloDesign, YoloV2 } from './models/yolov2.js';
export { detectionTile, maskTile, type Tile, writePicture } from './picture.js';
export { Progress } from './progress.js';
export { type EvaluateOptions, evaluate, type PredictOptions, Predictor, predict } from './training/evaluate.js';
export { RunFolder, type RunFolderOptions, type RunSettings } from './training/run-folder.js';
export { type TrainOptions, train } from './training/train.js';
export { type StepOptions, Trainer, type TrainingState } from './training/trainer.js';
export { hubFile } from './weights/hub.js';
export { loadWeights } from './weights/load.js';
export {
  loadBackbone,
  loadDetr,
  loadResNet,
  loadViT,
  type Published,
  type PublishedOptions,
} from './weights/published.js';
