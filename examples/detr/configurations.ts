import { type Detection, Detr, type DetrDesign, loadDetr } from 'halfcore/vision';
import { detection, type Example } from '../common/example.js';

const SMALL: DetrDesign = {
  resnet: { blocks: [1, 1, 1, 1], width: 16, expansion: 1 },
  frozenNorms: false,
  queries: 12,
  width: 64,
  heads: 4,
  hidden: 128,
  encoderDepth: 1,
  decoderDepth: 2,
  dropout: 0,
};

export const detr: Example<Detection[]> = {
  name: 'DETR',
  task: detection,
  configurations: {
    small: { build: (classes) => new Detr(SMALL, classes), size: 96, stride: 32, steps: 8000, batch: 12, lr: 1e-3 },
    resnet50: {
      build: (classes) => new Detr('resnet50', classes),
      async pretrained(classes) {
        const { model } = await loadDetr('facebook/detr-resnet-50', { classes });
        model.backbone.freezeEarlyLayers();
        return model;
      },
      size: 384,
      trimsCanvas: true,
      stride: 32,
      steps: 700,
      batch: 2,
      lr: 1e-3,
      trunkRate: 0.07,
      augment: 'full',
    },
  },
};
