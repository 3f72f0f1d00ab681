import * as hc from 'halfcore';
import { Detr, ResNet, type ResNetDepth } from 'halfcore/vision';
import { detectorWorkloads } from './detectors.js';
import {
  checkFallingLoss,
  compiledTraining,
  dtypesOf,
  type Prepared,
  peerDtype,
  randomImages,
  type Setting,
  untilReplayed,
  type Workload,
} from './workload.js';

const LEARNING_RATE = 0.002;
/** The relative L2 errors that the tests allow a pretrained ResNet beside PyTorch. Bfloat16 has three bits fewer. */
const LOGIT_ERROR = { float32: 1e-4, float16: 1e-2, bfloat16: 8e-2 };

/** Returns a function that takes one step of SGD with momentum, and returns the loss. */
export function classifierStep(model: ResNet, dtype: hc.FloatType) {
  const optimizer = new hc.optim.SGD(model.parameters(), { lr: LEARNING_RATE, momentum: 0.9 });
  const scaler = dtype === 'float16' ? new hc.amp.GradScaler({ initScale: 128 }) : undefined;
  return (images: hc.Tensor, labels: hc.Tensor<'int32'>): hc.Tensor => {
    optimizer.zeroGrad();
    const loss = hc.amp.autocast(dtype !== 'float32' && dtype, () => hc.crossEntropy(model.forward(images), labels));
    if (scaler) {
      scaler.scale(loss).backward();
      scaler.step(optimizer);
      scaler.update();
    } else {
      loss.backward();
      optimizer.step();
    }
    return loss;
  };
}

/** A `classifierStep` on one batch that is already on the device. */
export function trainingStep(
  depth: ResNetDepth,
  batch: number,
  side: number,
  dtype: hc.FloatType,
  model = new ResNet(depth),
): () => hc.Tensor {
  const step = classifierStep(model, dtype);
  const images = randomImages(batch, 3, side, side, 'float32');
  const labels = hc.arange(0, batch, { dtype: 'int32' });
  return () => step(images, labels);
}

function trainingWorkload(setting: Setting, dtype: hc.FloatType): Workload {
  const depth = setting.suite === 'gpu' ? 50 : 18;
  const [batch, side] = setting.scaledDown ? [4, 64] : [{ cpu: 16, gpu: 128 }[setting.suite], 224];
  return {
    group: 'training step',
    shape: `ResNet-${depth}, batch ${batch}`,
    dtype,
    work: undefined,
    isNetwork: true,
    // Only fused does PyTorch's SGD take a scaled step without waiting for the GPU.
    peer: () => ({
      kind: 'train',
      dtype: peerDtype(setting, dtype),
      depth,
      batch,
      side,
      lr: LEARNING_RATE,
      fused: setting.suite === 'gpu',
    }),
    prepare() {
      const run = trainingStep(depth, batch, side, dtype);
      return setting.suite === 'gpu' ? compiledTraining(run) : { run, check: () => checkFallingLoss(run) };
    },
  };
}

/** Compiles `forward`. The check holds a replay to the same forward pass, eager and in float32. */
function compiledInference(
  forward: (image: hc.Tensor) => hc.Tensor,
  image: hc.Tensor,
  dtype: hc.FloatType,
  fold?: () => void,
): Prepared {
  const plain = hc.scope(() => hc.noGrad(() => forward(image.to('float32'))));
  fold?.();
  const run = hc.compile(() => hc.noGrad(() => hc.amp.autocast(dtype !== 'float32' && dtype, () => forward(image))));
  const check = () => {
    untilReplayed(run, () => void run());
    const error = run().to('float32').sub(plain).norm().div(plain.norm()).item();
    if (!(error < LOGIT_ERROR[dtype])) throw new Error(`the logits are ${error} of their size from eager float32's`);
  };
  return { run, check };
}

/** On a CPU the norms are folded first, as every peer's are. */
function inferenceWorkload({ suite }: Setting, dtype: hc.FloatType): Workload {
  return {
    group: 'inference',
    shape: 'ResNet-50, batch 1',
    dtype,
    work: undefined,
    isNetwork: true,
    peer: () => ({ kind: 'infer', dtype, depth: 50 }),
    prepare() {
      const model = new ResNet(50).eval();
      const image = randomImages(1, 3, 224, 224, dtype);
      return compiledInference((x) => model.forward(x), image, dtype, suite === 'cpu' ? () => model.fold() : undefined);
    },
  };
}

const DETR_IMAGE = { height: 480, width: 640 };

const detrWorkload: Workload = {
  group: 'DETR inference',
  shape: `${DETR_IMAGE.width}×${DETR_IMAGE.height}, batch 1`,
  dtype: 'float32',
  work: undefined,
  isNetwork: true,
  peer: () => ({ kind: 'detr', dtype: 'float32', ...DETR_IMAGE }),
  prepare() {
    const model = new Detr('resnet50', 91).eval();
    const image = randomImages(1, 3, DETR_IMAGE.height, DETR_IMAGE.width, 'float32');
    const forward = (x: hc.Tensor) => {
      const { logits, boxes } = model.forward(x);
      return hc.cat([logits, boxes], 2);
    };
    return compiledInference(forward, image, 'float32');
  },
};

export function modelWorkloads(setting: Setting): Workload[] {
  const training = dtypesOf(setting).map((dtype) => trainingWorkload(setting, dtype));
  if (setting.suite === 'gpu')
    return [...training, ...detectorWorkloads(setting), inferenceWorkload(setting, 'float16')];
  const dtypes = setting.hasFastBFloat16 ? (['float32', 'bfloat16'] as const) : (['float32'] as const);
  return [...training, ...dtypes.map((dtype) => inferenceWorkload(setting, dtype)), detrWorkload];
}
