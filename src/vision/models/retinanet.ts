// Lin et al., Focal Loss for Dense Object Detection (2017). Anchors, thresholds and field names are torchvision's.
import * as hc from 'halfcore';
import type { Size } from '../data/dataset.js';
import { checkCount } from '../errors.js';
import { AnchorDetector, type AnchorOutput, RARE_CLASS_BIAS } from './anchor-detector.js';
import { anchorShapes, shapeOf } from './anchors.js';
import { designOf, perAnchor } from './network.js';
import { FeaturePyramid } from './pyramid.js';
import { ResNetBackbone, type ResNetDepth, type ResNetDesign } from './resnet.js';

const { Conv2d, Sequential, init } = hc.nn;

export interface RetinaNetDesign {
  resnet: ResNetDepth | ResNetDesign;
  /** Of the pyramid and the heads. */
  width: number;
  levels: 3 | 5;
  headDepth: number;
  /** The deviation of the heads' first weights. */
  headDeviation: number;
  /** The smallest anchor's side. It doubles at each level. */
  anchorSize: number;
  /** Of the smooth-L1 loss. */
  beta: number;
}

const RESNET50: RetinaNetDesign = {
  resnet: 50,
  width: 256,
  levels: 5,
  headDepth: 4,
  headDeviation: 0.01,
  anchorSize: 32,
  beta: 1 / 9,
};
const RESNET18: RetinaNetDesign = {
  ...RESNET50,
  resnet: 18,
  width: 128,
  headDepth: 2,
  headDeviation: 0.03,
  anchorSize: 16,
};

const OCTAVE = [0, 1, 2].map((third) => 2 ** (third / 3));
const RATIOS = [0.5, 1, 2];
const ANCHORS = OCTAVE.length * RATIOS.length;

/** To the nearest even number of pixels, so that the corners are whole. A tie goes to the multiple of four. */
const evenSide = (side: number): number => (side % 2 === 1 ? 4 * Math.round(side / 4) : 2 * Math.round(side / 2));

function shapesAt(size: number): Size[] {
  const sizes = OCTAVE.map((scale) => Math.floor(size * scale));
  return anchorShapes(sizes, RATIOS).map(([width, height]) => [evenSide(width), evenSide(height)]);
}

function headConv(inputs: number, outputs: number, std: number, bias = 0, activation?: 'relu'): hc.nn.Conv2d {
  const conv = new Conv2d(inputs, outputs, 3, { padding: 1, activation });
  init.normal(conv.weight, { std });
  init.constant(conv.bias as hc.Tensor, bias);
  return conv;
}

/** 'resnet50' is torchvision's `retinanet_resnet50_fpn`. 'resnet18' is lighter, for images of half the size. */
export class RetinaNet extends AnchorDetector {
  static readonly designs = { resnet18: RESNET18, resnet50: RESNET50 };
  backbone: { body: ResNetBackbone; fpn: FeaturePyramid };
  head: {
    classification_head: { conv: hc.nn.Sequential; cls_logits: hc.nn.Conv2d };
    regression_head: { conv: hc.nn.Sequential; bbox_reg: hc.nn.Conv2d };
  };

  constructor(
    design: 'resnet18' | 'resnet50' | RetinaNetDesign,
    readonly classes: number,
  ) {
    const { resnet, width, levels, headDepth, headDeviation, anchorSize, beta } = designOf(design, RetinaNet.designs);
    checkCount('the count of classes', classes);
    super({
      shapes: Array.from({ length: levels }, (_, level) => shapesAt(anchorSize << level)),
      offset: 0,
      matchIous: [0.4, 0.5],
      focal: { alpha: 0.25, gamma: 2 },
      smoothL1: { beta, weight: 1 },
      candidatesPerLevel: 1000,
      suppression: { iouThreshold: 0.5, scoreThreshold: 0.05, maxOutput: 300 },
    });
    const body = new ResNetBackbone(resnet);
    this.backbone = { body, fpn: new FeaturePyramid(body.channels, width, { extend: levels === 5 }) };
    const hidden = () => new Sequential(headConv(width, width, headDeviation, 0, 'relu'));
    const tower = () => new Sequential(...Array.from({ length: headDepth }, hidden));
    this.head = {
      classification_head: { conv: tower(), cls_logits: headConv(width, ANCHORS * classes, 0.01, RARE_CLASS_BIAS) },
      regression_head: { conv: tower(), bbox_reg: headConv(width, ANCHORS * 4, 0.01) },
    };
  }

  forward(images: hc.Tensor): AnchorOutput {
    const { body, fpn } = this.backbone;
    const { classification_head: classify, regression_head: regress } = this.head;
    const levels = this.segment((maps) => fpn.forward(maps), body.forward(images)).map((map) => ({
      grid: shapeOf(map),
      logits: perAnchor(classify.cls_logits.forward(this.chain([classify.conv], map)), this.classes),
      deltas: perAnchor(regress.bbox_reg.forward(this.chain([regress.conv], map)), 4),
    }));
    return { image: shapeOf(images), levels };
  }

  trunk(): hc.nn.Module[] {
    return Object.values(this.backbone);
  }
}
