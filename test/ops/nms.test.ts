import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { build, mapLines, Nd, range } from '../reference/array.ts';
import { boxIou, nms, nmsPadded } from '../reference/boxes.ts';
import { expectKernels, FLOATS, quick } from '../support/device.ts';
import { EXACT, expectArray, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { int32, toTensor, values } from '../support/tensors.ts';

/** Whole coordinates below 256 are exact in every dtype, and so are their areas in float32. Scores tie often. */
function scene(seed: string, leading: number[], field: number) {
  const random = new Random(seed);
  const boxes = mapLines(new Nd([...leading, 4]), -1, () => {
    const [x, y] = [random.integer(0, field), random.integer(0, field)];
    return [x, y, x + random.integer(20, 50), y + random.integer(20, 50)];
  });
  const scores = build(leading, () => random.integer(-64, 192) / 256);
  return { boxes, scores, classes: random.integers(leading, 0, 4) };
}

const SCENES = [
  { name: 'thousands of crowded boxes', count: 4500, field: 60, quick: true },
  { name: 'thousands of boxes in classes', count: 2300, field: 120, inClasses: true, quick: true },
  { name: 'over a thousand survivors', count: 1500, field: 200, iouThreshold: 0.75 },
  { name: 'a limit met in a later chunk', count: 2500, field: 200, maxOutput: 590 },
  { name: 'a limit met at once', count: 2500, field: 200, maxOutput: 10, inClasses: true },
  { name: 'a score threshold', count: 2500, field: 100, scoreThreshold: 0.5, iouThreshold: 0.25 },
  { name: 'any overlap suppressing', count: 700, field: 200, iouThreshold: 0 },
  { name: 'nothing suppressing', count: 300, field: 5, iouThreshold: 1 },
  ...[1, 63, 64, 65, 257].map((count) => ({ name: `${count} boxes`, count, field: 40 })),
].filter((setting) => setting.quick || !quick);

for (const [n, { name, count, field, inClasses, quick: _, ...options }] of SCENES.entries()) {
  const dtype = FLOATS[n % FLOATS.length];
  test(`nms of ${name}, in ${dtype}`, () => {
    const { boxes, scores, classes } = scene(name, [count], field);
    const given = inClasses ? { ...options, classes: toTensor(classes, 'int32') } : options;
    const kept = expectKernels(['nms'], [], () => hc.nms(toTensor(boxes, dtype), toTensor(scores, dtype), given));
    expectArray(kept, nms(boxes, scores, inClasses ? { ...options, classes } : options), EXACT);
  });
}

describe.each(FLOATS)('in %s', (dtype) => {
  const keep = (boxes: number[][], scores: number[], options = {}) =>
    values(hc.nms(hc.tensor(boxes, { dtype }), hc.tensor(scores, { dtype }), options));
  const square = (x: number) => [x, 0, x + 10, 10];

  test('nmsPadded treats each image on its own', () => {
    const { boxes, scores, classes } = scene('batch', [3, quick ? 300 : 1100], 40);
    scores.data.fill(-1, scores.shape[1], 2 * scores.shape[1]);
    const options = { maxOutput: 150, scoreThreshold: 0 };
    const { indices, counts } = expectKernels(['nms'], [], () =>
      hc.nmsPadded(toTensor(boxes, dtype), toTensor(scores, dtype), {
        ...options,
        classes: toTensor(classes, 'int32'),
      }),
    );
    const expected = nmsPadded(boxes, scores, { ...options, classes });
    expectArray(counts, expected.counts, EXACT, 'counts');
    expectArray(indices, expected.indices, EXACT, 'indices');
  });

  test('boxIou spans several blocks', () => {
    const [a, b] = [scene('a', [2, 70], 60).boxes, scene('b', [2, 133], 60).boxes];
    expectArray(hc.boxIou(toTensor(a, dtype), toTensor(b, dtype)), boxIou(a, b), float32Slack());
  });

  test('both thresholds are strict', () => {
    expect(keep([square(0), [0, 0, 10, 5]], [0.75, 0.5])).toEqual([0, 1]);
    expect(keep([square(0), square(20)], [0.75, 0.5], { scoreThreshold: 0.5 })).toEqual([0]);
  });

  test('a suppressed box suppresses nothing', () => {
    const chain = range(80).map((i) => square(3 * i));
    expect(keep(chain, Array(80).fill(1))).toEqual(range(40).map((i) => 2 * i));
  });

  test('boxes with a coordinate that is not finite are dropped', () => {
    const boxes = [[0, 0, Infinity, 10], [NaN, 0, 10, 10], square(0), [0, -Infinity, 10, 10]];
    expect(keep(boxes, [4, 3, 2, 1])).toEqual([2]);
  });

  test('infinite, negative and signed zero scores sort as numbers', () => {
    const apart = range(6).map((i) => square(20 * i));
    expect(keep(apart, [-Infinity, -0, 0, Infinity, -3, -0])).toEqual([3, 1, 2, 5, 4, 0]);
  });

  test('boxes of no area are kept', () => {
    const point = [5, 5, 5, 5];
    expect(keep([point, point, square(0)], [3, 2, 1])).toEqual([0, 1, 2]);
  });

  test('class ids are compared exactly', () => {
    const same = range(4).map(() => square(0));
    const ids = [2 ** 24, 2 ** 24 + 1, -1, 2 ** 24];
    expect(keep(same, [4, 3, 2, 1], { classes: int32(ids) })).toEqual([0, 1, 2]);
  });

  test('a limit of 0 keeps nothing', () => {
    expect(keep([square(0)], [1], { maxOutput: 0 })).toEqual([]);
  });
});

test('nms needs memory linear in the number of boxes', () => {
  const count = 12_000;
  const boxes = hc.tensor([[0, 0, 10, 10]]).tile([count, 1]);
  const scores = hc.ones([count]);
  hc.resetPeakMemory();
  expect(values(hc.nms(boxes, scores))).toEqual([0]);
  const { peakBytes, liveBytes } = hc.memoryStats();
  const bitMatrix = (count * count) / 8;
  expect(peakBytes - liveBytes).toBeLessThan(bitMatrix / 4);
});

test.each([0, 0.3, 0.7])(
  'nms at %d of boxes of every size, strewn over a wide field, with some that are huge or empty',
  (iouThreshold) => {
    const random = new Random('strewn');
    const count = quick ? 3000 : 6000;
    const boxes = mapLines(new Nd([count, 4]), -1, () => {
      const [x, y] = [random.integer(-2000, 2000), random.integer(-2000, 2000)];
      const reach = 2 ** (random.integer(0, 200) === 0 ? 11 : random.integer(0, 7));
      return [x, y, x + random.integer(0, reach), y + random.integer(-1, reach)];
    });
    // Every other box is its neighbour, moved a little.
    for (let at = 4; at < boxes.data.length; at += 8)
      for (const k of range(4)) boxes.data[at + k] = boxes.data[at + k - 4] + 2;
    const scores = build([count], () => random.integer(0, 1000) / 1024);
    const kept = hc.nms(toTensor(boxes, 'float32'), toTensor(scores, 'float32'), { iouThreshold });
    expectArray(kept, nms(boxes, scores, { iouThreshold }), EXACT);
  },
);
