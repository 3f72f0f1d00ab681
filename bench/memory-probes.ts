// Measurements of memory and of its reclaiming. Each needs a process to itself, and returns one number.

import * as hc from 'halfcore';
import { ResNet } from 'halfcore/vision';
import { collectGarbage } from '#diagnostics';
import { trainingStep } from './models.js';
import { randomImages } from './workload.js';

/** As many as COCO's training set has. */
export const ANNOTATIONS = 860_000;
const TIMED_MILLISECONDS = 8000;

/** The peak of tensor memory over a few warm runs. */
export function peakOf(work: () => unknown, isScoped: boolean): number {
  const run = isScoped ? () => hc.scope(() => void work()) : work;
  run();
  collectGarbage();
  hc.resetPeakMemory();
  for (let i = 0; i < 3; i++) run();
  return hc.memoryStats().peakBytes;
}

export function inference(height: number, width: number, dtype: hc.FloatType): () => hc.Tensor {
  const model = new ResNet(50).eval().to(dtype);
  const image = randomImages(1, 3, height, width, dtype);
  return () => hc.noGrad(() => model.forward(image));
}

function annotation(id: number): object {
  const polygon = Array.from({ length: 48 }, (_, index) => id / 7 + index);
  return {
    id,
    image_id: id >> 3,
    category_id: id % 90,
    area: id / 3,
    bbox: polygon.slice(0, 4),
    segmentation: [polygon],
  };
}

export const probes = {
  /** With the model and its optimizer, for ResNet-50 at batch 16. */
  trainingPeak: (dtype: hc.FloatType, isScoped: boolean) => peakOf(trainingStep(50, 16, 224, dtype), isScoped),

  inferencePeak: (isScoped: boolean) => peakOf(inference(800, 1200, 'float32'), isScoped),

  /** What is live after a forward pass, over what was live before it. */
  weightCopies(dtype: hc.FloatType): number {
    const run = inference(224, 224, dtype);
    hc.emptyCache();
    const before = hc.memoryStats().liveBytes;
    hc.scope(() => void run());
    return hc.memoryStats().liveBytes / before;
  },

  /** The mean milliseconds of a step with no scope, beside `count` annotations. A median would hide the collections. */
  unscopedStep(job: 'training' | 'inference', count: number): number {
    const annotations = Array.from({ length: count }, (_, id) => annotation(id));
    const step = job === 'training' ? trainingStep(18, 8, 128, 'float32') : inference(224, 224, 'float32');
    for (let i = 0; i < 5; i++) step();
    const start = performance.now();
    let steps = 0;
    for (; performance.now() - start < TIMED_MILLISECONDS; steps++) step();
    if (annotations.length !== count) throw new Error('the annotations must live to the end');
    return (performance.now() - start) / steps;
  },
};
