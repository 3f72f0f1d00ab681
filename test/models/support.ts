import * as hc from 'halfcore';
import { drawnScenes } from 'halfcore/vision';
import { detector } from '../../examples/detector/model.ts';
import { detr } from '../../examples/detr/configurations.ts';
import { efficientdet } from '../../examples/efficientdet/configurations.ts';
import { retinanet } from '../../examples/retinanet/configurations.ts';
import { unet } from '../../examples/unet/configurations.ts';
import { yolov2 } from '../../examples/yolov2/configurations.ts';

export const examples = { detector, retinanet, unet, yolov2, efficientdet, detr };

export const scenes = (size: number, length: number) =>
  Promise.all(Array.from({ length }, (_, index) => drawnScenes(size).load(index)));

export function build(model: keyof typeof examples, config = 'small', classes = 4) {
  hc.manualSeed(1);
  return examples[model].configurations[config].build(classes);
}

export function onCpu<T>(work: () => T): T {
  const device = hc.defaultDevice();
  hc.setDefaultDevice('cpu');
  try {
    return work();
  } finally {
    hc.setDefaultDevice(device);
  }
}
