import { readFileSync } from 'node:fs';
import { CocoMetric, MaskMetric } from 'halfcore/vision';
import { expect, test } from 'vitest';
import { useFolder } from '../support/files.ts';

const folder = useFolder();

const at = (left: number, label = 0, extra = {}) => ({ box: [left, 0, left + 10, 10], label, ...extra });

function scoresOf(objects, detections) {
  const metric = new CocoMetric();
  metric.add(
    { objects },
    detections.map((each, rank) => ({ score: 1 - rank / 10, ...each })),
  );
  return metric.scores();
}

test.each([
  ['every object found', [at(0), at(20)], [at(20), at(0)], 1],
  ['nothing found', [at(0)], [], 0],
  ['a duplicate between two hits', [at(0), at(20)], [at(0), at(1), at(20)], (51 + (50 * 2) / 3) / 101],
  ['one class of two found', [at(0), at(20, 1)], [at(0), at(20)], 0.5],
  ['a class with no objects', [at(0)], [at(40, 1), at(0)], 1],
  ['detections in a crowd', [at(0), at(40, 0, { crowd: true })], [at(40), at(41), at(0)], 1],
  ['no objects', [], [at(0)], Number.NaN],
])('mAP@0.5 with %s', (_, objects, detections, expected) => {
  expect(scoresOf(objects, detections)['mAP@0.5'].toFixed(9)).toBe(expected.toFixed(9));
});

test('an IoU of 2/3 passes four of the ten thresholds', () => {
  expect(scoresOf([at(0)], [at(2)])['mAP@0.5:0.95']).toBeCloseTo(0.4, 9);
});

test('IoU adds up over samples, and leaves out the background and absent classes', () => {
  const metric = new MaskMetric();
  metric.add({ mask: Uint8Array.of(0, 1, 1, 3) }, Uint8Array.of(1, 1, 3, 3));
  metric.add({ mask: Uint8Array.of(0, 0, 1, 0) }, Uint8Array.of(0, 0, 1, 0));
  expect(metric.scores()).toEqual({ IoU: (2 / 4 + 1 / 2) / 2, Dice: (4 / 6 + 2 / 3) / 2 });
  expect([...metric.byClass().keys()]).toEqual([0, 2]);
});

test('ignored pixels count for no class', () => {
  const metric = new MaskMetric();
  metric.add({ mask: Uint8Array.of(1, 255, 255) }, Uint8Array.of(1, 1, 2));
  expect([...metric.byClass()]).toEqual([[0, { IoU: 1, Dice: 1 }]]);
});

test("results are written in the file's own ids and coordinates", async () => {
  const metric = new CocoMetric();
  const original = { objects: [], place: (box) => box.map((edge) => 2 * edge) };
  metric.add({ id: '20260314093000001', objects: [], original }, [at(1, 1, { score: 0.5 })]);
  await metric.writeResults(folder.path('results.json'), { categoryIds: [7, 90] });
  expect(readFileSync(folder.path('results.json'), 'utf8')).toBe(
    '[\n{"image_id":20260314093000001,"category_id":90,"bbox":[2,0,20,20],"score":0.5}\n]\n',
  );
});
