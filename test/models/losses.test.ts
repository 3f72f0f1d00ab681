import * as hc from 'halfcore';
import { AnchorDetector } from 'halfcore/vision';
import { describe, expect, test } from 'vitest';
import { BiFpnFusion } from '../../dist/vision/models/bifpn.js';
import { Region } from '../../dist/vision/models/region.js';
import { jaccardLoss } from '../../dist/vision/models/segmenter.js';

const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));

describe("YOLOv2's region layer, on two cells of 10 pixels with two priors", () => {
  const region = new Region({
    priors: [
      [1, 1],
      [0.4, 0.4],
    ],
    warmupImages: 100,
  });
  const ZEROS = [0, 0, 0, 0, 0, 0, 0];
  const outputOf = (slots: number[][], dtype = 'float32') => ({
    grid: [2, 1],
    stride: 10,
    slots: hc.tensor([slots], { dtype }),
  });
  const object = { box: [11, 0, 19, 8], label: 1 };
  const lossOf = (slots: number[][], objects, seen = 100) =>
    region.loss(outputOf(slots), region.targets([{ objects }], outputOf(slots), seen)).item();
  // The second cell's first prior answers for the object. It predicts the whole cell, at an IoU of 0.64.
  const coordinates = ((2 - 64 / 200) * (0.1 ** 2 + 2 * Math.log(0.8) ** 2)) / 2;
  const own = coordinates + (5 * (0.5 - 0.64) ** 2) / 2 + Math.LN2;
  const background = 0.5 ** 2 / 2;

  test('adds the coordinate, objectness, background and class terms', () => {
    expect(lossOf([ZEROS, ZEROS, ZEROS, ZEROS], [object])).toBeCloseTo(own + 3 * background, 5);
  });

  test('leaves alone a free slot that overlaps an object well, but for the warm-up', () => {
    const slots = [ZEROS, ZEROS, ZEROS, [0, 0, Math.LN2, Math.LN2, 0, 0, 0]];
    expect(lossOf(slots, [object])).toBeCloseTo(own + 2 * background, 5);
    expect(lossOf(slots, [object], 99)).toBeCloseTo(own + 2 * background + 0.01 * Math.LN2 ** 2, 5);
  });

  test('gives a slot to the last object that claims it, and none to a crowd', () => {
    const others = [{ box: [10, 0, 20, 9], label: 0 }, object, { box: [0, 0, 9, 9], label: 0, crowd: true }];
    expect(lossOf([ZEROS, ZEROS, ZEROS, ZEROS], others)).toBeCloseTo(own + 3 * background, 5);
  });

  test('decodes float16 outputs', () => {
    const off = [0, 0, 0, 0, -20, 0, 0];
    const [[best, ...rest]] = region.predict(outputOf([off, off, off, [0, 0, 0, 0, 2, -9, 9]], 'float16'));
    expect(best).toEqual({ box: [13, 3, 17, 7], label: 1, score: expect.closeTo(sigmoid(2), 3) });
    expect(rest).toEqual([]);
  });
});

describe('an anchor detector, on three anchors of 400 pixels', () => {
  const detector = new AnchorDetector({
    shapes: [[[400, 400]]],
    offset: 0.5,
    matchIous: [0.2, 0.5],
    focal: { alpha: 0.25, gamma: 2 },
    smoothL1: { beta: 0.1, weight: 2 },
    candidatesPerLevel: 10,
    suppression: { iouThreshold: 0.5, scoreThreshold: 0.05, maxOutput: 10 },
  });
  const outputOf = (logits, deltas) => ({
    image: [1200, 400],
    levels: [
      {
        grid: [3, 1],
        logits: hc.tensor([logits], { dtype: 'float16' }),
        deltas: hc.tensor([deltas], { dtype: 'float16' }),
      },
    ],
  });
  const STILL = [0, 0, 0, 0];

  test('matches one, ignores the one between the thresholds, and takes the third as background', () => {
    const output = outputOf(
      [
        [0, 0],
        [0, 0],
        [0, 0],
      ],
      [STILL, STILL, STILL],
    );
    const { classification, regression } = detector.losses(
      output,
      detector.targets([{ objects: [{ box: [0, 0, 600, 400], label: 1 }] }]),
    );
    expect(classification.item()).toBeCloseTo((0.25 + 3 * 0.75) * 0.5 ** 2 * Math.LN2, 5);
    expect(regression.item()).toBeCloseTo(2 * (0.25 - 0.05 + Math.log(1.5) - 0.05), 5);
  });

  test('suppresses within a class only, on float16 boxes whose areas are past 65504', () => {
    const [detections] = detector.predict(
      outputOf(
        [
          [3, -9],
          [2, 1],
          [-9, -9],
        ],
        [STILL, [-0.875, 0, 0, 0], STILL],
      ),
    );
    expect(detections).toEqual([
      { box: [0, 0, 400, 400], label: 0, score: expect.closeTo(sigmoid(3), 3) },
      { box: [50, 0, 450, 400], label: 1, score: expect.closeTo(sigmoid(1), 3) },
    ]);
  });
});

test('the Jaccard loss counts more pixels than float16 can', () => {
  const shape = [1, 1, 300, 300];
  const loss = jaccardLoss(hc.zeros(shape, { dtype: 'float16' }), hc.ones(shape));
  expect(loss.item()).toBeCloseTo(1 - 45_001 / 90_001, 5);
});

test("BiFPN's fusion takes a weighted mean, drops negative weights, and stays in half", () => {
  const fusion = new BiFpnFusion([8, 8, 8], 8, {});
  fusion.conv = new hc.nn.Identity();
  fusion.weights.assign(hc.tensor([3, 1, -2]));
  const fused = fusion.forward(...[1, 5, 100].map((value) => hc.full([1, 8, 1, 1], value, { dtype: 'float16' })));
  expect(fused.dtype).toBe('float16');
  expect(fused.data()[0]).toBeCloseTo(2 * sigmoid(2), 2);
});
