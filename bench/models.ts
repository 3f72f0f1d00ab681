import * as hc from 'halfcore';
import { type Depth, ResNet } from '../examples/resnet/model.js';
import { dtypesOf, peerDtype, randomImages, type Setting, type Workload } from './workload.js';

const LEARNING_RATE = 0.002;

/** Returns a function that takes one step of SGD with momentum on one batch, and returns the loss. */
export function trainingStep(
  depth: Depth,
  batch: number,
  side: number,
  dtype: hc.FloatType,
  model = new ResNet(depth),
): () => hc.Tensor {
  const optimizer = new hc.optim.SGD(model.parameters(), { lr: LEARNING_RATE, momentum: 0.9 });
  const scaler = dtype === 'float16' ? new hc.amp.GradScaler({ initScale: 128 }) : undefined;
  const images = randomImages(batch, 3, side, side, 'float32');
  const labels = hc.arange(0, batch, { dtype: 'int32' });
  return () => {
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

function trainingWorkload(setting: Setting, dtype: hc.FloatType): Workload {
  const depth = setting.suite === 'gpu' ? 50 : 18;
  const [batch, side] = setting.scaledDown ? [4, 64] : [{ cpu: 16, gpu: 128 }[setting.suite], 224];
  return {
    group: 'training step',
    shape: `ResNet-${depth}, batch ${batch}`,
    dtype,
    work: undefined,
    peer: () => ({ kind: 'train', dtype: peerDtype(setting, dtype), depth, batch, side, lr: LEARNING_RATE }),
    prepare() {
      const run = trainingStep(depth, batch, side, dtype);
      const check = () => {
        const [first = 0, , last = 0] = [0, 1, 2].map(() => hc.scope(() => run().item()));
        if (!(last < first)) throw new Error(`the loss went from ${first} to ${last}`);
      };
      return { run, check };
    },
  };
}

const inferenceWorkload: Workload = {
  group: 'inference',
  shape: 'ResNet-50, batch 1',
  dtype: 'float32',
  work: undefined,
  peer: () => ({ kind: 'infer', dtype: 'float32', depth: 50 }),
  prepare() {
    const model = new ResNet(50).eval();
    const image = randomImages(1, 3, 224, 224, 'float32');
    const run = () => hc.noGrad(() => model.forward(image));
    const unfolded = hc.scope(run);
    model.fold();
    const check = () => {
      const error = run().sub(unfolded).square().sum().div(unfolded.square().sum()).sqrt().item();
      if (!(error < 1e-4)) throw new Error(`folding the norms changed the logits by ${error} of their size`);
    };
    return { run, check };
  },
};

export function modelWorkloads(setting: Setting): Workload[] {
  const training = dtypesOf(setting).map((dtype) => trainingWorkload(setting, dtype));
  return setting.suite === 'cpu' ? [...training, inferenceWorkload] : training;
}
