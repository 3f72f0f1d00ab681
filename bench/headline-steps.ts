// The GPU's headline steps as a program takes them: in float16, and from images that are bytes on the host.

import { randomFillSync } from 'node:crypto';
import * as hc from 'halfcore';
import { normalised, ResNet, Trainer } from 'halfcore/vision';
import { type Detector, EFFICIENTDET, objectsOf, RETINANET } from './detectors.js';
import { classifierStep } from './models.js';

export interface Costs {
  readonly launches: number;
  readonly gigabytes: number;
  readonly hostMs: number;
}

export interface HeadlineStep {
  readonly name: string;
  readonly pixelBytes: number;
  /** The most that the compiled step aims to cost on an H100. */
  readonly targets: Partial<Costs>;
  /** `step` uploads a batch, and calls `compiled` on it. */
  prepare(): { step(): unknown; compiled: Pick<hc.Compiled<[], unknown>, 'stats' | 'dispose'> };
}

const [DTYPE, RESNET_SIDE, RESNET_BATCH] = ['float16', 224, 128] as const;

const bytesOf = (images: number, side: number) => images * side * side * 3;

/** Memory that was never written is all one page, and would copy too fast. */
const randomPixels = (images: number, side: number) => randomFillSync(new Uint8Array(bytesOf(images, side)));

function pixelUpload(batch: number): () => hc.Tensor<'uint8'> {
  const pixels = randomPixels(batch, RESNET_SIDE);
  return () => hc.tensor(pixels, { shape: [batch, RESNET_SIDE, RESNET_SIDE, 3] });
}

function resnetTraining() {
  const learn = classifierStep(new ResNet(50), DTYPE);
  const compiled = hc.compile((pixels: hc.Tensor<'uint8'>, labels: hc.Tensor<'int32'>) =>
    learn(normalised(pixels, DTYPE), labels),
  );
  const upload = pixelUpload(RESNET_BATCH);
  const labels = Int32Array.from({ length: RESNET_BATCH }, (_, index) => index);
  return { compiled, step: () => compiled(upload(), hc.tensor(labels)) };
}

function resnetInference() {
  const model = new ResNet(50).eval();
  const compiled = hc.compile((pixels: hc.Tensor<'uint8'>) =>
    hc.noGrad(() => hc.amp.autocast(DTYPE, () => model.forward(normalised(pixels, DTYPE)))),
  );
  const upload = pixelUpload(1);
  return { compiled, step: () => compiled(upload()) };
}

/** The examples' own trainer, with its targets and its schedule. */
function detectorTraining({ name, build, batch, side }: Detector, targets: Costs): HeadlineStep {
  const prepare = () => {
    const trainer = new Trainer(build(), { dtype: DTYPE, steps: 100_000, lr: 1e-4 });
    const samples = Array.from({ length: batch }, (_, image) => ({
      id: image,
      width: side,
      height: side,
      pixels: randomPixels(1, side),
      objects: objectsOf(image, side),
    }));
    return { compiled: trainer.compiled, step: () => trainer.step(samples, 0) };
  };
  return { name: `${name}, ${batch}×${side}²`, pixelBytes: bytesOf(batch, side), targets, prepare };
}

export const HEADLINE_STEPS: readonly HeadlineStep[] = [
  {
    name: `ResNet-50, batch ${RESNET_BATCH}`,
    pixelBytes: bytesOf(RESNET_BATCH, RESNET_SIDE),
    targets: { launches: 550, gigabytes: 41, hostMs: 3 },
    prepare: resnetTraining,
  },
  detectorTraining(RETINANET, { launches: 750, gigabytes: 15, hostMs: 3 }),
  detectorTraining(EFFICIENTDET, { launches: 1700, gigabytes: 21, hostMs: 3 }),
  {
    name: 'ResNet-50 inference, batch 1',
    pixelBytes: bytesOf(1, RESNET_SIDE),
    targets: { launches: 70, hostMs: 0.05 },
    prepare: resnetInference,
  },
];
