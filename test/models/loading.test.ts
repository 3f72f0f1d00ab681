import * as hc from 'halfcore';
import {
  augmented,
  augmentedMasks,
  drawnScenes,
  holdOut,
  normalised,
  orderedBatches,
  pixelsOf,
  trainingBatches,
  transformsOf,
} from 'halfcore/vision';
import { describe, expect, test } from 'vitest';
import { areaOf, overlapOf } from '../../dist/vision/data/dataset.js';
import { FLOATS } from '../support/device.ts';
import { expectValues } from '../support/expect.ts';
import { scenes } from './support.ts';

async function collect(batches) {
  const all = [];
  for await (const batch of batches) all.push(batch);
  return all;
}

const idsOf = (samples) => samples.map(({ id }) => id);

test('drawn scenes have four classes, overlaps, and a fourfold range of sizes', async () => {
  const samples = await scenes(96, 100);
  const objects = samples.flatMap((sample) => sample.objects);
  const sides = objects.map(({ box }) => Math.sqrt(areaOf(box)));
  const overlaps = ({ objects: all }) => all.some((a) => all.some((b) => a !== b && overlapOf(a.box, b.box) > 0));
  expect(new Set(objects.map(({ label }) => label)).size).toBe(4);
  expect(Math.max(...sides) / Math.min(...sides)).toBeGreaterThan(3.7);
  expect(samples.filter(overlaps).length).toBeGreaterThan(40);
});

describe('batches', () => {
  test('hold each image once an epoch, unless it is held out', async () => {
    const { training } = holdOut(drawnScenes(16, 12), 3);
    const ids = idsOf((await collect(trainingBatches(training, { size: 16, batch: 6, steps: 3 }))).flat());
    const epochs = [ids.slice(0, 9), ids.slice(9)];
    for (const epoch of epochs) expect(epoch.toSorted((a, b) => a - b)).toEqual([1, 2, 3, 5, 6, 7, 9, 10, 11]);
    expect(epochs[0]).not.toEqual(epochs[1]);
  });

  test('of a resumed run are those of the whole one, transforms included', async () => {
    const options = { size: [24, 16], batch: 3, steps: 6, augment: { mirror: true, scale: [0.5, 2], colour: 0.2 } };
    const run = async (more) =>
      (await collect(trainingBatches(drawnScenes(16, 7), { ...options, ...more }))).map((batch) =>
        batch.map(({ original, ...rest }) => rest),
      );
    const whole = await run({});
    expect(await run({ firstStep: 4 })).toEqual(whole.slice(4));
    expect(await run({ seed: 2 })).not.toEqual(whole);
    expect(pixelsOf(whole[0]).shape).toEqual([3, 16, 24, 3]);
  });

  test('load ahead, but not far, and throw a failure at its own turn', async () => {
    const [all, asked] = [drawnScenes(8, 20), []];
    const load = async (index: number) =>
      asked.push(index) && index === 2 ? Promise.reject(new Error('lost')) : all.load(index);
    const batches = orderedBatches({ ...all, load }, { size: 8, batch: 1 })[Symbol.asyncIterator]();
    expect([idsOf((await batches.next()).value), asked]).toEqual([[0], [0, 1, 2]]);
    expect(idsOf((await batches.next()).value)).toEqual([1]);
    await expect(batches.next()).rejects.toThrow('lost');
  });

  test.each([
    [{ size: 0 }, "size's width"],
    [{ batch: 1.5 }, 'batch'],
    [{ augment: { color: 0.1 } }, "unknown option 'color'"],
    [{ augment: { scale: [2, 1] } }, 'scale'],
  ])('refuse %j', (options, message) => {
    expect(() => trainingBatches(drawnScenes(8), { size: 8, batch: 1, steps: 1, ...options })).toThrow(message);
  });
});

describe('augmentation', () => {
  const [WIDTH, HEIGHT, BOX] = [32, 24, [6, 4, 20, 14]];
  const isIn = ([left, top, right, bottom]: number[], pixel: number, margin = 0) => {
    const [x, y] = [(pixel % WIDTH) + 0.5, Math.floor(pixel / WIDTH) + 0.5];
    return x > left - margin && x < right + margin && y > top - margin && y < bottom + margin;
  };
  const mask = Uint8Array.from({ length: WIDTH * HEIGHT }, (_, pixel) => +isIn(BOX, pixel));
  const pixels = Uint8Array.from([...mask].flatMap((value) => (value ? [200, 100, 40] : [0, 0, 0])));
  const sample = { id: 0, width: WIDTH, height: HEIGHT, pixels, mask, objects: [{ box: BOX, label: 0 }] };
  const dataset = { classes: ['a'], length: 1, warnings: [], load: async () => sample };

  async function draw(augment) {
    const [samples] = await collect(trainingBatches(dataset, { size: [WIDTH, HEIGHT], batch: 8, steps: 1, augment }));
    const transforms = transformsOf(samples);
    const masks = hc.tensor(
      samples.map((each) => each.mask),
      { shape: [8, HEIGHT, WIDTH] },
    );
    return {
      samples,
      images: augmented(pixelsOf(samples), transforms).reshape([8, -1, 3]).toArray(),
      masks: augmentedMasks(masks, transforms).reshape([8, -1]).toArray(),
    };
  }

  test.each([[{ mirror: true }], [{ flip: true }], [{ mirror: true, flip: true, scale: [0.6, 1.5] }]])(
    '%j moves pixels, boxes and masks together',
    async (augment) => {
      const { samples, images, masks } = await draw(augment);
      expect(new Set(samples.map(({ objects }) => `${objects[0].box}`)).size).toBeGreaterThan(1);
      for (const [index, { objects }] of samples.entries()) {
        const [{ box }] = objects;
        // Interpolation blurs the edge.
        const isWrong = (isObject: boolean, pixel: number) =>
          isObject ? !isIn(box, pixel, 0.5) : isIn(box, pixel, -0.5);
        expect(images[index].filter(([red], pixel) => isWrong(red > 100, pixel))).toEqual([]);
        expect(masks[index].filter((value, pixel) => isWrong(value === 1, pixel))).toEqual([]);
      }
    },
  );

  test('what a zoom brings into view is ignored', async () => {
    const { masks } = await draw({ scale: [0.5, 0.5] });
    for (const each of masks) expect(each.filter((value) => value !== 255)).toHaveLength((WIDTH * HEIGHT) / 4);
  });

  test('colours change by the factors that were drawn', async () => {
    const { samples, images } = await draw({ colour: 0.2 });
    const grey = 0.299 * 200 + 0.587 * 100 + 0.114 * 40;
    for (const [index, { transform }] of samples.entries()) {
      const [brightness, contrast, saturation] = transform.colour;
      expect(images[index][8 * WIDTH + 10][1]).toBeCloseTo(
        (((100 - grey) * saturation + grey - 128) * contrast + 128) * brightness,
        3,
      );
    }
    expect(new Set(samples.map(({ transform }) => `${transform.colour}`)).size).toBe(8);
  });
});

test.each(FLOATS)('every level of every channel is normalised to the nearest %s', (dtype) => {
  const [MEAN, DEVIATION] = [
    [0.485, 0.456, 0.406],
    [0.229, 0.224, 0.225],
  ];
  const levels = Uint8Array.from({ length: 768 }, (_, index) => Math.floor(index / 3));
  const wanted = Array.from(levels, (level, index) => (level / 255 - MEAN[index % 3]) / DEVIATION[index % 3]);
  expectValues(normalised(hc.tensor(levels, { shape: [1, 16, 16, 3] }), dtype).permute([0, 2, 3, 1]), wanted);
});
