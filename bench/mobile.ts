// Howard and others, Searching for MobileNetV3 (2019), written plainly: no layer has a fused option.
import * as hc from 'halfcore';
import { randomImages } from './workload.js';

const { BatchNorm2d, Conv2d, Linear, Module, Sequential } = hc.nn;

type Activation = 'relu' | 'hardswish';
type BlockDesign = readonly [
  kernel: number,
  wide: number,
  outputs: number,
  excites: boolean,
  Activation,
  stride: number,
];

/** The large design. PyTorch's twin is built from the same rows. */
export const MOBILE_BLOCKS: readonly BlockDesign[] = [
  [3, 16, 16, false, 'relu', 1],
  [3, 64, 24, false, 'relu', 2],
  [3, 72, 24, false, 'relu', 1],
  [5, 72, 40, true, 'relu', 2],
  [5, 120, 40, true, 'relu', 1],
  [5, 120, 40, true, 'relu', 1],
  [3, 240, 80, false, 'hardswish', 2],
  [3, 200, 80, false, 'hardswish', 1],
  [3, 184, 80, false, 'hardswish', 1],
  [3, 184, 80, false, 'hardswish', 1],
  [3, 480, 112, true, 'hardswish', 1],
  [3, 672, 112, true, 'hardswish', 1],
  [5, 672, 160, true, 'hardswish', 2],
  [5, 960, 160, true, 'hardswish', 1],
  [5, 960, 160, true, 'hardswish', 1],
];
export const MOBILE_LEARNING_RATE = 0.002;

const ramp = (x: hc.Tensor) => x.add(3).clamp({ min: 0, max: 6 });
const hardswish = (x: hc.Tensor) => x.mul(ramp(x)).div(6);

class ConvNorm extends Module {
  conv: hc.nn.Conv2d;
  norm: hc.nn.BatchNorm2d;

  constructor(
    inputs: number,
    outputs: number,
    readonly activation?: Activation,
    { kernel = 1, stride = 1, groups = 1 } = {},
  ) {
    super();
    this.conv = new Conv2d(inputs, outputs, kernel, { stride, groups, padding: kernel >> 1, bias: false });
    this.norm = new BatchNorm2d(outputs);
  }

  forward(x: hc.Tensor): hc.Tensor {
    const y = this.norm.forward(this.conv.forward(x));
    if (this.activation === undefined) return y;
    return this.activation === 'relu' ? y.relu() : hardswish(y);
  }
}

class SqueezeExcite extends Module {
  squeeze: hc.nn.Conv2d;
  excite: hc.nn.Conv2d;

  constructor(channels: number) {
    super();
    const squeezed = 8 * Math.ceil(channels / 32);
    this.squeeze = new Conv2d(channels, squeezed, 1);
    this.excite = new Conv2d(squeezed, channels, 1);
  }

  forward(x: hc.Tensor): hc.Tensor {
    const squeezed = this.squeeze.forward(x.mean({ dim: [2, 3], keepdim: true })).relu();
    return x.mul(ramp(this.excite.forward(squeezed)).div(6));
  }
}

class InvertedResidual extends Module {
  branch: hc.nn.Sequential;
  readonly keepsShape: boolean;

  constructor(inputs: number, [kernel, wide, outputs, excites, activation, stride]: BlockDesign) {
    super();
    this.branch = new Sequential(
      ...(wide === inputs ? [] : [new ConvNorm(inputs, wide, activation)]),
      new ConvNorm(wide, wide, activation, { kernel, stride, groups: wide }),
      ...(excites ? [new SqueezeExcite(wide)] : []),
      new ConvNorm(wide, outputs),
    );
    this.keepsShape = stride === 1 && inputs === outputs;
  }

  forward(x: hc.Tensor): hc.Tensor {
    const change = this.branch.forward(x);
    return this.keepsShape ? x.add(change) : change;
  }
}

class MobileNet extends Module {
  features = new Sequential(
    new ConvNorm(3, 16, 'hardswish', { kernel: 3, stride: 2 }),
    ...MOBILE_BLOCKS.map((design, index) => new InvertedResidual(MOBILE_BLOCKS[index - 1]?.[2] ?? 16, design)),
    new ConvNorm(160, 960, 'hardswish'),
  );
  hidden = new Linear(960, 1280);
  output = new Linear(1280, 1000);

  forward(images: hc.Tensor): hc.Tensor {
    return this.output.forward(hardswish(this.hidden.forward(this.features.forward(images).mean({ dim: [2, 3] }))));
  }
}

/** Returns a function that takes one step of SGD with momentum on one batch, and returns the loss. */
export function mobileStep(batch: number, side: number, dtype: 'float32' | 'bfloat16'): () => hc.Tensor {
  const model = new MobileNet();
  const optimizer = new hc.optim.SGD(model.parameters(), { lr: MOBILE_LEARNING_RATE, momentum: 0.9 });
  const images = randomImages(batch, 3, side, side, 'float32');
  const labels = hc.arange(0, batch, { dtype: 'int32' });
  return () => {
    optimizer.zeroGrad();
    const loss = hc.amp.autocast(dtype !== 'float32' && dtype, () => hc.crossEntropy(model.forward(images), labels));
    loss.backward();
    optimizer.step();
    return loss;
  };
}
