import * as hc from 'halfcore';
import { type AnchorDetector, EfficientDet, type LabelledBox, RetinaNet } from 'halfcore/vision';
import { compiledTraining, randomImages, type Setting, type Workload } from './workload.js';

const COCO_CLASSES = 90;
/** About COCO's mean. */
const OBJECTS_AN_IMAGE = 7;
const SCALED_DOWN = { batch: 2, side: 128 };
const RECIPE = { lr: 1e-4, largestNorm: 5, initScale: 16 };

export interface Detector {
  readonly name: string;
  readonly kind: string;
  readonly batch: number;
  readonly side: number;
  build(): AnchorDetector;
}

export const RETINANET: Detector = {
  name: 'RetinaNet',
  kind: 'retinanet',
  batch: 4,
  side: 800,
  build: () => new RetinaNet('resnet50', COCO_CLASSES),
};

export const EFFICIENTDET: Detector = {
  name: 'EfficientDet-D0',
  kind: 'efficientdet',
  batch: 16,
  side: 512,
  build: () => new EfficientDet('d0', COCO_CLASSES),
};

/** Boxes down the diagonal, from a tenth of the image's side to half of it. */
export function objectsOf(image: number, side: number): LabelledBox[] {
  return Array.from({ length: OBJECTS_AN_IMAGE }, (_, index) => {
    const [start, size] = [Math.round((side * index) / 16) + image, Math.round(side * (0.1 + 0.06 * index))];
    return { box: [start, start + 3, start + size, start + 3 + size], label: (image + 11 * index) % COCO_CLASSES };
  });
}

/** The examples' step, which is AdamW on clipped gradients, on a batch that is already on the device. */
export function detectorStep({ build, batch, side }: Detector, dtype: hc.FloatType): () => hc.Tensor {
  const model = build().train();
  const parameters = model.parameters().filter(({ requiresGrad }) => requiresGrad);
  const optimizer = new hc.optim.AdamW(parameters, { lr: RECIPE.lr });
  const scaler = dtype === 'float16' ? new hc.amp.GradScaler({ initScale: RECIPE.initScale }) : undefined;
  const images = randomImages(batch, 3, side, side, dtype);
  const truth = model.targets(Array.from({ length: batch }, (_, image) => ({ objects: objectsOf(image, side) })));
  const lossOf = () => model.loss(model.forward(images), truth);
  return () => {
    optimizer.zeroGrad();
    const loss = hc.scope(() => hc.amp.autocast(dtype !== 'float32' && dtype, lossOf));
    (scaler?.scale(loss) ?? loss).backward();
    scaler?.unscale(optimizer);
    hc.optim.clipGradNorm(parameters, RECIPE.largestNorm);
    if (scaler) scaler.step(optimizer);
    else optimizer.step();
    scaler?.update();
    return loss;
  };
}

function detectorWorkload(setting: Setting, detector: Detector): Workload {
  const { batch, side } = setting.scaledDown ? SCALED_DOWN : detector;
  const objects = Array.from({ length: batch }, (_, image) => objectsOf(image, side));
  const dtype = 'float16';
  return {
    group: 'training step',
    shape: `${detector.name}, ${batch}×${side}²`,
    dtype,
    work: undefined,
    isNetwork: true,
    peer: () => ({ kind: detector.kind, dtype, side, classes: COCO_CLASSES, objects, ...RECIPE }),
    prepare: () => compiledTraining(detectorStep({ ...detector, batch, side }, dtype)),
  };
}

export const detectorWorkloads = (setting: Setting): Workload[] =>
  [RETINANET, EFFICIENTDET].map((detector) => detectorWorkload(setting, detector));
