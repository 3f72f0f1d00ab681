import { broadcastShape, build, Nd, range } from './array.ts';
import { shapes } from './shape.ts';

interface NmsOptions {
  iouThreshold?: number;
  scoreThreshold?: number;
  classes?: Nd;
  maxOutput?: number;
}

const area = (box: number[]) => (box[2] - box[0]) * (box[3] - box[1]);

function overlap(a: number[], b: number[]): number {
  const width = Math.max(Math.min(a[2], b[2]) - Math.max(a[0], b[0]), 0);
  const height = Math.max(Math.min(a[3], b[3]) - Math.max(a[1], b[1]), 0);
  return (width * height) / (area(a) + area(b) - width * height);
}

export function boxIou(a: Nd, b: Nd): Nd {
  const batch = broadcastShape([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
  return build([...batch, a.shape[a.shape.length - 2], b.shape[b.shape.length - 2]], (index) => {
    const box = (boxes: Nd, i: number) => range(4).map((k) => boxes.broadcastAt([...index.slice(0, -2), i, k]));
    return overlap(box(a, index[batch.length]), box(b, index[batch.length + 1]));
  });
}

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
