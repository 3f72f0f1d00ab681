import * as hc from 'halfcore';
import type { Box, Detection, LabelledBox, Sample } from '../data/dataset.js';

/** Boxes as two tensors whose last dim is x and y. */
export interface Centred {
  centres: hc.Tensor;
  sizes: hc.Tensor;
}

export function toCentred(corners: hc.Tensor): Centred {
  const [low, high] = corners.split([2, 2], -1);
  return { centres: low.add(high).mul(0.5), sizes: high.sub(low) };
}

export function toCorners({ centres, sizes }: Centred): hc.Tensor {
  const half = sizes.mul(0.5);
  return hc.cat([centres.sub(half), centres.add(half)], -1);
}

/** For `rows` of `[batch, n, values]` and `indices` of `[batch, k]`. Index -1 gives zeros. */
export function gatherRows(rows: hc.Tensor, indices: hc.Tensor<'int32'>): hc.Tensor {
  return rows.gather(1, indices.unsqueeze(2).expand([-1, -1, rows.size(2)]), { fill: 0 });
}

/** A batch's objects, one to a row, with as many rows for each image. */
export interface Truth {
  /** `[batch, rows, 4]`, padded with empty boxes. */
  boxes: hc.Tensor;
  /** `[batch, rows]`, padded with -1. */
  labels: hc.Tensor<'int32'>;
}

const FEWEST_ROWS = 8;

export type PaddedObjects = readonly (readonly (LabelledBox | undefined)[])[];

/** The objects to train on, padded to a power of two: a compiled step is recorded anew for each shape. */
export function paddedObjects(samples: readonly Pick<Sample, 'objects'>[]): PaddedObjects {
  const lists = samples.map((sample) => sample.objects.filter(({ crowd }) => !crowd));
  const length = 2 ** Math.ceil(Math.log2(Math.max(FEWEST_ROWS, ...lists.map((list) => list.length))));
  return lists.map((list) => Array.from({ length }, (_, index) => list[index]));
}

export function truthOf(objects: PaddedObjects): Truth {
  return {
    boxes: hc.tensor(objects.map((list) => list.map((object) => object?.box ?? [0, 0, 0, 0]))),
    labels: hc.tensor(
      objects.map((list) => list.map((object) => object?.label ?? -1)),
      { dtype: 'int32' },
    ),
  };
}

export interface Candidates {
  /** `[batch, n, 4]` */
  boxes: hc.Tensor;
  /** `[batch, n]` */
  scores: hc.Tensor;
  labels: hc.Tensor<'int32'>;
}

/** The `count` best pairs of a box and a class, given `[batch, n, classes]` scores or logits. */
export function bestPairs(scores: hc.Tensor, count: number) {
  const { values, indices } = scores.flatten(1).topk(count);
  return { values, rows: indices.floorDiv(scores.size(2)), labels: indices.remainder(scores.size(2)) };
}

export type Suppression = Required<Pick<hc.NmsOptions, 'iouThreshold' | 'scoreThreshold' | 'maxOutput'>>;

/** Cuts the boxes to the image, and runs NMS within each class. */
export function suppress(
  candidates: Candidates,
  [width, height]: readonly [number, number],
  options: Suppression,
): Detection[][] {
  const { scores, labels } = candidates;
  const inside = candidates.boxes.clamp({ min: 0 }).minimum(hc.tensor([width, height, width, height]));
  // A float16 network's boxes are float16 too. Bfloat16 has too few digits for a pixel's position.
  const boxes = scores.dtype === 'float16' ? inside.to('float16') : inside;
  const { indices, counts } = hc.nmsPadded(boxes, scores, { ...options, classes: labels });
  const keptBoxes = gatherRows(boxes, indices).toArray() as unknown as Box[][];
  const keptScores = scores.gather(1, indices, { fill: 0 }).toArray() as number[][];
  const keptLabels = labels.gather(1, indices, { fill: 0 }).toArray() as number[][];
  return Array.from(counts.data(), (count, image) =>
    Array.from({ length: count }, (_, index) => ({
      box: keptBoxes[image]?.[index] as Box,
      score: keptScores[image]?.[index] as number,
      label: keptLabels[image]?.[index] as number,
    })),
  );
}
