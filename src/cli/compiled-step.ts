// A whole training step, replayed by `compile` and held to the bits that the same device gives eagerly.
import * as hc from '../index.js';

const { BatchNorm2d, Conv2d, Dropout, Linear, Module } = hc.nn;

/** Enough to record the step, and to replay it twice. */
const STEPS = 5;
const [BATCH, SIDE, WIDTH, CLASSES] = [4, 6, 16, 5];

/** Written with no fused option, so that every pass has something to do. */
class Network extends Module {
  stem = new Conv2d(3, WIDTH, 3, { padding: 1, bias: false });
  norm = new BatchNorm2d(WIDTH);
  branch = new Conv2d(WIDTH, WIDTH, 1);
  dropout = new Dropout({ p: 0.25 });
  head = new Linear(WIDTH, CLASSES);

  forward(images: hc.Tensor): hc.Tensor {
    const x = this.norm.forward(this.stem.forward(images)).relu();
    const y = this.branch.forward(x).add(x).relu();
    const excited = y.mul(y.mean({ dim: [2, 3], keepdim: true }).sigmoid());
    return this.head.forward(this.dropout.forward(excited.mean({ dim: [2, 3] })));
  }
}

type Step = (pixels: hc.Tensor<'uint8'>) => hc.Tensor;

/** Each step's loss, and the model's state after the last. */
function train(dtype: hc.FloatType, prepare: (step: Step) => Step): Record<string, hc.Tensor<hc.DType>> {
  hc.manualSeed(0);
  const model = new Network();
  const optimizer = new hc.optim.AdamW(model.parameters());
  const scaler = new hc.amp.GradScaler({ initScale: 64 });
  const labels = hc.arange(0, BATCH, { dtype: 'int32' });
  const step = prepare((pixels) => {
    optimizer.zeroGrad();
    const images = pixels.div(255).permute([0, 3, 1, 2]);
    const loss = hc.amp.autocast(dtype, () => hc.crossEntropy(model.forward(images), labels));
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    return loss;
  });
  const losses = Array.from({ length: STEPS }, (_, index) => {
    optimizer.lr = 0.01 / (1 + index);
    return step(hc.rand([BATCH, SIDE, SIDE, 3]).mul(255).to('uint8')).detach();
  });
  return { 'the losses': hc.stack(losses), ...model.stateDict() };
}

/** Throws at the first element that differs. */
export function compareCompiledStep(dtype: hc.FloatType): void {
  const eager = train(dtype, (step) => step);
  let compiled: hc.Compiled<Parameters<Step>, hc.Tensor> | undefined;
  const replayed = train(dtype, (step) => {
    compiled = hc.compile(step);
    return compiled;
  });
  compiled?.dispose();
  if (!compiled?.stats.replays && process.env.HALFCORE_COMPILE !== 'off') {
    throw new Error(`none of ${STEPS} steps was a replay`);
  }
  for (const [name, tensor] of Object.entries(eager)) {
    const [wanted, got] = [tensor.data(), replayed[name]?.data() ?? []];
    for (const [position, value] of wanted.entries()) {
      // NaN equals nothing, so a fault that both runs share cannot pass.
      if (got[position] === value) continue;
      throw new Error(`element ${position} of ${name} is ${got[position]} when compiled, and ${value} eagerly`);
    }
  }
}
