import { type Detection, RetinaNet, type RetinaNetDesign } from 'halfcore/vision';
import { withImageNet } from '../common/backbones.js';
import { detection, type Example } from '../common/example.js';

const SMALL: RetinaNetDesign = {
  resnet: { blocks: [1, 1, 1, 1], width: 16, expansion: 1 },
  width: 32,
  levels: 3,
  headDepth: 2,
  headDeviation: 0.06,
  anchorSize: 12,
  beta: 1 / 9,
};

const overResNet = (depth: 18 | 50) => ({
  build: (classes: number) => new RetinaNet(`resnet${depth}`, classes),
  pretrained(classes: readonly string[]) {
    const model = new RetinaNet(`resnet${depth}`, classes.length);
    return withImageNet(model, model.backbone.body, depth);
  },
  stride: 32,
  batch: 4,
});

export const retinanet: Example<Detection[]> = {
  name: 'RetinaNet',
  task: detection,
  configurations: {
    small: {
      build: (classes) => new RetinaNet(SMALL, classes),
      size: 64,
      stride: 32,
      steps: 1600,
      batch: 12,
      lr: 3e-3,
    },
    resnet18: { ...overResNet(18), size: 384, trimsCanvas: true, steps: 700, lr: 4e-4, augment: 'full' },
    resnet50: { ...overResNet(50), size: 800, steps: 90_000, lr: 1e-4 },
  },
};
