import * as hc from 'halfcore';
import type { Detection } from '../data/dataset.js';
import { areaOf, type Box, type Sample, type Size } from '../data/dataset.js';
import {
  bestPairs,
  type Centred,
  gatherRows,
  type PaddedObjects,
  paddedObjects,
  suppress,
  type Truth,
  toCorners,
  truthOf,
} from './boxes.js';

/** A prediction that overlaps an object by more than this is not told that it is background. */
const IGNORE_IOU = 0.6;
const OBJECT_WEIGHT = 5;
const PRIOR_WEIGHT = 0.01;
const LARGEST_GROWTH = 8;
const CANDIDATES = 1000;
const SUPPRESSION = { iouThreshold: 0.45, scoreThreshold: 0.005, maxOutput: 100 };

export interface RegionDesign {
  /** In cells. */
  priors: readonly Size[];
  /** For this many images, boxes that have no object are drawn towards their priors. */
  warmupImages: number;
}

export interface RegionCells {
  grid: Size;
  /** A cell's side in pixels. */
  stride: number;
}

export interface RegionOutput extends RegionCells {
  /** `[batch, rows × columns × priors, 5 + classes]`: x, y, width, height, objectness and classes, all raw. */
  slots: hc.Tensor;
}

/** The slot that answers for an object, and what it should predict. */
interface Assignment {
  slot: number;
  /** The centre's place in its cell, and the logarithm of the size over the prior's. */
  wanted: number[];
  weight: number;
}

/** The truth, and the fields of each of its rows' `Assignment`. */
export interface RegionTargets extends Truth {
  slots: hc.Tensor<'int32'>;
  wanted: hc.Tensor;
  weights: hc.Tensor;
  /** A tensor, so that one recording of a compiled step serves before and after. */
  isWarmingUp: hc.Tensor<'bool'>;
}

const UNASSIGNED: Assignment = { slot: -1, wanted: [0, 0, 0, 0], weight: 0 };

function partsOf(slots: hc.Tensor) {
  const [position, growth, objectness, classes] = slots.split([2, 2, 1, slots.size(2) - 5], 2);
  return { position, growth, objectness: objectness.squeeze(2), classes };
}

const halfSquares = (errors: hc.Tensor): hc.Tensor => errors.square().mul(0.5);

/** The region layer: it turns the last map into boxes, and gives their loss. */
export class Region {
  constructor(readonly design: RegionDesign) {}

  targets(samples: readonly Pick<Sample, 'objects'>[], cells: RegionCells, imagesSeen: number): RegionTargets {
    const objects = paddedObjects(samples);
    const assigned = this.#assign(objects, cells);
    return {
      ...truthOf(objects),
      slots: hc.tensor(
        assigned.map((list) => list.map(({ slot }) => slot)),
        { dtype: 'int32' },
      ),
      wanted: hc.tensor(assigned.map((list) => list.map(({ wanted }) => wanted))),
      weights: hc.tensor(assigned.map((list) => list.map(({ weight }) => weight))),
      isWarmingUp: hc.tensor(imagesSeen < this.design.warmupImages),
    };
  }

  loss(output: RegionOutput, targets: RegionTargets): hc.Tensor {
    const { position, growth, objectness, classes } = partsOf(output.slots.to('float32'));
    const coordinates = hc.cat([position.sigmoid(), growth], 2);
    const { slots, wanted, weights, isWarmingUp } = targets;
    const isAssigned = slots.ge(0);
    const isFree = hc.oneHot(slots, objectness.size(1)).any({ dim: 1 }).logicalNot();

    const ious = hc.noGrad(() => hc.boxIou(targets.boxes, toCorners(this.#decode(output))));
    const isBackground = isFree.logicalAnd(ious.max({ dim: 1 }).le(IGNORE_IOU));
    const confidence = objectness.sigmoid();
    // An object's confidence should be its box's IoU with the truth.
    const ownIou = ious.gather(2, slots.unsqueeze(2), { fill: 0 }).squeeze(2);
    const labels = hc.where(isAssigned, targets.labels, -1);
    const drift = halfSquares(coordinates.sub(hc.tensor([0.5, 0.5, 0, 0])));
    const terms = [
      halfSquares(gatherRows(coordinates, slots).sub(wanted)).mul(weights.unsqueeze(2)).sum(),
      halfSquares(confidence.gather(1, slots, { fill: 0 }).sub(ownIou))
        .sum()
        .mul(OBJECT_WEIGHT),
      hc.where(isBackground, halfSquares(confidence), 0).sum(),
      hc.crossEntropy(gatherRows(classes, slots).transpose(1, 2), labels, { ignoreIndex: -1, reduction: 'sum' }),
      hc.where(isFree.logicalAnd(isWarmingUp).unsqueeze(2), drift, 0).sum().mul(PRIOR_WEIGHT),
    ];
    return hc.stack(terms).sum().div(slots.size(0));
  }

  predict(output: RegionOutput): Detection[][] {
    const { objectness, classes } = partsOf(output.slots);
    const scores = classes.softmax(2).mul(objectness.sigmoid().unsqueeze(2)).to(output.slots.dtype);
    const { values, rows, labels } = bestPairs(scores, CANDIDATES);
    const boxes = gatherRows(toCorners(this.#decode(output)), rows);
    const { grid, stride } = output;
    return suppress({ boxes, scores: values, labels }, [grid[0] * stride, grid[1] * stride], SUPPRESSION);
  }

  /** In pixels. */
  #decode({ grid: [columns, rows], stride, slots }: RegionOutput): Centred {
    const { position, growth } = partsOf(slots.to('float32'));
    const [y, x] = hc.meshgrid(hc.arange(0, rows), hc.arange(0, columns));
    const byCell = [slots.size(0), rows, columns, -1, 2];
    const centres = position
      .sigmoid()
      .reshape(byCell)
      .add(hc.stack([x, y], 2).unsqueeze(2));
    const sizes = growth.clamp({ max: LARGEST_GROWTH }).exp().reshape(byCell).mul(hc.tensor(this.design.priors));
    return { centres: centres.mul(stride).reshape(position.shape), sizes: sizes.mul(stride).reshape(position.shape) };
  }

  /** Each object goes to the cell of its centre and the prior of the likest shape. The last to claim a slot has it. */
  #assign(objects: PaddedObjects, { grid: [columns, rows], stride }: RegionCells): Assignment[][] {
    const { priors } = this.design;
    const place = (pixels: Box): Assignment => {
      const [left, top, right, bottom] = pixels.map((edge) => edge / stride) as unknown as Box;
      const [x, y, width, height] = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top];
      const likeness = priors.map(([w, h]) => {
        const overlap = Math.min(w, width) * Math.min(h, height);
        return overlap / (w * h + width * height - overlap);
      });
      const prior = likeness.indexOf(Math.max(...likeness));
      const [priorWidth, priorHeight] = priors[prior] as Size;
      const [column, row] = [Math.min(Math.floor(x), columns - 1), Math.min(Math.floor(y), rows - 1)];
      return {
        slot: (row * columns + column) * priors.length + prior,
        wanted: [x - column, y - row, Math.log(width / priorWidth), Math.log(height / priorHeight)],
        // Small boxes count up to twice as much.
        weight: 2 - areaOf(pixels) / (rows * columns * stride ** 2),
      };
    };
    return objects.map((list) => {
      const claims = list.map((object) => (object ? place(object.box) : UNASSIGNED));
      return claims.map((claim) => (claims.findLast(({ slot }) => slot === claim.slot) === claim ? claim : UNASSIGNED));
    });
  }
}
