// Ronneberger et al., U-Net: Convolutional Networks for Biomedical Image Segmentation (2015), padded and with batch norm.
import * as hc from 'halfcore';
import type { Sample } from '../common/dataset.js';
import { type Configuration, type Example, segmentation } from '../common/example.js';
import { convNorm, type Network, Segmented } from '../common/network.js';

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
class Up extends hc.nn.Module {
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

/** One minus a soft IoU, averaged over the images and classes of `[batch, classes, height, width]`. */
export function jaccardLoss(logits: hc.Tensor, targets: hc.Tensor): hc.Tensor {
  // A pixel's share of the gradient is too small for 16 bits.
  const probabilities = logits.to('float32').sigmoid();
  const dim = [2, 3];
  const intersection = probabilities.mul(targets).sum({ dim });
  const union = probabilities.sum({ dim }).add(targets.sum({ dim })).sub(intersection);
  return hc.sub(1, intersection.add(1).div(union.add(1)).mean());
}

export class UNet extends Segmented implements Network<Uint8Array, hc.Tensor, hc.Tensor<'uint8'>> {
  down: hc.nn.Sequential[];
  dropout: hc.nn.Dropout;
  up: Up[];
  head: hc.nn.Conv2d;

  constructor({ widths, decoder, dropout }: UNetDesign, classes: number) {
    super();
    this.down = widths.map((width, level) => doubleConv(widths[level - 1] ?? 3, width));
    this.dropout = new Dropout({ p: dropout });
    this.up = widths
      .slice(1)
      .map((inputs, level) => new Up(inputs, widths[level] as number, decoder))
      .reverse();
    this.head = new Conv2d(widths[0], classes, 1);
    // Most pixels are background.
    hc.nn.init.constant(this.head.bias as hc.Tensor, -3);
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
      this.segment((x, across) => (this.up[level - 1] as Up).forward(x, across), below, skip);
    return this.head.forward(maps.reduce(ascend));
  }

  /** `[batch, size, size]` */
  targets(samples: readonly Sample[]): hc.Tensor<'uint8'> {
    const size = samples[0]?.size ?? 0;
    const masks = samples.map(({ mask }) => mask as Uint8Array);
    return hc.tensor(masks, { shape: [samples.length, size, size] });
  }

  loss(logits: hc.Tensor, masks: hc.Tensor<'uint8'>): hc.Tensor {
    const values = hc.arange(1, logits.size(1) + 1, { dtype: 'int32' });
    const targets = masks.unsqueeze(3).eq(values).to('float32').permute([0, 3, 1, 2]);
    return hc.binaryCrossEntropyWithLogits(logits, targets).add(jaccardLoss(logits, targets).mul(0.1));
  }

  /** Each pixel's likeliest class, or the background if none is more likely than not. */
  predict(logits: hc.Tensor): Uint8Array[] {
    const values = hc.where(logits.max({ dim: 1 }).gt(0), logits.argmax({ dim: 1 }).add(1), 0).to('uint8');
    return values.split(1, 0).map((mask) => mask.data());
  }

  trunk(): hc.nn.Module[] {
    return [...this.down, ...this.up];
  }
}

const small = (decoder: UNetDesign['decoder']): Configuration<Uint8Array> => ({
  build: (classes) => new UNet({ widths: [16, 16, 32], decoder, dropout: 0.1 }, classes),
  size: 48,
  stride: 4,
  steps: 600,
  batch: 6,
  lr: 1e-2,
});

const published = (decoder: UNetDesign['decoder']): Configuration<Uint8Array> => ({
  build: (classes) => new UNet({ widths: [64, 128, 256, 512, 1024], decoder, dropout: 0.5 }, classes),
  size: 512,
  stride: 16,
  steps: 20_000,
  batch: 4,
  lr: 1e-3,
});

export const unet: Example<Uint8Array> = {
  name: 'U-Net',
  task: segmentation,
  configurations: {
    small: small('transposed'),
    'small-upsampling': small('upsampling'),
    full: published('transposed'),
    'full-upsampling': published('upsampling'),
  },
};
