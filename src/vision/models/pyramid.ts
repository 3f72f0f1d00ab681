// Lin et al., Feature Pyramid Networks for Object Detection (2017). Field names are torchvision's.
import * as hc from 'halfcore';
import { resizedLike } from './network.js';

const { Conv2d, init } = hc.nn;

function pyramidConv(inputs: number, outputs: number, kernel: number, stride = 1): hc.nn.Conv2d {
  const conv = new Conv2d(inputs, outputs, kernel, { stride, padding: (kernel - 1) / 2 });
  init.kaimingUniform(conv.weight, { nonlinearity: 'linear' });
  init.zeros(conv.bias as hc.Tensor);
  return conv;
}

/** Maps of `channels`, finest first, to maps of `width` by a top-down path. With `extend`, two coarser ones follow. */
export class FeaturePyramid extends hc.nn.Module {
  inner_blocks: hc.nn.Sequential[];
  layer_blocks: hc.nn.Sequential[];
  extra_blocks?: { p6: hc.nn.Conv2d; p7: hc.nn.Conv2d };

  constructor(channels: readonly number[], width: number, { extend = false } = {}) {
    super();
    this.inner_blocks = channels.map((inputs) => new hc.nn.Sequential(pyramidConv(inputs, width, 1)));
    this.layer_blocks = channels.map(() => new hc.nn.Sequential(pyramidConv(width, width, 3)));
    if (extend) this.extra_blocks = { p6: pyramidConv(width, width, 3, 2), p7: pyramidConv(width, width, 3, 2) };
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
