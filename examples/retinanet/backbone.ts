import * as hc from 'halfcore';
import { resizedLike, Segmented } from '../common/network.js';
import { Block } from '../resnet/model.js';

const { BatchNorm2d, Conv2d, init } = hc.nn;

// Field names are torchvision's, so that its weights load unchanged.

export interface ResNetDesign {
  /** For each of the four stages. */
  blocks: readonly [number, number, number, number];
  /** Of the stem and the first stage. It doubles at each later one. */
  width: number;
  /** 4 for bottleneck blocks, 1 for plain ones. */
  expansion: number;
}

/** A ResNet without its classifier, and with its batch norms frozen. */
export class FrozenResNet extends Segmented {
  conv1: hc.nn.Conv2d;
  bn1: hc.nn.BatchNorm2d;
  layer1: Block[];
  layer2: Block[];
  layer3: Block[];
  layer4: Block[];
  /** Of the three maps that `forward` gives. */
  readonly channels: number[];

  constructor({ blocks, width, expansion }: ResNetDesign) {
    super();
    const outputsOf = (stage: number) => (stage < 0 ? width : (width << stage) * expansion);
    const stage = (index: 0 | 1 | 2 | 3) =>
      Array.from({ length: blocks[index] }, (_, position) => {
        const inputs = outputsOf(position === 0 ? index - 1 : index);
        return new Block(inputs, width << index, outputsOf(index), position === 0 && index > 0 ? 2 : 1);
      });
    this.conv1 = new Conv2d(3, width, 7, { stride: 2, padding: 3, bias: false });
    this.bn1 = new BatchNorm2d(width, { activation: 'relu' });
    this.layer1 = stage(0);
    this.layer2 = stage(1);
    this.layer3 = stage(2);
    this.layer4 = stage(3);
    this.channels = [1, 2, 3].map(outputsOf);
    this.#initialise();
    hc.nn.freezeBatchNorm(this);
  }

  /** The maps at strides 8, 16 and 32. */
  forward(images: hc.Tensor): hc.Tensor[] {
    const stem = (x: hc.Tensor) => this.bn1.forwardAfter(this.conv1, x).maxPool2d(3, { stride: 2, padding: 1 });
    const c3 = this.chain([...this.layer1, ...this.layer2], this.segment(stem, images));
    const c4 = this.chain(this.layer3, c3);
    return [c3, c4, this.chain(this.layer4, c4)];
  }

  /** A frozen norm rescales nothing, so the weights must keep the activations in range until real ones are loaded. */
  #initialise(): void {
    for (const [, module] of this.namedModules()) if (module instanceof Conv2d) init.kaimingNormal(module.weight);
    const blocks = [this.layer1, this.layer2, this.layer3, this.layer4].flat();
    for (const block of blocks) {
      const last = block.bn3 ?? block.bn2;
      if (last instanceof BatchNorm2d && last.weight) init.constant(last.weight, 1 / Math.sqrt(blocks.length));
    }
  }
}

function pyramidConv(inputs: number, outputs: number, kernel: number, stride = 1): hc.nn.Conv2d {
  const conv = new Conv2d(inputs, outputs, kernel, { stride, padding: (kernel - 1) / 2 });
  init.kaimingUniform(conv.weight, { nonlinearity: 'linear' });
  init.zeros(conv.bias as hc.Tensor);
  return conv;
}

/** A feature pyramid: P3 to P5 by a top-down path, and P6 and P7 by striding on from P5. */
export class Pyramid extends hc.nn.Module {
  inner_blocks: hc.nn.Sequential[];
  layer_blocks: hc.nn.Sequential[];
  extra_blocks?: { p6: hc.nn.Conv2d; p7: hc.nn.Conv2d };

  constructor(channels: readonly number[], width: number, levels: 3 | 5) {
    super();
    this.inner_blocks = channels.map((inputs) => new hc.nn.Sequential(pyramidConv(inputs, width, 1)));
    this.layer_blocks = channels.map(() => new hc.nn.Sequential(pyramidConv(width, width, 3)));
    if (levels === 5) this.extra_blocks = { p6: pyramidConv(width, width, 3, 2), p7: pyramidConv(width, width, 3, 2) };
  }

  forward(maps: readonly hc.Tensor[]): hc.Tensor[] {
    const merged = this.inner_blocks.map((conv, level) => conv.forward(maps[level] as hc.Tensor));
    for (let level = merged.length - 2; level >= 0; level--) {
      const [lateral, coarser] = merged.slice(level) as [hc.Tensor, hc.Tensor];
      merged[level] = lateral.add(resizedLike(coarser, lateral));
    }
    const pyramid = this.layer_blocks.map((conv, level) => conv.forward(merged[level] as hc.Tensor));
    if (this.extra_blocks === undefined) return pyramid;
    const p6 = this.extra_blocks.p6.forward(pyramid.at(-1) as hc.Tensor);
    return [...pyramid, p6, this.extra_blocks.p7.forward(p6.relu())];
  }
}
