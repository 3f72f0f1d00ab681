import * as hc from 'halfcore';
import type { NormOptions } from './efficientnet.js';
import { convNorm, resizedLike, Segmented } from './network.js';

const { Conv2d, Sequential } = hc.nn;

const FUSION_EPSILON = 1e-4;

export const depthwise = (channels: number): hc.nn.Conv2d =>
  new Conv2d(channels, channels, 3, { padding: 1, groups: channels, bias: false });

const halved = (map: hc.Tensor): hc.Tensor => map.maxPool2d(3, { stride: 2, padding: 'same' });

const projection = (inputs: number, width: number, norm: NormOptions): hc.nn.Layer =>
  inputs === width ? new hc.nn.Identity() : convNorm(inputs, width, 1, { bias: true, norm });

/** Fast normalised fusion: a mean of maps by learned weights, and a separable convolution. */
export class BiFpnFusion extends hc.nn.Module {
  projections: hc.nn.Layer[];
  weights: hc.Tensor;
  conv: hc.nn.Sequential;

  /** `channels` are those of each input. */
  constructor(channels: readonly number[], width: number, norm: NormOptions) {
    super();
    this.projections = channels.map((inputs) => projection(inputs, width, norm));
    this.weights = hc.nn.parameter(hc.ones([channels.length]));
    this.conv = new Sequential(depthwise(width), convNorm(width, width, 1, { bias: true, norm }));
  }

  forward(...maps: hc.Tensor[]): hc.Tensor {
    const positive = this.weights.relu();
    const shares = positive.div(positive.sum().add(FUSION_EPSILON)).split(1);
    // A share has no dims, so it does not widen a half map.
    const terms = this.projections.map((project, index) =>
      project.forward(maps[index] as hc.Tensor).mul((shares[index] as hc.Tensor).squeeze(0)),
    );
    return this.conv.forward(terms.reduce((sum, term) => sum.add(term)).silu());
  }
}

/** One pass down the pyramid and one back up, which also sees the layer's inputs. */
export class BiFpnLayer extends hc.nn.Module {
  /** By level, for all but the coarsest. */
  down: BiFpnFusion[];
  /** By level, for all but the finest. */
  up: BiFpnFusion[];

  constructor(channels: readonly number[], width: number, norm: NormOptions) {
    super();
    const top = channels.length - 1;
    this.down = channels
      .slice(0, top)
      .map((own, level) => new BiFpnFusion([own, level + 1 === top ? (channels[top] as number) : width], width, norm));
    this.up = channels
      .slice(1)
      .map((own, index) => new BiFpnFusion(index + 1 === top ? [own, width] : [own, width, width], width, norm));
  }

  forward(inputs: readonly hc.Tensor[]): hc.Tensor[] {
    const maps = [...inputs];
    const at = (level: number) => maps[level] as hc.Tensor;
    for (const [level, fusion] of [...this.down.entries()].reverse()) {
      maps[level] = fusion.forward(at(level), resizedLike(at(level + 1), at(level)));
    }
    for (const [below, fusion] of this.up.entries()) {
      const [input, passedDown] = [inputs[below + 1] as hc.Tensor, at(below + 1)];
      maps[below + 1] = fusion.forward(input, ...(passedDown === input ? [] : [passedDown]), halved(at(below)));
    }
    return maps;
  }
}

/** The weighted bidirectional feature pyramid, from P3 to P5 or to P7. */
export class BiFpn extends Segmented {
  toP6?: hc.nn.Layer;
  layers: BiFpnLayer[];

  constructor(channels: readonly number[], design: { width: number; depth: number; levels: 3 | 5 }, norm: NormOptions) {
    super();
    const { width, depth, levels } = design;
    if (levels === 5) this.toP6 = projection(channels.at(-1) as number, width, norm);
    const channelsInto = (layer: number) =>
      Array.from({ length: levels }, (_, level) => (layer === 0 && channels[level]) || width);
    this.layers = Array.from({ length: depth }, (_, layer) => new BiFpnLayer(channelsInto(layer), width, norm));
  }

  forward(maps: readonly hc.Tensor[]): readonly hc.Tensor[] {
    const p6 = this.toP6 && halved(this.toP6.forward(maps.at(-1) as hc.Tensor));
    const pyramid = p6 ? [...maps, p6, halved(p6)] : maps;
    return this.layers.reduce((inputs, layer) => this.segment((given) => layer.forward(given), inputs), pyramid);
  }
}
