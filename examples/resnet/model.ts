import * as hc from 'halfcore';

const { BatchNorm2d, Conv2d, Linear, Module } = hc.nn;
type Conv = hc.nn.Conv2d;
type Norm = hc.nn.BatchNorm2d;

// Field names are torchvision's and timm's, so that their weights load unchanged.

function conv(inputs: number, outputs: number, kernel: number, stride = 1): Conv {
  return new Conv2d(inputs, outputs, kernel, { stride, padding: (kernel - 1) / 2, bias: false });
}

const normRelu = (channels: number): Norm => new BatchNorm2d(channels, { activation: 'relu' });

/** What stands in for a batch norm that was folded into the convolution before it. */
class Folded extends Module {
  forwardAfter(convolution: Conv, x: hc.Tensor, residual?: hc.Tensor): hc.Tensor {
    const output = convolution.forward(x);
    return residual ? output.add(residual).relu() : output;
  }
}

/** A block's last norm takes the residual before its ReLU, so that ReLU must not move into the convolution. */
function foldBeforeResidual(convolution: Conv, norm: Norm): Conv {
  const plain = new BatchNorm2d(convolution.weight.size(0));
  plain.loadStateDict(norm.stateDict());
  plain.eval();
  return hc.nn.foldBatchNorm(convolution, plain);
}

/** Two 3×3 convolutions, or in a bottleneck a 3×3 between two 1×1, around a shortcut. */
export class Block extends Module {
  conv1: Conv;
  bn1: Norm | Folded;
  conv2: Conv;
  bn2: Norm | Folded;
  conv3?: Conv;
  bn3?: Norm | Folded;
  downsample?: [Conv, Norm | Folded];

  constructor(inputs: number, width: number, outputs: number, stride: number) {
    super();
    const bottleneck = outputs !== width;
    this.conv1 = bottleneck ? conv(inputs, width, 1) : conv(inputs, width, 3, stride);
    this.bn1 = normRelu(width);
    this.conv2 = conv(width, width, 3, bottleneck ? stride : 1);
    this.bn2 = normRelu(width);
    if (bottleneck) {
      this.conv3 = conv(width, outputs, 1);
      this.bn3 = normRelu(outputs);
    }
    if (stride > 1 || inputs !== outputs)
      this.downsample = [conv(inputs, outputs, 1, stride), new BatchNorm2d(outputs)];
  }

  forward(x: hc.Tensor): hc.Tensor {
    const shortcut = this.downsample ? this.downsample[1].forwardAfter(this.downsample[0], x) : x;
    const first = this.bn1.forwardAfter(this.conv1, x);
    if (!this.conv3 || !this.bn3) return this.bn2.forwardAfter(this.conv2, first, shortcut);
    return this.bn3.forwardAfter(this.conv3, this.bn2.forwardAfter(this.conv2, first), shortcut);
  }

  fold(): void {
    [this.conv1, this.bn1] = foldPair(this.conv1, this.bn1);
    [this.conv2, this.bn2] = foldPair(this.conv2, this.bn2, this.conv3 ? hc.nn.foldBatchNorm : foldBeforeResidual);
    if (this.conv3 && this.bn3) [this.conv3, this.bn3] = foldPair(this.conv3, this.bn3, foldBeforeResidual);
    if (this.downsample) this.downsample = foldPair(...this.downsample);
  }
}

function foldPair(convolution: Conv, norm: Norm | Folded, fold = hc.nn.foldBatchNorm): [Conv, Folded] {
  return [norm instanceof BatchNorm2d ? fold(convolution, norm) : convolution, new Folded()];
}

const DESIGNS = {
  18: { blocks: [2, 2, 2, 2], expansion: 1 },
  50: { blocks: [3, 4, 6, 3], expansion: 4 },
} as const;

export type Depth = keyof typeof DESIGNS;

export class ResNet extends Module {
  conv1 = conv(3, 64, 7, 2);
  bn1: Norm | Folded = normRelu(64);
  layer1: Block[];
  layer2: Block[];
  layer3: Block[];
  layer4: Block[];
  fc: hc.nn.Linear;

  constructor(depth: Depth, classes = 1000) {
    super();
    const { blocks, expansion } = DESIGNS[depth];
    const stage = (count: number, inputs: number, width: number, stride: number) => {
      const outputs = width * expansion;
      const later = Array.from({ length: count - 1 }, () => new Block(outputs, width, outputs, 1));
      return [new Block(inputs, width, outputs, stride), ...later];
    };
    this.layer1 = stage(blocks[0], 64, 64, 1);
    this.layer2 = stage(blocks[1], 64 * expansion, 128, 2);
    this.layer3 = stage(blocks[2], 128 * expansion, 256, 2);
    this.layer4 = stage(blocks[3], 256 * expansion, 512, 2);
    this.fc = new Linear(512 * expansion, classes);
  }

  #blocks(): Block[] {
    return [...this.layer1, ...this.layer2, ...this.layer3, ...this.layer4];
  }

  /** `[batch, 3, height, width]` to `[batch, classes]` logits. */
  forward(images: hc.Tensor): hc.Tensor {
    const stem = this.bn1.forwardAfter(this.conv1, images).maxPool2d(3, { stride: 2, padding: 1 });
    const features = this.#blocks().reduce((x, block) => block.forward(x), stem);
    return this.fc.forward(features.mean({ dim: [2, 3] }));
  }

  /** Merges every batch norm into its convolution, for inference. Call it after the weights are loaded. */
  fold(): this {
    this.eval();
    [this.conv1, this.bn1] = foldPair(this.conv1, this.bn1);
    for (const block of this.#blocks()) block.fold();
    return this;
  }
}
