import { broadcastShape, build, mapLines, Nd, range } from './array.ts';
import { reduce } from './losses.ts';
import { shapes } from './shape.ts';

interface NmsOptions {
  iouThreshold?: number;
  scoreThreshold?: number;
  classes?: Nd;
  maxOutput?: number;
}

const area = (box: number[]) => (box[2] - box[0]) * (box[3] - box[1]);

function sharedArea(a: number[], b: number[]): number {
  const width = Math.max(Math.min(a[2], b[2]) - Math.max(a[0], b[0]), 0);
  const height = Math.max(Math.min(a[3], b[3]) - Math.max(a[1], b[1]), 0);
  return width * height;
}

const unionArea = (a: number[], b: number[]) => area(a) + area(b) - sharedArea(a, b);
const overlap = (a: number[], b: number[], eps = 0) => sharedArea(a, b) / (unionArea(a, b) + eps);
const hull = (a: number[], b: number[]) => a.map((value, k) => (k < 2 ? Math.min : Math.max)(value, b[k]));
const centred = ([x1, y1, x2, y2]: number[]) => [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1];

const generalizedOverlap = (a: number[], b: number[], eps = 0) =>
  overlap(a, b, eps) - (area(hull(a, b)) - unionArea(a, b)) / (area(hull(a, b)) + eps);

function distanceLoss(a: number[], b: number[], eps: number): number {
  const [[ax, ay], [bx, by], [, , width, height]] = [a, b, hull(a, b)].map(centred);
  return 1 - overlap(a, b, eps) + ((ax - bx) ** 2 + (ay - by) ** 2) / (width ** 2 + height ** 2 + eps);
}

function aspectMismatch(a: number[], b: number[]): number {
  const [first, second] = [a, b].map(centred).map(([, , width, height]) => Math.atan(width / height));
  return (4 / Math.PI ** 2) * (first - second) ** 2;
}

function completeLoss(a: number[], b: number[], eps: number, [heldA, heldB]: number[][]): number {
  const held = aspectMismatch(heldA, heldB);
  return distanceLoss(a, b, eps) + (held / (1 - overlap(heldA, heldB, eps) + held + eps)) * aspectMismatch(a, b);
}

const boxAt = (boxes: Nd, index: number[]) => range(4).map((k) => boxes.broadcastAt([...index, k]));

function pairwise(measure: (a: number[], b: number[]) => number) {
  return (a: Nd, b: Nd): Nd => {
    const batch = broadcastShape([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
    return build([...batch, a.shape.at(-2), b.shape.at(-2)], (index) =>
      measure(boxAt(a, index.slice(0, -1)), boxAt(b, index.toSpliced(-2, 1))),
    );
  };
}

function boxLoss(lossOf: typeof completeLoss) {
  return (a: Nd, b: Nd, { eps = 1e-7, ...options } = {}): Nd => {
    const held = (index: number[]) => [a, b].map((boxes) => boxAt(boxes.detached ?? boxes, index));
    return reduce(
      build(a.shape.slice(0, -1), (index) => lossOf(boxAt(a, index), boxAt(b, index), eps, held(index))),
      options,
    );
  };
}

const toCorners = {
  xyxy: (box: number[]) => box,
  xywh: ([x, y, width, height]: number[]) => [x, y, x + width, y + height],
  cxcywh: ([x, y, width, height]: number[]) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2],
};
const fromCorners = { ...toCorners, xywh: ([x1, y1, x2, y2]: number[]) => [x1, y1, x2 - x1, y2 - y1], cxcywh: centred };

export const boxIou = pairwise(overlap);

export const boxGeometry = {
  boxIou,
  generalizedBoxIou: pairwise(generalizedOverlap),
  generalizedBoxIouLoss: boxLoss((a, b, eps) => 1 - generalizedOverlap(a, b, eps)),
  distanceBoxIouLoss: boxLoss(distanceLoss),
  completeBoxIouLoss: boxLoss(completeLoss),
  boxConvert: (boxes: Nd, from: string, to: string) =>
    mapLines(boxes, -1, (box) => fromCorners[to](toCorners[from](box))),
};

export function nms(boxes: Nd, scores: Nd, options: NmsOptions = {}): Nd {
  const { iouThreshold = 0.5, scoreThreshold, classes, maxOutput = Infinity } = options;
  const corners = range(scores.data.length).map((i) => [...boxes.data.subarray(4 * i, 4 * i + 4)]);
  const score = scores.data;
  const candidates = range(score.length)
    .filter((i) => !Number.isNaN(score[i]) && corners[i].every(Number.isFinite))
    .filter((i) => scoreThreshold === undefined || score[i] > scoreThreshold)
    .sort((i, j) => Number(score[i] < score[j]) - Number(score[i] > score[j]));
  const kept: number[] = [];
  for (const i of candidates) {
    if (kept.length === maxOutput) break;
    const suppresses = (j: number) =>
      classes?.data[i] === classes?.data[j] && overlap(corners[i], corners[j]) > iouThreshold;
    if (!kept.some(suppresses)) kept.push(i);
  }
  return new Nd([kept.length], kept);
}

export function nmsPadded(boxes: Nd, scores: Nd, options: NmsOptions & { maxOutput: number }) {
  const kept = range(boxes.shape[0]).map((n) => {
    const classes = options.classes && shapes.select(options.classes, 0, n);
    return nms(shapes.select(boxes, 0, n), shapes.select(scores, 0, n), { ...options, classes }).data;
  });
  return {
    indices: build([kept.length, options.maxOutput], ([n, i]) => kept[n][i] ?? -1),
    counts: build([kept.length], ([n]) => kept[n].length),
  };
}
