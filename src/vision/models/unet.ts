// Ronneberger et al., U-Net: Convolutional Networks for Biomedical Image Segmentation (2015), padded and with batch norm.
import * as hc from 'halfcore';
import { convNorm, designOf, resizedLike } from './network.js';
import { ResNetBackbone, type ResNetDepth, type ResNetDesign } from './resnet.js';
import { maskHead, Segmenter } from './segmenter.js';

const { Conv2d, ConvTranspose2d, Dropout, Sequential, Upsample } = hc.nn;

export interface UNetDesign {
  /** From the first level down to the bottom. */
  widths: readonly [number, ...number[]];
  decoder: 'transposed' | 'upsampling';
  /** At the bottom. */
  dropout: number;
}

function doubleConv(inputs: number, outputs: number): hc.nn.Sequential {
  const options = { norm: { activation: 'relu' } } as const;
  return new Sequential(convNorm(inputs, outputs, 3, options), convNorm(outputs, outputs, 3, options));
}

/** Doubles the resolution, and merges the result with the encoder's map of that size. */
export class UNetUp extends hc.nn.Module {
  grow: hc.nn.Layer;
  merge: hc.nn.Sequential;

  constructor(inputs: number, outputs: number, decoder: UNetDesign['decoder']) {
    super();
    this.grow =
      decoder === 'transposed'
        ? new ConvTranspose2d(inputs, outputs, 2, { stride: 2 })
        : new Sequential(new Conv2d(inputs, outputs, 1), new Upsample({ scale: 2, mode: 'bilinear' }));
    this.merge = doubleConv(2 * outputs, outputs);
  }

  forward(x: hc.Tensor, skip: hc.Tensor): hc.Tensor {
    return this.merge.forward(hc.cat([skip, this.grow.forward(x)], 1));
  }
}

const FULL: UNetDesign = { widths: [64, 128, 256, 512, 1024], decoder: 'transposed', dropout: 0.5 };

/** 'full' has the paper's widths. The image's sides must be multiples of 2 for each level below the first. */
export class UNet extends Segmenter {
  static readonly designs = { full: FULL };
  down: hc.nn.Sequential[];
  dropout: hc.nn.Dropout;
  up: UNetUp[];
  head: hc.nn.Conv2d;

  constructor(design: 'full' | UNetDesign, classes: number) {
    super();
    const { widths, decoder, dropout } = designOf(design, UNet.designs);
    this.down = widths.map((width, level) => doubleConv(widths[level - 1] ?? 3, width));
    this.dropout = new Dropout({ p: dropout });
    this.up = widths
      .slice(1)
      .map((inputs, level) => new UNetUp(inputs, widths[level] as number, decoder))
      .reverse();
    this.head = maskHead(widths[0], classes);
  }

  /** One logit for each class at each pixel. */
  forward(images: hc.Tensor): hc.Tensor {
    const maps: hc.Tensor[] = [];
    for (const block of this.down) {
      const [isTop, isBottom] = [maps.length === 0, maps.length === this.up.length];
      const descend = (above: hc.Tensor) => {
        const map = block.forward(isTop ? above : above.maxPool2d(2));
        return isBottom ? this.dropout.forward(map) : map;
      };
      maps.unshift(this.segment(descend, maps[0] ?? images));
    }
    const ascend = (below: hc.Tensor, skip: hc.Tensor, level: number) =>
      this.segment((x, across) => (this.up[level - 1] as UNetUp).forward(x, across), below, skip);
    return this.head.forward(maps.reduce(ascend));
  }

  trunk(): hc.nn.Module[] {
    return [...this.down, ...this.up];
  }
}

const DECODER_WIDTHS = [256, 128, 64, 32, 16];

/** A U-Net whose encoder is a ResNet, and so can start from published weights. */
export class ResUNet extends Segmenter {
  encoder: ResNetBackbone;
  up: hc.nn.Sequential[];
  head: hc.nn.Conv2d;

  constructor(resnet: ResNetDepth | ResNetDesign, classes: number) {
    super();
    this.encoder = new ResNetBackbone(resnet, { firstStride: 2 });
    const [bottom = 0, ...skips] = this.encoder.channels.toReversed();
    this.up = DECODER_WIDTHS.map((width, level) =>
      doubleConv((DECODER_WIDTHS[level - 1] ?? bottom) + (skips[level] ?? 0), width),
    );
    this.head = maskHead(DECODER_WIDTHS.at(-1) as number, classes);
  }

  /** One logit for each class at each pixel. */
  forward(images: hc.Tensor): hc.Tensor {
    const [bottom, ...skips] = this.encoder.forward(images).reverse();
    const ascend = (below: hc.Tensor, block: hc.nn.Sequential, level: number) =>
      this.segment(
        (x, skip) => {
          const grown = resizedLike(x, skip ?? images);
          return block.forward(skip ? hc.cat([skip, grown], 1) : grown);
        },
        below,
        skips[level],
      );
    return this.head.forward(this.up.reduce(ascend, bottom as hc.Tensor));
  }

  trunk(): hc.nn.Module[] {
    return [this.encoder];
  }
}
