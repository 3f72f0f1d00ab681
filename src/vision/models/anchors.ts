import * as hc from 'halfcore';
import type { Size } from '../data/dataset.js';
import { toCentred, toCorners } from './boxes.js';

/** Each size at each ratio of height to width. */
export const anchorShapes = (sizes: readonly number[], ratios: readonly number[]): Size[] =>
  ratios.flatMap((ratio) => sizes.map((size): Size => [size / Math.sqrt(ratio), size * Math.sqrt(ratio)]));

/** `[rows × columns × shapes, 4]`: each shape at each cell. `offset` is where in its cell, from 0 to 1. */
export function anchorGrid(image: Size, [columns, rows]: Size, shapes: readonly Size[], offset: number): hc.Tensor {
  const along = (cells: number, side: number) =>
    hc
      .arange(0, cells)
      .add(offset)
      .mul(Math.floor(side / cells));
  const [y, x] = hc.meshgrid(along(rows, image[1]), along(columns, image[0]));
  const corners = hc.tensor(shapes.map(([width, height]) => [-width / 2, -height / 2, width / 2, height / 2]));
  return hc.stack([x, y, x, y], 2).unsqueeze(2).add(corners).reshape([-1, 4]);
}

export const shapeOf = (map: hc.Tensor): Size => [map.size(3), map.size(2)];

const LARGEST_GROWTH = Math.log(1000 / 16);

/** What takes each anchor to its box: the shift of the centre in anchor sizes, and the logarithm of the change in size. */
export function encodeBoxes(boxes: hc.Tensor, anchors: hc.Tensor): hc.Tensor {
  const [box, anchor] = [toCentred(boxes), toCentred(anchors)];
  return hc.cat([box.centres.sub(anchor.centres).div(anchor.sizes), box.sizes.div(anchor.sizes).log()], -1);
}

/** Undoes `encodeBoxes`, in float32. */
export function decodeBoxes(deltas: hc.Tensor, anchors: hc.Tensor): hc.Tensor {
  const [shift, growth] = deltas.to('float32').split([2, 2], -1);
  const { centres, sizes } = toCentred(anchors);
  return toCorners({
    centres: shift.mul(sizes).add(centres),
    sizes: growth.clamp({ max: LARGEST_GROWTH }).exp().mul(sizes),
  });
}

export interface AnchorMatches {
  /** `[batch, anchors]`: the object that each anchor overlaps most. */
  objects: hc.Tensor<'int32'>;
  isObject: hc.Tensor<'bool'>;
  /** An anchor that is neither is to be ignored. */
  isBackground: hc.Tensor<'bool'>;
}

/**
 * For `[batch, objects, 4]`, padded with empty boxes, and `[anchors, 4]`. An anchor is background below the first IoU, and
 * an object from the second.
 */
export function matchAnchors(
  boxes: hc.Tensor,
  anchors: hc.Tensor,
  [low, high]: readonly [number, number],
): AnchorMatches {
  const ious = hc.boxIou(boxes, anchors);
  const bestIou = ious.max({ dim: 1 });
  // An object that fits no anchor well still gets those that fit it best.
  const isBestFit = ious
    .eq(ious.max({ dim: 2, keepdim: true }))
    .logicalAnd(ious)
    .any({ dim: 1 });
  const isObject = bestIou.ge(high).logicalOr(isBestFit);
  return {
    objects: ious.argmax({ dim: 1 }),
    isObject,
    isBackground: bestIou.lt(low).logicalAnd(isObject.logicalNot()),
  };
}
