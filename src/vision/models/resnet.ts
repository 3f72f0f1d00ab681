// He et al., Deep Residual Learning for Image Recognition (2015).
import * as hc from 'halfcore';
import { checkCount } from '../errors.js';
import { designOf, Segmented } from './network.js';

const { BatchNorm2d, Conv2d, Linear, Module, init } = hc.nn;
type Conv = hc.nn.Conv2d;
type Norm = hc.nn.BatchNorm2d;

// Field names are torchvision's and timm's, so that their weights load unchanged.

function conv(inputs: number, outputs: number, kernel: number, stride = 1): Conv {
  return new Conv2d(inputs, outputs, kernel, { stride, padding: (kernel - 1) / 2, bias: false });
}

const normRelu = (channels: number): Norm => new BatchNorm2d(channels, { activation: 'relu' });

/** What stands in for a batch norm that was folded into the convolution before it. */
export class FoldedNorm extends Module {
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
export class ResNetBlock extends Module {
  conv1: Conv;
  bn1: Norm | FoldedNorm;
  conv2: Conv;
  bn2: Norm | FoldedNorm;
  conv3?: Conv;
  bn3?: Norm | FoldedNorm;
  downsample?: [Conv, Norm | FoldedNorm];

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

function foldPair(convolution: Conv, norm: Norm | FoldedNorm, fold = hc.nn.foldBatchNorm): [Conv, FoldedNorm] {
  return [norm instanceof BatchNorm2d ? fold(convolution, norm) : convolution, new FoldedNorm()];
}

export interface ResNetDesign {
  /** For each of the four stages. */
  blocks: readonly [number, number, number, number];
  /** Of the stem and the first stage. It doubles at each later one. */
  width: number;
  /** 4 for bottleneck blocks, 1 for plain ones. */
  expansion: number;
}

export type ResNetDepth = 18 | 34 | 50 | 101;

const DESIGNS: Record<ResNetDepth, ResNetDesign> = {
  18: { blocks: [2, 2, 2, 2], width: 64, expansion: 1 },
  34: { blocks: [3, 4, 6, 3], width: 64, expansion: 1 },
  50: { blocks: [3, 4, 6, 3], width: 64, expansion: 4 },
  101: { blocks: [3, 4, 23, 3], width: 64, expansion: 4 },
};

/** What the classifier and the backbone share. */
export abstract class ResNetStages extends Segmented {
  conv1: Conv;
  bn1: Norm | FoldedNorm;
  layer1: ResNetBlock[];
  layer2: ResNetBlock[];
  layer3: ResNetBlock[];
  layer4: ResNetBlock[];
  /** Of the stem and of each stage. */
  protected readonly widths: readonly number[];

  constructor(design: ResNetDepth | ResNetDesign) {
    super();
    const { blocks, width, expansion } = designOf(design, DESIGNS);
    const outputsOf = (stage: number) => (stage < 0 ? width : (width << stage) * expansion);
    const stage = (index: 0 | 1 | 2 | 3) =>
      Array.from({ length: blocks[index] }, (_, position) => {
        const inputs = outputsOf(position === 0 ? index - 1 : index);
        return new ResNetBlock(inputs, width << index, outputsOf(index), position === 0 && index > 0 ? 2 : 1);
      });
    this.conv1 = conv(3, width, 7, 2);
    this.bn1 = normRelu(width);
    this.layer1 = stage(0);
    this.layer2 = stage(1);
    this.layer3 = stage(2);
    this.layer4 = stage(3);
    this.widths = [-1, 0, 1, 2, 3].map(outputsOf);
  }

  /** Merges every batch norm into its convolution, for inference. Call it after the weights are loaded. */
  fold(): this {
    this.eval();
    [this.conv1, this.bn1] = foldPair(this.conv1, this.bn1);
    for (const block of this.stages().flat()) block.fold();
    return this;
  }

  protected stages(): ResNetBlock[][] {
    return [this.layer1, this.layer2, this.layer3, this.layer4];
  }

  /** The maps from `firstStride` on. The others are not kept. */
  protected maps(images: hc.Tensor, firstStride: number): hc.Tensor[] {
    const stem = (x: hc.Tensor) => this.bn1.forwardAfter(this.conv1, x);
    const pooled = (x: hc.Tensor) => x.maxPool2d(3, { stride: 2, padding: 1 });
    const maps = firstStride === 2 ? [this.segment(stem, images)] : [];
    let x = maps[0] ? pooled(maps[0]) : this.segment((given) => pooled(stem(given)), images);
    for (const [index, blocks] of this.stages().entries()) {
      x = this.chain(blocks, x);
      if (4 << index >= firstStride) maps.push(x);
    }
    return maps;
  }
}

/** A ResNet classifier, with the state keys of torchvision and timm. */
export class ResNet extends ResNetStages {
  fc: hc.nn.Linear;

  constructor(design: ResNetDepth | ResNetDesign, classes = 1000) {
    super(design);
    this.fc = new Linear(this.widths[4] as number, checkCount('the count of classes', classes));
  }

  /** `[batch, 3, height, width]` to `[batch, classes]` logits. */
  forward(images: hc.Tensor): hc.Tensor {
    return this.fc.forward((this.maps(images, 32)[0] as hc.Tensor).mean({ dim: [2, 3] }));
  }
}

export interface BackboneOptions {
  /** That of the finest map to give. Default 8. */
  firstStride?: 2 | 4 | 8 | 16 | 32;
  /** Keeps the batch norms as they are, as suits small batches. Default true. */
  frozenNorms?: boolean;
}

/** A ResNet that gives feature maps. `loadBackbone` gives it published weights. */
export class ResNetBackbone extends ResNetStages {
  /** Of each map that `forward` gives. */
  readonly channels: readonly number[];
  readonly #firstStride: number;

  constructor(design: ResNetDepth | ResNetDesign, { firstStride = 8, frozenNorms = true }: BackboneOptions = {}) {
    super(design);
    this.#firstStride = firstStride;
    this.channels = this.widths.filter((_, index) => 2 << index >= firstStride);
    // A frozen norm rescales nothing, so the weights must keep the activations in range until real ones are loaded.
    for (const [, module] of this.namedModules()) if (module instanceof Conv2d) init.kaimingNormal(module.weight);
    const blocks = this.stages().flat();
    for (const block of blocks) {
      const last = block.bn3 ?? block.bn2;
      if (last instanceof BatchNorm2d && last.weight) init.constant(last.weight, 1 / Math.sqrt(blocks.length));
    }
    if (frozenNorms) hc.nn.freezeBatchNorm(this);
  }

  /** The maps at each stride from the first to 32. */
  forward(images: hc.Tensor): hc.Tensor[] {
    return this.maps(images, this.#firstStride);
  }

  /** Fixes the stem and the first stage. Published ones suit most images, and they take a quarter of the time. */
  freezeEarlyLayers(): this {
    for (const part of [this.conv1, this.bn1, ...this.layer1]) hc.nn.freezeBatchNorm(part.freeze());
    return this;
  }
}
