// The five models with each kind of layer that they have, at a size that the simulator can train for many steps.
import { EfficientDet, RetinaNet, UNet, YoloV2 } from 'halfcore/vision';
import { detector } from '../../examples/detector/model.ts';

const CLASSES = 4;
const PYRAMID = { width: 8, levels: 3, headDepth: 1 } as const;

const RETINANET = {
  ...RetinaNet.designs.resnet50,
  ...PYRAMID,
  resnet: { blocks: [1, 1, 1, 1], width: 4, expansion: 1 },
  anchorSize: 6,
} as const;

const EFFICIENTDET = {
  ...EfficientDet.designs.d0,
  ...PYRAMID,
  backbone: { width: 0.025, depth: 0.25 },
  pyramidDepth: 1,
  anchorScale: 1,
};

const YOLOV2 = {
  stages: [
    [8, 1],
    [8, 1],
  ],
  passThroughWidth: 2,
  priors: [
    [1, 1],
    [2, 2],
  ],
  warmupImages: 7,
} as const;

export const TINY_MODELS = [
  { name: 'detector', size: 16, create: () => detector.configurations.small.build(CLASSES) },
  { name: 'retinanet', size: 16, create: () => new RetinaNet(RETINANET, CLASSES) },
  { name: 'unet', size: 8, create: () => new UNet({ widths: [8, 8], decoder: 'transposed', dropout: 0.1 }, CLASSES) },
  { name: 'yolov2', size: 8, create: () => new YoloV2(YOLOV2, CLASSES) },
  { name: 'efficientdet', size: 16, create: () => new EfficientDet(EFFICIENTDET, CLASSES) },
];
