import * as hc from 'halfcore';
import type { Detection, Sample, Size } from '../data/dataset.js';
import { anchorGrid, decodeBoxes, encodeBoxes, matchAnchors } from './anchors.js';
import {
  bestPairs,
  type Candidates,
  gatherRows,
  paddedObjects,
  type Suppression,
  suppress,
  type Truth,
  truthOf,
} from './boxes.js';
import { type Network, Segmented } from './network.js';

/** One level of a pyramid. */
export interface Level {
  grid: Size;
  /** `[batch, anchors, classes]` */
  logits: hc.Tensor;
  /** `[batch, anchors, 4]`: the centre's shift in anchor sizes, and the logarithm of the change in size. */
  deltas: hc.Tensor;
}

export interface AnchorOutput {
  image: Size;
  levels: Level[];
}

export interface AnchorRules {
  /** For each level. */
  shapes: readonly (readonly Size[])[];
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

    const { objects: match, isObject, isBackground } = matchAnchors(truth.boxes, anchors, matchIous);
    const share = hc.div(1, isObject.sum({ dim: 1, keepdim: true }).clamp({ min: 1 }).mul(deltas.size(0)));
    const total = (losses: hc.Tensor, counts: hc.Tensor<'bool'>) => losses.mul(hc.where(counts, share, 0)).sum();

    const classLosses = this.#focalLosses(output.levels, hc.where(isObject, truth.labels.gather(1, match), -1));
    const wanted = hc.where(isObject.unsqueeze(2), encodeBoxes(gatherRows(truth.boxes, match), anchors), 0);
    const boxLosses = hc.smoothL1Loss(deltas, wanted, { beta: smoothL1.beta, reduction: 'none' });
    return {
      classification: total(classLosses, isObject.logicalOr(isBackground)),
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
      return { boxes: decodeBoxes(gatherRows(deltas, rows), gatherRows(own, rows)), scores: values.sigmoid(), labels };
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
      // Unlike class indices, which are checked, a comparison costs no launch of its own.
      const isClass = hc.arange(0, logits.size(2), { dtype: 'int32' }).eq(labelsByLevel[index] as hc.Tensor<'int32'>);
      return hc.sigmoidFocalLoss(logits, isClass, { ...this.rules.focal, reduction: 'none' }).sum({ dim: 2 });
    });
    return hc.cat(losses, 1);
  }

  #anchors({ image, levels }: AnchorOutput): hc.Tensor[] {
    return levels.map(({ grid }, index) => anchorGrid(image, grid, this.rules.shapes[index] ?? [], this.rules.offset));
  }
}
