import * as hc from 'halfcore';
import type { Setting, Workload } from './workload.js';

interface Candidate {
  corners: [number, number, number, number];
  score: number;
  label: number;
}

const THRESHOLD = 0.5;

/** Boxes of 16 to 128 whole pixels that start within a square of `side`, the same in every run. */
function drawCandidates(count: number, classes: number, side: number): Candidate[] {
  let state = 1;
  const below = (limit: number) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  return Array.from({ length: count }, () => {
    const [left, top] = [below(side), below(side)];
    const corners: Candidate['corners'] = [left, top, left + 16 + below(113), top + 16 + below(113)];
    return { corners, score: below(2 ** 24) / 2 ** 24, label: below(classes) };
  });
}

function overlap({ corners: a }: Candidate, { corners: b }: Candidate): number {
  const width = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const height = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  return (width * height) / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height);
}

/** Follows greedy suppression through the best few thousand candidates. */
function checkKept(candidates: Candidate[], actual: Int32Array): void {
  const ranked = [...candidates.entries()].sort((a, b) => b[1].score - a[1].score);
  const kept: Candidate[] = [];
  for (const [index, box] of ranked.slice(0, 3000)) {
    if (kept.some((other) => other.label === box.label && overlap(other, box) > THRESHOLD)) continue;
    if (actual[kept.length] !== index) throw new Error(`expected box ${index}, got ${actual[kept.length]}`);
    kept.push(box);
  }
}

export function nmsWorkload(count: number, classes: number, side = 896): Workload {
  const columns = (candidates: Candidate[]) => ({
    boxes: candidates.map((box) => box.corners),
    scores: candidates.map((box) => box.score),
    labels: classes > 1 ? candidates.map((box) => box.label) : null,
  });
  return {
    group: 'nms',
    shape: `${count} boxes, ${classes === 1 ? '1 class' : `${classes} classes`}`,
    dtype: 'float32',
    work: undefined,
    peer: () => ({
      kind: 'nms',
      dtype: 'float32',
      threshold: THRESHOLD,
      ...columns(drawCandidates(count, classes, side)),
    }),
    prepare() {
      const candidates = drawCandidates(count, classes, side);
      const given = columns(candidates);
      const [boxes, scores] = [hc.tensor(given.boxes), hc.tensor(given.scores)];
      const labels = given.labels ? hc.tensor(given.labels, { dtype: 'int32' }) : undefined;
      const run = () => hc.nms(boxes, scores, { iouThreshold: THRESHOLD, classes: labels });
      return { run, check: () => checkKept(candidates, run().data()) };
    },
  };
}

export function nmsWorkloads(setting: Setting): Workload[] {
  if (setting.suite === 'cpu') return [nmsWorkload(10_000, 1)];
  const counts = [1000, 10_000, 100_000].map((count) => (setting.scaledDown ? count / 100 : count));
  return counts.flatMap((count) => [nmsWorkload(count, 1), nmsWorkload(count, 80)]);
}
