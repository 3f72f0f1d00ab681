import * as hc from 'halfcore';
import { CocoMetric, RetinaNet } from 'halfcore/vision';
import { beforeAll, describe, expect, test } from 'vitest';
import { areaOf } from '../../dist/vision/data/dataset.js';
import { Random } from '../../dist/vision/random.js';
import { Nd } from '../reference/array.ts';
import { expectArray } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { encode, python, seed } from './python.ts';

const folder = useFolder();

/** Float32 through sixty layers, against float64. */
function expectClose(actual: hc.Tensor, expected: Nd, label: string, share = 1e-4) {
  const largest = expected.data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  expect(largest, label).toBeGreaterThan(0);
  expectArray(actual, expected, () => share * largest, label);
}

// A fixed seed: with thousands of candidates, some seeds put two scores within float32's rounding of each other.
describe("RetinaNet, with the weights of torchvision's retinanet_resnet50_fpn", () => {
  const CLASSES = 91;
  const WATCHED = [
    'backbone.body.layer4.2.conv3.weight',
    'backbone.fpn.extra_blocks.p6.bias',
    'head.regression_head.bbox_reg.weight',
  ];
  const objects = [
    [
      { box: [10, 12, 70, 90], label: 3 },
      { box: [40, 30, 150, 120], label: 90 },
      // No anchor overlaps this one by half.
      { box: [101.5, 7.25, 109, 19], label: 0 },
    ],
    [],
  ];
  const samples = objects.map((each) => ({ objects: each }));
  let images: hc.Tensor;
  let weights: Record<string, hc.Tensor>;
  let theirs: ReturnType<typeof python>;

  const loaded = (beta: number) => {
    const model = new RetinaNet({ ...RetinaNet.designs.resnet50, beta }, CLASSES);
    expect(model.loadStateDict(weights).unexpected).toEqual([]);
    return model;
  };

  beforeAll(async () => {
    hc.manualSeed(1);
    images = hc.randn([2, 3, 128, 160]);
    const sent = encode(new Nd([...images.shape], Float64Array.from(images.data())));
    theirs = python('models', 'retinanet', 1, folder.path('weights'), CLASSES, sent, objects, WATCHED);
    weights = await hc.io.load(folder.path('weights'));
  });

  test('gives the same head outputs and L1 losses', () => {
    const model = loaded(0);
    const trainable = model.parameters().filter(({ requiresGrad }) => requiresGrad);
    expect(trainable.reduce((sum, { numel }) => sum + numel, 0)).toBe(theirs.parameters);
    const output = model.forward(images);
    expectClose(
      hc.cat(
        output.levels.map(({ logits }) => logits),
        1,
      ),
      theirs.cls_logits,
      'logits',
    );
    expectClose(
      hc.cat(
        output.levels.map(({ deltas }) => deltas),
        1,
      ),
      theirs.bbox_regression,
      'deltas',
    );
    const { classification, regression } = model.losses(output, model.targets(samples));
    expectClose(classification, theirs.l1.classification, 'focal loss');
    expectClose(regression, theirs.l1.bbox_regression, 'L1 loss');
  });

  test('gives the same smooth-L1 loss and gradients', () => {
    const model = loaded(1);
    const { classification, regression } = model.losses(model.forward(images), model.targets(samples));
    expectClose(regression, theirs.smoothL1.bbox_regression, 'smooth-L1 loss');
    const parameters = Object.fromEntries(model.namedParameters());
    const gradients = hc.grad(
      classification.add(regression),
      WATCHED.map((name) => parameters[name]),
    );
    // Rounding flips a few ReLUs, and each flip moves a gradient by a whole term.
    for (const [index, name] of WATCHED.entries()) expectClose(gradients[index], theirs.gradients[index], name, 1e-2);
  });

  test('gives the same detections', () => {
    const model = loaded(0).eval();
    for (const [image, detections] of hc.noGrad(() => model.predict(model.forward(images))).entries()) {
      const { boxes, scores, labels } = theirs.detections[image];
      expect(detections.length).toBeGreaterThan(100);
      expect(detections.map(({ label }) => label)).toEqual([...labels.data]);
      expectClose(hc.tensor(detections.map(({ box }) => box)), boxes, 'boxes');
      expectClose(hc.tensor(detections.map(({ score }) => score)), scores, 'scores');
    }
  });
});

test(`COCO's figures are pycocotools' on the results file, with crowds, ties, empty images and absent classes, seed ${seed}`, async () => {
  const random = new Random(Number(seed));
  const some = (count: number, make) => Array.from({ length: count }, make);
  const anyBox = () => {
    const [left, top] = [random.below(60), random.below(60)];
    return [left, top, left + 8 + random.below(12) ** 2, top + 8 + random.below(12) ** 2];
  };
  const score = () => random.below(50) / 50;
  const images = some(60, (_, index) => {
    const objects = some(random.below(7), () => ({
      box: anyBox(),
      label: random.below(4),
      crowd: random.below(8) === 0,
    }));
    const near = objects.flatMap(({ box, label }) =>
      some(random.below(3), () => ({ box: box.map((edge) => edge + random.below(7) - 3), label, score: score() })),
    );
    // One image has more than the 100 a class that COCO counts. Class 4 has no objects, and class 3 no detections.
    const stray = some(index === 7 ? 700 : random.below(4), () => ({
      box: anyBox(),
      label: random.below(5),
      score: score(),
    }));
    return { objects, detections: [...near, ...stray].filter(({ label }) => label !== 3) };
  });

  const metric = new CocoMetric();
  for (const [index, image] of images.entries()) metric.add({ ...image, id: index + 1 }, image.detections);
  const categoryIds = some(5, (_, label) => 10 * label + 1);
  await metric.writeResults(folder.path('results.json'), { categoryIds });
  const annotations = images
    .flatMap(({ objects }, index) => objects.map((each) => ({ ...each, image_id: index + 1 })))
    .map(({ box, label, crowd, image_id }, index) => {
      const bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]];
      return { id: index + 1, image_id, category_id: categoryIds[label], bbox, area: areaOf(box), iscrowd: +crowd };
    });
  const truth = {
    info: {},
    images: images.map((_, index) => ({ id: index + 1 })),
    categories: categoryIds.map((id) => ({ id })),
    annotations,
  };
  const theirs = python('models', 'average_precision', truth, folder.path('results.json'));
  const near = (values: number[]) => values.map((value) => (value < 0 ? Number.NaN : expect.closeTo(value, 10)));
  // pycocotools has the first two the other way round.
  const [loose, strict, ...rest] = Object.values(metric.scores());
  expect(strict).toBeGreaterThan(0.01);
  expect([strict, loose, ...rest]).toEqual(near(theirs.figures));
  expect(Array.from(metric.byClass().values(), (own) => own['mAP@0.5:0.95'])).toEqual(near(theirs.byClass));
});
