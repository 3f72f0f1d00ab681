import * as hc from 'halfcore';
import { ResNet, type ResNetDepth } from 'halfcore/vision';
import { detectorWorkloads } from './detectors.js';
import {
  checkFallingLoss,
  compiledTraining,
  dtypesOf,
  peerDtype,
  randomImages,
  type Setting,
  untilReplayed,
  type Workload,
} from './workload.js';

const LEARNING_RATE = 0.002;
/** The relative L2 errors that the tests allow a pretrained ResNet beside PyTorch. */
const LOGIT_ERROR = { float32: 1e-4, float16: 1e-2 };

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

/** On a GPU it is compiled, which needs no folding of the norms. */
function inferenceWorkload({ suite }: Setting): Workload {
  const dtype = suite === 'gpu' ? 'float16' : 'float32';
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
      const unfolded = hc.scope(() => hc.noGrad(() => model.forward(image.to('float32'))));
      const forward = () => hc.noGrad(() => hc.amp.autocast(dtype !== 'float32' && dtype, () => model.forward(image)));
      const compiled = suite === 'gpu' ? hc.compile(forward) : undefined;
      if (compiled === undefined) model.fold();
      const run = compiled ?? forward;
      const check = () => {
        if (compiled) untilReplayed(compiled, () => void compiled());
        const error = run().to('float32').sub(unfolded).square().sum().div(unfolded.square().sum()).sqrt().item();
        if (!(error < LOGIT_ERROR[dtype]))
          throw new Error(`the logits are ${error} of their size from unfolded float32's`);
      };
      return { run, check };
    },
  };
}

export function modelWorkloads(setting: Setting): Workload[] {
  const training = dtypesOf(setting).map((dtype) => trainingWorkload(setting, dtype));
  if (setting.suite === 'cpu') return [...training, inferenceWorkload(setting)];
  return [...training, ...detectorWorkloads(setting), inferenceWorkload(setting)];
}
