import { gradientsOf } from '../autograd/backward.js';
import { type Rule, record } from '../autograd/graph.js';
import { setRequiresGrad } from '../autograd/properties.js';
import { within } from '../context.js';
import { arranged, cast, expanded, narrowed, reshapeNoGrad } from '../core/arrange.js';
import {
  checkDtypeOf,
  checkFloat,
  checkInteger,
  checkNumber,
  checkOptions,
  checkSameDevice,
  checkShapeOf,
} from '../core/checks.js';
import { broadcastShapes, Layout, product } from '../core/layout.js';
import { copyInto, map } from '../core/map.js';
import { item } from '../core/reading.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor, view } from '../core/tensor.js';
import { launch } from '../launch/launch.js';
import { checkBoxes, checkBoxLists, composedIou } from './box-geometry.js';

export interface NmsOptions {
  /** A box is dropped if its IoU with a better one is above this. Default 0.5. */
  iouThreshold?: number;
  /** Keeps only scores above this. */
  scoreThreshold?: number;
  /** Shaped as the scores. Only boxes of one class suppress each other. */
  classes?: Tensor<'int32' | 'int64' | 'uint8'>;
  maxOutput?: number;
}

export interface PaddedDetections {
  /** [batch, maxOutput], best first, padded with -1. */
  indices: Tensor<'int32'>;
  /** [batch] */
  counts: Tensor<'int32'>;
}

function suppress(boxes: Tensor, scores: Tensor, options: NmsOptions | undefined, padded: boolean): PaddedDetections {
  const given = checkOptions(options, ['iouThreshold', 'scoreThreshold', 'classes', 'maxOutput']);
  const { iouThreshold = 0.5, scoreThreshold, classes } = given;
  checkBoxes(boxes, 'the boxes', padded ? 3 : 2, padded ? '[batch, n, 4]' : '[n, 4]');
  checkFloat(scores, 'the scores');
  checkShapeOf(scores, 'the scores', boxes.shape.slice(0, -1));
  if (classes !== undefined) {
    checkDtypeOf(classes, 'classes', ['int32', 'int64', 'uint8']);
    checkShapeOf(classes, 'classes', scores.shape);
  }
  checkSameDevice(boxes, scores, classes);
  checkNumber(iouThreshold, 'iouThreshold', 0, 1);
  if (scoreThreshold !== undefined) checkNumber(scoreThreshold, 'scoreThreshold', -Infinity, Infinity);
  const [batch, count] = [padded ? boxes.size(0) : 1, boxes.size(-2)];
  const asked = padded || given.maxOutput !== undefined ? checkInteger(given.maxOutput, 'maxOutput', 0) : count;
  const maxOutput = padded ? asked : Math.min(asked, count);

  const indices = empty(Layout.dense([batch, maxOutput]), 'int32', boxes.device);
  const counts = empty(Layout.dense([batch]), 'int32', boxes.device);
  if (indices.numel === 0 || count === 0) {
    copyInto(indices, -1);
    copyInto(counts, 0);
  } else {
    const hasScoreThreshold = scoreThreshold !== undefined;
    launch(
      'nms',
      { batch, count, maxOutput, iouThreshold, hasScoreThreshold, scoreThreshold: scoreThreshold ?? 0 },
      {
        indices,
        counts,
        boxes: arranged(boxes, boxes.dtype),
        scores: arranged(scores, scores.dtype),
        classes: classes && arranged(classes, classes.dtype === 'int64' ? 'int64' : 'int32'),
      },
    );
  }
  return { indices, counts };
}

/**
 * Non-maximum suppression of [n, 4] boxes, as x1, y1, x2, y2 in any float dtype. Returns the kept indices, best first,
 * and of equal scores the lower index first. A box with a NaN score or a coordinate that is not finite is dropped.
 * Waits for the GPU, to learn how many were kept.
 */
export function nms(boxes: Tensor, scores: Tensor, options?: NmsOptions): Tensor<'int32'> {
  return operation('nms', () => {
    const { indices, counts } = suppress(boxes, scores, options, false);
    return map('copy', 'int32', [narrowed(reshapeNoGrad(indices, [indices.numel]), 0, 0, item(counts))]);
  });
}

/** `nms` for a batch, [batch, n, 4] and [batch, n], with results of a fixed size and no wait for the GPU. */
export function nmsPadded(
  boxes: Tensor,
  scores: Tensor,
  options: NmsOptions & { maxOutput: number },
): PaddedDetections {
  return operation('nmsPadded', () => suppress(boxes, scores, options, true));
}

const iouRule: Rule<{ a: Tensor; b: Tensor }> = (gradient, saved) =>
  within({ recordsGradients: true }, () => {
    const [a, b] = [view(cast(saved.a, 'float32')), view(cast(saved.b, 'float32'))];
    for (const boxes of [a, b]) setRequiresGrad(boxes, true);
    return gradientsOf(composedIou(a, b), gradient, [a, b], false);
  });

/** Intersection over union of each pair: [..., n, 4] and [..., m, 4] give float32 [..., n, m]. Two empty boxes give NaN. */
export function boxIou(a: Tensor, b: Tensor): Tensor {
  return operation('boxIou', () => {
    checkBoxLists(a, b);
    const batchShape = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
    const dense = (boxes: Tensor): Tensor => arranged(expanded(boxes, [...batchShape, boxes.size(-2), 4]), boxes.dtype);
    const output = empty(Layout.dense([...batchShape, a.size(-2), b.size(-2)]), 'float32', a.device);
    const sizes = { batch: product(batchShape), n: a.size(-2), m: b.size(-2) };
    if (output.numel > 0) launch('boxIou', sizes, { a: dense(a), b: dense(b), out: output });
    return record(output, [a, b], iouRule, { a, b });
  });
}
