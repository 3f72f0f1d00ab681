// Formulas on the corners of boxes. They work in float32, since a half cannot hold an area.
import { noGrad } from '../autograd/mode.js';
import { checkChoice, checkFloat, checkNumber, checkSameDevice, checkShapeOf } from '../core/checks.js';
import { fail, formatShape } from '../core/errors.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { add, atan2, clamp, div, maskedFill, maximum, minimum, mul, sub, where } from './binary.js';
import { clone, to } from './convert.js';
import { eq, lt } from './logic.js';
import { checkLoss, type LossOptions, reduced } from './losses.js';
import { cat } from './rearrange.js';
import { abs, neg, square } from './unary.js';
import { split, unbind, unsqueeze } from './views.js';
import type { Pair } from './window.js';

/** `rank` is the exact rank, or if negative the least. */
export function checkBoxes(boxes: Tensor, what: string, rank: number, expected: string): void {
  checkFloat(boxes, what);
  if (boxes.shape.at(-1) !== 4 || (rank > 0 ? boxes.ndim !== rank : boxes.ndim < -rank)) {
    fail('SHAPE', `expected ${what} to be ${expected}, got ${formatShape(boxes.shape)}`);
  }
}

export function checkBoxLists(a: Tensor, b: Tensor): void {
  checkBoxes(a, 'the first boxes', -2, '[..., n, 4]');
  checkBoxes(b, 'the second boxes', -2, '[..., m, 4]');
  checkSameDevice(a, b);
}

/** Two corners; a corner and the size; or the centre and the size. */
export type BoxFormat = 'xyxy' | 'xywh' | 'cxcywh';

/** Converts [..., 4] between formats, and keeps the dtype. */
export function boxConvert(boxes: Tensor, from: BoxFormat, into: BoxFormat): Tensor {
  return operation('boxConvert', () => {
    checkBoxes(boxes, 'the boxes', -1, '[..., 4]');
    for (const format of [from, into]) checkChoice(format, 'a format', ['xyxy', 'xywh', 'cxcywh']);
    if (from === into) return clone(boxes);
    const [first, second] = split(to(boxes, 'float32'), [2, 2], -1);
    const size = from === 'xyxy' ? sub(second, first) : second;
    const pointAt = (share: number): Tensor => {
      const shift = share - (from === 'cxcywh' ? 0.5 : 0);
      return shift === 0 ? first : add(first, mul(size, shift));
    };
    return to(cat([pointAt(into === 'cxcywh' ? 0.5 : 0), into === 'xyxy' ? pointAt(1) : size], -1), boxes.dtype);
  });
}

/** Where boxes begin and end along one axis. */
interface Span {
  low: Tensor;
  high: Tensor;
}

type Box = Pair<Span>;

function spansOf(boxes: Tensor): Box {
  const [x1, y1, x2, y2] = unbind(to(boxes, 'float32'), -1) as [Tensor, Tensor, Tensor, Tensor];
  return [
    { low: x1, high: x2 },
    { low: y1, high: y2 },
  ];
}

const perAxis = (a: Box, b: Box, measure: (a: Span, b: Span) => Tensor): Pair<Tensor> => [
  measure(a[0], b[0]),
  measure(a[1], b[1]),
];
const lengthOf = ({ low, high }: Span): Tensor => sub(high, low);
const areaOf = ([across, down]: Box): Tensor => mul(lengthOf(across), lengthOf(down));
const squaredLength = ([x, y]: Pair<Tensor>): Tensor => add(square(x), square(y));

function overlapOf(a: Box, b: Box): { shared: Tensor; union: Tensor } {
  const sides = perAxis(a, b, (p, q) => clamp(sub(minimum(p.high, q.high), maximum(p.low, q.low)), { min: 0 }));
  const shared = mul(...sides);
  return { shared, union: sub(add(areaOf(a), areaOf(b)), shared) };
}

/** The sides of the least box that holds both. */
const hullOf = (a: Box, b: Box): Pair<Tensor> =>
  perAxis(a, b, (p, q) => sub(maximum(p.high, q.high), minimum(p.low, q.low)));

