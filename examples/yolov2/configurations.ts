import { type Detection, type YoloDesign, YoloV2 } from 'halfcore/vision';
import { detection, type Example } from '../common/example.js';

const SMALL: YoloDesign = {
  stages: [
    [16, 1],
    [16, 1],
    [32, 3],
    [48, 3],
  ],
  passThroughWidth: 8,
  priors: [
    [1.5, 1.5],
    [2.4, 2.4],
    [3.9, 3.9],
  ],
  warmupImages: 1280,
};

export const yolov2: Example<Detection[]> = {
  name: 'YOLOv2',
  task: detection,
  configurations: {
    small: { build: (classes) => new YoloV2(SMALL, classes), size: 64, stride: 8, steps: 1200, batch: 6, lr: 6e-3 },
    darknet19: {
      build: (classes) => new YoloV2('darknet19', classes),
      size: 416,
      stride: 32,
      steps: 80_000,
      batch: 16,
      lr: 5e-4,
    },
  },
};
