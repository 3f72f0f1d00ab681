// Tan and Le, EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks (2019).
import * as hc from 'halfcore';
import { convNorm, Segmented } from './network.js';

const { Conv2d, Sequential } = hc.nn;

export type NormOptions = Pick<hc.nn.BatchNormLayerOptions, 'eps' | 'momentum'>;

export interface EfficientNetDesign {
  /** What B0's channel counts are multiplied by. */
  width: number;
  /** What B0's block counts are multiplied by. */
  depth: number;
}

const B0_STAGES = [
  { expansion: 1, kernel: 3, stride: 1, channels: 16, blocks: 1 },
  { expansion: 6, kernel: 3, stride: 2, channels: 24, blocks: 2 },
  { expansion: 6, kernel: 5, stride: 2, channels: 40, blocks: 2 },
  { expansion: 6, kernel: 3, stride: 2, channels: 80, blocks: 3 },
  { expansion: 6, kernel: 5, stride: 1, channels: 112, blocks: 3 },
  { expansion: 6, kernel: 5, stride: 2, channels: 192, blocks: 4 },
  { expansion: 6, kernel: 3, stride: 1, channels: 320, blocks: 1 },
];
/** The stages that end at strides 8, 16 and 32. */
const TAPPED_STAGES = [2, 4, 6];
/** The chance that an image skips a block rises with depth towards this. */
const LAST_SKIP_CHANCE = 0.2;

/** The nearest multiple of 8 that loses less than a tenth. */
function roundChannels(channels: number): number {
  const nearest = Math.max(8, 8 * Math.round(channels / 8));
  return nearest < 0.9 * channels ? nearest + 8 : nearest;
}

/** Weighs each channel by what the whole image holds. */
class SqueezeExcite extends hc.nn.Module {
  squeeze: hc.nn.Conv2d;
  excite: hc.nn.Conv2d;

  constructor(channels: number, squeezed: number) {
    super();
    this.squeeze = new Conv2d(channels, squeezed, 1, { activation: 'silu' });
    this.excite = new Conv2d(squeezed, channels, 1);
  }

  forward(x: hc.Tensor): hc.Tensor {
    return x.mul(this.excite.forward(this.squeeze.forward(x.adaptiveAvgPool2d(1))).sigmoid());
  }
}

export interface MBConvDesign {
  inputs: number;
  outputs: number;
  expansion: number;
  kernel: number;
  stride: number;
  skipChance: number;
}

/** The mobile inverted bottleneck: widen, filter each channel alone, excite, and narrow. */
export class MBConv extends hc.nn.Module {
  branch: hc.nn.Sequential;
  /** Of a block that keeps its input's shape. */
  skip?: hc.nn.Dropout;

  constructor({ inputs, outputs, expansion, kernel, stride, skipChance }: MBConvDesign, norm: NormOptions) {
    super();
    const wide = inputs * expansion;
    const activated = { ...norm, activation: 'silu' } as const;
    this.branch = new Sequential(
      ...(expansion === 1 ? [] : [convNorm(inputs, wide, 1, { norm: activated })]),
      convNorm(wide, wide, kernel, { stride, groups: wide, norm: activated }),
      new SqueezeExcite(wide, Math.max(1, Math.floor(inputs / 4))),
      convNorm(wide, outputs, 1, { norm }),
    );
    if (stride === 1 && inputs === outputs) this.skip = new hc.nn.Dropout({ p: skipChance });
  }

  forward(x: hc.Tensor): hc.Tensor {
    const change = this.branch.forward(x);
    if (this.skip === undefined) return change;
    if (!this.training) return x.add(change);
    return x.add(change.mul(this.skip.forward(hc.ones([x.size(0), 1, 1, 1], { dtype: change.dtype }))));
  }
}

/** An EfficientNet without its classifier. */
export class EfficientNet extends Segmented {
  stem: hc.nn.Sequential;
  stages: MBConv[][];
  /** Of the three maps that `forward` gives. */
  readonly channels: number[];

  constructor({ width, depth }: EfficientNetDesign, norm: NormOptions) {
    super();
    const stemChannels = roundChannels(32 * width);
    const channels = B0_STAGES.map((stage) => roundChannels(stage.channels * width));
    const counts = B0_STAGES.map(({ blocks }) => Math.ceil(blocks * depth));
    const total = counts.reduce((sum, count) => sum + count);
    let built = 0;
    this.stem = convNorm(3, stemChannels, 3, { stride: 2, norm: { ...norm, activation: 'silu' } });
    this.stages = B0_STAGES.map((stage, index) =>
      Array.from({ length: counts[index] as number }, (_, position) => {
        const outputs = channels[index] as number;
        const entry = position === 0 ? { inputs: channels[index - 1] ?? stemChannels } : { inputs: outputs, stride: 1 };
        return new MBConv({ ...stage, ...entry, outputs, skipChance: (LAST_SKIP_CHANCE * built++) / total }, norm);
      }),
    );
    this.channels = channels.filter((_, index) => TAPPED_STAGES.includes(index));
  }

  /** The maps at strides 8, 16 and 32. */
  forward(images: hc.Tensor): hc.Tensor[] {
    let x = this.chain([this.stem], images);
    return this.stages.flatMap((blocks, index) => {
      x = this.chain(blocks, x);
      return TAPPED_STAGES.includes(index) ? [x] : [];
    });
  }
}