/** 0 for 0 / 0: one pair of empty boxes must not turn the gradients of their other pairs to NaN. */
const shareOf = (part: Tensor, whole: Tensor): Tensor => div(part, maskedFill(whole, eq(whole, 0), 1));

const everyPair = (a: Tensor, b: Tensor): Pair<Box> => [spansOf(unsqueeze(a, -2)), spansOf(unsqueeze(b, -3))];

/** The twin of `boxIou`'s kernel, through which its gradients are taken. */
export function composedIou(a: Tensor, b: Tensor): Tensor {
  const { shared, union } = overlapOf(...everyPair(a, b));
  return shareOf(shared, union);
}

function generalizedIou(a: Box, b: Box, divide: typeof shareOf): Tensor {
  const { shared, union } = overlapOf(a, b);
  const hull = mul(...hullOf(a, b));
  return sub(divide(shared, union), divide(sub(hull, union), hull));
}

/**
 * Each pair's IoU, less the share of their hull that neither covers (Rezatofighi et al., 2019). Shapes are as in `boxIou`.
 * A share of no area counts as 0, so empty boxes give no NaN.
 */
export function generalizedBoxIou(a: Tensor, b: Tensor): Tensor {
  return operation('generalizedBoxIou', () => {
    checkBoxLists(a, b);
    return generalizedIou(...everyPair(a, b), shareOf);
  });
}

export interface BoxLossOptions extends LossOptions {
  /** Added to each divisor. Default 1e-7. */
  eps?: number;
}

function boxLoss(name: string, lossOf: (a: Box, b: Box, divide: typeof shareOf) => Tensor) {
  return (boxes: Tensor, target: Tensor, options?: BoxLossOptions): Tensor =>
    operation(name, () => {
      const given = checkLoss(boxes, target, options, 'eps');
      const eps = checkNumber(given.eps ?? 1e-7, 'eps', 0);
      checkBoxes(boxes, 'the boxes', -1, '[..., 4]');
      checkFloat(target, 'the target');
      checkShapeOf(target, 'the target', boxes.shape);
      return reduced(
        lossOf(spansOf(boxes), spansOf(target), (part, whole) => div(part, add(whole, eps))),
        given,
      );
    });
}

function distanceTerms(a: Box, b: Box, divide: typeof shareOf): { miss: Tensor; distance: Tensor } {
  const { shared, union } = overlapOf(a, b);
  const offsets = perAxis(a, b, (p, q) => mul(add(sub(p.low, q.low), sub(p.high, q.high)), 0.5));
  return { miss: sub(1, divide(shared, union)), distance: divide(squaredLength(offsets), squaredLength(hullOf(a, b))) };
}

/** `atan(width / height)`, but finite, with its gradient, where the height is 0. */
function aspectOf([across, down]: Box): Tensor {
  const [width, height] = [lengthOf(across), lengthOf(down)];
  return atan2(where(lt(height, 0), neg(width), width), abs(height));
}

/** `1 - generalizedBoxIou` of each box and its own target, both [..., 4]. */
export const generalizedBoxIouLoss = boxLoss('generalizedBoxIouLoss', (a, b, divide) =>
  sub(1, generalizedIou(a, b, divide)),
);

/** `1 - IoU`, plus the squared distance of the centres over the squared diagonal of the hull (Zheng et al., 2020). */
export const distanceBoxIouLoss = boxLoss('distanceBoxIouLoss', (a, b, divide) => {
  const { miss, distance } = distanceTerms(a, b, divide);
  return add(miss, distance);
});

/** `distanceBoxIouLoss`, plus a term for the aspect ratios, whose weight gets no gradient. */
export const completeBoxIouLoss = boxLoss('completeBoxIouLoss', (a, b, divide) => {
  const { miss, distance } = distanceTerms(a, b, divide);
  const mismatch = mul(square(sub(aspectOf(a), aspectOf(b))), 4 / Math.PI ** 2);
  const weight = noGrad(() => divide(mismatch, add(miss, mismatch)));
  return add(add(miss, distance), mul(weight, mismatch));
});
