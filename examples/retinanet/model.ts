// Lin et al., Focal Loss for Dense Object Detection (2017). Anchors, thresholds and field names are torchvision's.
import * as hc from 'halfcore';
import {
  AnchorDetector,
  type AnchorOutput,
  anchorShapes,
  RARE_CLASS_BIAS,
  type Shape,
  shapeOf,
} from '../common/anchors.js';
import { detection, type Example } from '../common/example.js';
import type { Detection } from '../common/metrics.js';
import { perAnchor } from '../common/network.js';
import { FrozenResNet, Pyramid, type ResNetDesign } from './backbone.js';

const { Conv2d, Sequential, init } = hc.nn;

export interface RetinaNetDesign {
  resnet: ResNetDesign;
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

export const RESNET50_FPN: RetinaNetDesign = {
  resnet: { blocks: [3, 4, 6, 3], width: 64, expansion: 4 },
  width: 256,
  levels: 5,
  headDepth: 4,
  headDeviation: 0.01,
  anchorSize: 32,
  beta: 1 / 9,
};

const SMALL: RetinaNetDesign = {
  resnet: { blocks: [1, 1, 1, 1], width: 16, expansion: 1 },
  width: 32,
  levels: 3,
  headDepth: 2,
  headDeviation: 0.06,
  anchorSize: 12,
  beta: 1 / 9,
};

const OCTAVE = [0, 1, 2].map((third) => 2 ** (third / 3));
const RATIOS = [0.5, 1, 2];
const ANCHORS = OCTAVE.length * RATIOS.length;

/** To the nearest even number of pixels, so that the corners are whole. A tie goes to the multiple of four. */
const evenSide = (side: number): number => (side % 2 === 1 ? 4 * Math.round(side / 4) : 2 * Math.round(side / 2));

function shapesAt(size: number): Shape[] {
  const sizes = OCTAVE.map((scale) => Math.floor(size * scale));
  return anchorShapes(sizes, RATIOS).map(([width, height]) => [evenSide(width), evenSide(height)]);
}

function headConv(inputs: number, outputs: number, std: number, bias = 0, activation?: 'relu'): hc.nn.Conv2d {
  const conv = new Conv2d(inputs, outputs, 3, { padding: 1, activation });
  init.normal(conv.weight, { std });
  init.constant(conv.bias as hc.Tensor, bias);
  return conv;
}

export class RetinaNet extends AnchorDetector {
  backbone: { body: FrozenResNet; fpn: Pyramid };
  head: {
    classification_head: { conv: hc.nn.Sequential; cls_logits: hc.nn.Conv2d };
    regression_head: { conv: hc.nn.Sequential; bbox_reg: hc.nn.Conv2d };
  };

  constructor(
    design: RetinaNetDesign,
    readonly classes: number,
  ) {
    const { width, levels, headDepth, headDeviation, anchorSize, beta } = design;
    super({
      shapes: Array.from({ length: levels }, (_, level) => shapesAt(anchorSize << level)),
      offset: 0,
      matchIous: [0.4, 0.5],
      focal: { alpha: 0.25, gamma: 2 },
      smoothL1: { beta, weight: 1 },
      candidatesPerLevel: 1000,
      suppression: { iouThreshold: 0.5, scoreThreshold: 0.05, maxOutput: 300 },
    });
    const body = new FrozenResNet(design.resnet);
    this.backbone = { body, fpn: new Pyramid(body.channels, width, levels) };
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

export const retinanet: Example<Detection[]> = {
  name: 'RetinaNet',
  task: detection,
  configurations: {
    small: {
      build: (classes) => new RetinaNet(SMALL, classes),
      size: 64,
      stride: 32,
      steps: 1600,
      batch: 12,
      lr: 3e-3,
    },
    resnet50: {
      build: (classes) => new RetinaNet(RESNET50_FPN, classes),
      size: 800,
      stride: 32,
      steps: 90_000,
      batch: 4,
      lr: 1e-4,
    },
  },
};
