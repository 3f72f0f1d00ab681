// Tan, Pang and Le, EfficientDet: Scalable and Efficient Object Detection (2020).
import * as hc from 'halfcore';
import { checkCount } from '../errors.js';
import { AnchorDetector, type AnchorOutput, RARE_CLASS_BIAS } from './anchor-detector.js';
import { anchorShapes, shapeOf } from './anchors.js';
import { BiFpn, depthwise } from './bifpn.js';
import { EfficientNet, type EfficientNetDesign, type NormOptions } from './efficientnet.js';
import { designOf, perAnchor } from './network.js';

const { BatchNorm2d, Conv2d, Sequential } = hc.nn;

export interface EfficientDetDesign {
  size: number;
  backbone: EfficientNetDesign;
  /** Of the pyramid and the heads. */
  width: number;
  pyramidDepth: number;
  headDepth: number;
  levels: 3 | 5;
  /** The smallest anchor's side, in cells. */
  anchorScale: number;
  norm: NormOptions;
}

/** EfficientNet-B0 to B6. */
const BACKBONES = [
  { width: 1, depth: 1 },
  { width: 1, depth: 1.1 },
  { width: 1.1, depth: 1.2 },
  { width: 1.2, depth: 1.4 },
  { width: 1.4, depth: 1.8 },
  { width: 1.6, depth: 2.2 },
  { width: 1.8, depth: 2.6 },
];
/** About 64 × 1.35^φ, as the paper rounds it. */
const PYRAMID_WIDTHS = [64, 88, 112, 160, 224, 288, 384];

/** D0 to D7, for φ from 0 to 7. D7 is D6 at a higher resolution, with larger anchors. */
function compoundScaling(phi: number): EfficientDetDesign {
  const network = Math.min(phi, 6);
  return {
    size: [512, 640, 768, 896, 1024, 1280, 1280, 1536][phi] as number,
    backbone: BACKBONES[network] as EfficientNetDesign,
    width: PYRAMID_WIDTHS[network] as number,
    pyramidDepth: network + (network <= 4 ? 3 : 2),
    headDepth: 3 + Math.floor(network / 3),
    levels: 5,
    anchorScale: phi === 7 ? 5 : 4,
    norm: { eps: 1e-3, momentum: 0.01 },
  };
}

export type EfficientDetName = `d${0 | 1 | 2 | 3 | 4 | 5 | 6 | 7}`;

const SCALES = [1, 2 ** (1 / 3), 2 ** (2 / 3)];
const RATIOS = [1, 0.5, 2];

/** Its convolutions serve every level, and each level has its own batch norms. */
export class EfficientDetHead extends hc.nn.Module {
  convs: hc.nn.Sequential[];
  norms: hc.nn.BatchNorm2d[][];
  output: hc.nn.Sequential;

  constructor(
    { width, headDepth, levels, norm }: EfficientDetDesign,
    readonly values: number,
    bias: number,
  ) {
    super();
    const separable = (pointwise: hc.nn.Conv2d) => new Sequential(depthwise(width), pointwise);
    this.convs = Array.from({ length: headDepth }, () => separable(new Conv2d(width, width, 1)));
    this.norms = Array.from({ length: levels }, () =>
      this.convs.map(() => new BatchNorm2d(width, { ...norm, activation: 'silu' })),
    );
    const last = new Conv2d(width, SCALES.length * RATIOS.length * values, 1);
    hc.nn.init.constant(last.bias as hc.Tensor, bias);
    this.output = separable(last);
  }

  forward(map: hc.Tensor, level: number): hc.Tensor {
    const norms = this.norms[level] ?? [];
    const hidden = norms.reduce((x, norm, depth) => norm.forward((this.convs[depth] as hc.nn.Layer).forward(x)), map);
    return perAnchor(this.output.forward(hidden), this.values);
  }
}

/** An EfficientNet, a weighted bidirectional pyramid, and heads that all levels share. */
export class EfficientDet extends AnchorDetector {
  static readonly designs = Object.fromEntries(
    Array.from({ length: 8 }, (_, phi) => [`d${phi}`, compoundScaling(phi)]),
  ) as Record<EfficientDetName, EfficientDetDesign>;
  backbone: EfficientNet;
  pyramid: BiFpn;
  classHead: EfficientDetHead;
  boxHead: EfficientDetHead;

  constructor(given: EfficientDetName | EfficientDetDesign, classes: number) {
    const design = designOf(given, EfficientDet.designs);
    checkCount('the count of classes', classes);
    const { width, pyramidDepth, levels, anchorScale, norm } = design;
    const sizesAt = (level: number) => SCALES.map((scale) => scale * anchorScale * (8 << level));
    super({
      shapes: Array.from({ length: levels }, (_, level) => anchorShapes(sizesAt(level), RATIOS)),
      offset: 0.5,
      matchIous: [0.5, 0.5],
      focal: { alpha: 0.25, gamma: 1.5 },
      // Fifty times the Huber loss at 0.1, averaged over the four coordinates.
      smoothL1: { beta: 0.1, weight: 1.25 },
      candidatesPerLevel: 1000,
      suppression: { iouThreshold: 0.5, scoreThreshold: 0.05, maxOutput: 100 },
    });
    this.backbone = new EfficientNet(design.backbone, norm);
    this.pyramid = new BiFpn(this.backbone.channels, { width, depth: pyramidDepth, levels }, norm);
    this.classHead = new EfficientDetHead(design, classes, RARE_CLASS_BIAS);
    this.boxHead = new EfficientDetHead(design, 4, 0);
  }

  forward(images: hc.Tensor): AnchorOutput {
    const levels = this.pyramid.forward(this.backbone.forward(images)).map((map, level) => ({
      grid: shapeOf(map),
      logits: this.segment((x) => this.classHead.forward(x, level), map),
      deltas: this.segment((x) => this.boxHead.forward(x, level), map),
    }));
    return { image: shapeOf(images), levels };
  }

  trunk(): hc.nn.Module[] {
    return [this.backbone, this.pyramid];
  }
}
