import * as hc from 'halfcore';
import {
  bestPairs,
  type Candidates,
  gatherRows,
  paddedObjects,
  type Suppression,
  suppress,
  type Truth,
  toCentred,
  toCorners,
  truthOf,
} from './boxes.js';
import type { Sample } from './dataset.js';
import type { Detection } from './metrics.js';
import { type Network, Segmented } from './network.js';

export type Shape = readonly [width: number, height: number];

/** Each size at each ratio of height to width. */
export const anchorShapes = (sizes: readonly number[], ratios: readonly number[]): Shape[] =>
  ratios.flatMap((ratio) => sizes.map((size): Shape => [size / Math.sqrt(ratio), size * Math.sqrt(ratio)]));

/** `[rows × columns × shapes, 4]`: each shape at each cell. `offset` is where in its cell, from 0 to 1. */
export function anchorGrid(image: Shape, [columns, rows]: Shape, shapes: readonly Shape[], offset: number): hc.Tensor {
  const along = (cells: number, side: number) =>
    hc
      .arange(0, cells)
      .add(offset)
      .mul(Math.floor(side / cells));
  const [y, x] = hc.meshgrid(along(rows, image[1]), along(columns, image[0]));
  const corners = hc.tensor(shapes.map(([width, height]) => [-width / 2, -height / 2, width / 2, height / 2]));
  return hc.stack([x, y, x, y], 2).unsqueeze(2).add(corners).reshape([-1, 4]);
}

export const shapeOf = (map: hc.Tensor): Shape => [map.size(3), map.size(2)];

/** One level of a pyramid. */
export interface Level {
  grid: Shape;
  /** `[batch, anchors, classes]` */
  logits: hc.Tensor;
  /** `[batch, anchors, 4]`: the centre's shift in anchor sizes, and the logarithm of the change in size. */
  deltas: hc.Tensor;
}

export interface AnchorOutput {
  image: Shape;
  levels: Level[];
}

export interface AnchorRules {
  /** For each level. */
  shapes: readonly (readonly Shape[])[];
  offset: number;
  /** An anchor is background below the first IoU, an object from the second, and ignored between them. */
  matchIous: readonly [number, number];
  focal: { alpha: number; gamma: number };
  smoothL1: { beta: number; weight: number };
  candidatesPerLevel: number;
  suppression: Suppression;
}

/** The bias at which a class starts with probability 0.01, so that the background does not swamp the first steps. */
export const RARE_CLASS_BIAS = -Math.log(99);

const LARGEST_GROWTH = Math.log(1000 / 16);

function encode(boxes: hc.Tensor, anchors: hc.Tensor): hc.Tensor {
  const [box, anchor] = [toCentred(boxes), toCentred(anchors)];
  return hc.cat([box.centres.sub(anchor.centres).div(anchor.sizes), box.sizes.div(anchor.sizes).log()], -1);
}

function decode(deltas: hc.Tensor, anchors: hc.Tensor): hc.Tensor {
  const [shift, growth] = deltas.to('float32').split([2, 2], -1);
  const { centres, sizes } = toCentred(anchors);
  return toCorners({
    centres: shift.mul(sizes).add(centres),
    sizes: growth.clamp({ max: LARGEST_GROWTH }).exp().mul(sizes),
  });
}

/** The losses and the decoding of a detector that classifies anchors and refines them. */
export abstract class AnchorDetector extends Segmented implements Network<Detection[], AnchorOutput, Truth> {
  constructor(readonly rules: AnchorRules) {
    super();
  }

  abstract forward(images: hc.Tensor): AnchorOutput;

  abstract trunk(): hc.nn.Module[];

  targets(samples: readonly Pick<Sample, 'objects'>[]): Truth {
    return truthOf(paddedObjects(samples));
  }

  /** Focal and smooth-L1 losses, each divided by its image's count of matched anchors. */
  losses(output: AnchorOutput, truth: Truth) {
    const { matchIous, smoothL1 } = this.rules;
    const anchors = hc.cat(this.#anchors(output), 0);
    const deltas = hc.cat(
      output.levels.map((level) => level.deltas),
      1,
    );

    const ious = hc.boxIou(truth.boxes, anchors);
    const [bestIou, match] = [ious.max({ dim: 1 }), ious.argmax({ dim: 1 })];
    // An object that fits no anchor well still gets those that fit it best.
    const isBestFit = ious
      .eq(ious.max({ dim: 2, keepdim: true }))
      .logicalAnd(ious)
      .any({ dim: 1 });
    const isObject = bestIou.ge(matchIous[1]).logicalOr(isBestFit);
    const share = hc.div(1, isObject.sum({ dim: 1, keepdim: true }).clamp({ min: 1 }).mul(deltas.size(0)));
    const total = (losses: hc.Tensor, counts: hc.Tensor<'bool'>) => losses.mul(hc.where(counts, share, 0)).sum();

    const classLosses = this.#focalLosses(output.levels, hc.where(isObject, truth.labels.gather(1, match), -1));
    const wanted = hc.where(isObject.unsqueeze(2), encode(gatherRows(truth.boxes, match), anchors), 0);
    const boxLosses = hc.smoothL1Loss(deltas, wanted, { beta: smoothL1.beta, reduction: 'none' });
    return {
      classification: total(classLosses, isObject.logicalOr(bestIou.lt(matchIous[0]))),
      regression: total(boxLosses.sum({ dim: 2 }), isObject).mul(smoothL1.weight),
    };
  }

  loss(output: AnchorOutput, truth: Truth): hc.Tensor {
    const { classification, regression } = this.losses(output, truth);
    return classification.add(regression);
  }

  predict(output: AnchorOutput): Detection[][] {
    const anchors = this.#anchors(output);
    const levels = output.levels.map(({ logits, deltas }, index): Candidates => {
      const { values, rows, labels } = bestPairs(logits, this.rules.candidatesPerLevel);
      const own = (anchors[index] as hc.Tensor).expand([logits.size(0), -1, 4]);
      return { boxes: decode(gatherRows(deltas, rows), gatherRows(own, rows)), scores: values.sigmoid(), labels };
    });
    const candidates = {
      boxes: hc.cat(
        levels.map(({ boxes }) => boxes),
        1,
      ),
      scores: hc.cat(
        levels.map(({ scores }) => scores),
        1,
      ),
      labels: hc.cat(
        levels.map(({ labels }) => labels),
        1,
      ),
    };
    return suppress(candidates, output.image, this.rules.suppression);
  }

  /** `[batch, anchors]`, as `labels` is. The logits are a step's largest tensors, so they are not copied into one. */
  #focalLosses(levels: readonly Level[], labels: hc.Tensor<'int32'>): hc.Tensor {
    const labelsByLevel = labels.unsqueeze(2).split(
      levels.map(({ logits }) => logits.size(1)),
      1,
    );
    const losses = levels.map(({ logits }, index) => {
      // Unlike `oneHot`, a comparison fuses into the loss, and is then never stored.
      const isClass = hc.arange(0, logits.size(2), { dtype: 'int32' }).eq(labelsByLevel[index] as hc.Tensor<'int32'>);
      return hc.sigmoidFocalLoss(logits, isClass, { ...this.rules.focal, reduction: 'none' }).sum({ dim: 2 });
    });
    return hc.cat(losses, 1);
  }

  #anchors({ image, levels }: AnchorOutput): hc.Tensor[] {
    return levels.map(({ grid }, index) => anchorGrid(image, grid, this.rules.shapes[index] ?? [], this.rules.offset));
  }
}
