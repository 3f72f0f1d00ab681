import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import * as hc from 'halfcore';
import sharp from 'sharp';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { openCoco } from '../../examples/common/coco.ts';
import { areaOf, mirrored, overlapOf, split } from '../../examples/common/dataset.ts';
import { trainingBatches } from '../../examples/common/loader.ts';
import { openMasks } from '../../examples/common/masks.ts';
import { normalised } from '../../examples/common/pixels.ts';
import { drawnScenes } from '../../examples/common/scenes.ts';
import { FLOATS } from '../support/device.ts';
import { expectValues } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { scenes } from './support.ts';

const folder = useFolder();
const plain = (width: number, height: number, background = 'red') =>
  sharp({ create: { width, height, channels: 3, background } });
const pixelOf = ({ pixels, size }, x: number, y: number) => [...pixels.subarray(3 * (y * size + x)).subarray(0, 3)];
const refusal = (...mentions: string[]) =>
  expect.objectContaining({ name: 'InputError', message: expect.stringMatching(mentions.join('[^]*')) });

describe('drawn scenes', () => {
  test('have four classes, overlaps, and a fourfold range of sizes', async () => {
    const samples = await scenes(96, 100);
    const objects = samples.flatMap((sample) => sample.objects);
    const sides = objects.map(({ box }) => Math.sqrt(areaOf(box)));
    const overlaps = ({ objects: all }) => all.some((a) => all.some((b) => a !== b && overlapOf(a.box, b.box) > 0));
    expect(new Set(objects.map(({ label }) => label)).size).toBe(4);
    expect(Math.max(...sides) / Math.min(...sides)).toBeGreaterThan(3.7);
    expect(samples.filter(overlaps).length).toBeGreaterThan(40);
  });

  test("keep the front object's box, mask and pixels together when mirrored", async () => {
    for (const sample of await scenes(48, 10)) {
      const mirror = mirrored(sample);
      const { box, label } = mirror.objects.at(-1);
      const [x, y] = [(box[0] + box[2]) >> 1, (box[1] + box[3]) >> 1];
      expect(mirror.mask[48 * y + x]).toBe(1 + label);
      expect(pixelOf(mirror, x, y)).toEqual(pixelOf(sample, 47 - x, y));
    }
  });

  test('are each trained on once an epoch, unless held out', async () => {
    const all = drawnScenes(16, 12);
    const loaded = [];
    const { training } = split({ ...all, load: (index) => all.load(loaded[loaded.push(index) - 1]) }, 3);
    hc.dist.init();
    for await (const batch of trainingBatches(training, { batch: 6, seed: 1, firstStep: 0, steps: 3 }))
      expect(batch).toHaveLength(6);
    const epochs = [loaded.slice(0, 9), loaded.slice(9)];
    for (const epoch of epochs) expect(epoch.toSorted((a, b) => a - b)).toEqual([1, 2, 3, 5, 6, 7, 9, 10, 11]);
    expect(epochs[0]).not.toEqual(epochs[1]);
  });
});

describe('COCO files', () => {
  const document = (annotation = {}, image = {}) => ({
    images: [
      { id: 20, file_name: 'wide.png', width: 40, height: 20, ...image },
      { id: 3, file_name: 'grey.png' },
    ],
    categories: [
      { id: 90, name: 'Bär' },
      { id: 7, name: 'cat' },
    ],
    annotations: [{ id: 5, image_id: 20, category_id: 90, bbox: [4, 2, 10, 8], ...annotation }],
  });
  const open = (content) =>
    openCoco(folder.write('coco.json', Buffer.isBuffer(content) ? content : JSON.stringify(content)), 20);

  beforeAll(async () => {
    await plain(40, 20).ensureAlpha().toFile(folder.path('wide.png'));
    await plain(10, 10, '#808080').toColourspace('grey16').toFile(folder.path('grey.png'));
    await plain(20, 40).withMetadata({ orientation: 6 }).toFile(folder.path('turned.jpg'));
    folder.write('text.png', 'not an image');
  });

  test.each([
    ['UTF-8', (text) => Buffer.from(text)],
    ['UTF-8 with a byte-order mark', (text) => Buffer.from(`\ufeff${text}`)],
    ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ])('load from %s, with sparse ids and an image without boxes', async (_, encode) => {
    const dataset = await open(encode(JSON.stringify(document())));
    const [grey, wide] = [await dataset.load(0), await dataset.load(1)];
    expect([dataset.classes, dataset.length]).toEqual([['cat', 'Bär'], 2]);
    expect([grey.objects, pixelOf(grey, 19, 19)]).toEqual([[], [128, 128, 128]]);
    expect(wide.objects).toEqual([{ box: [2, 1, 7, 5], label: 1, crowd: false }]);
    expect([pixelOf(wide, 19, 9), pixelOf(wide, 19, 10)]).toEqual([
      [255, 0, 0],
      [0, 0, 0],
    ]);
  });

  test('cut a box to its image, keep the crowd flag, and take numbers as text', async () => {
    const dataset = await open(document({ bbox: [-2, '10', '50.0', 11], iscrowd: 1, image_id: '20' }));
    expect((await dataset.load(1)).objects).toEqual([{ box: [0, 5, 20, 10], label: 1, crowd: true }]);
  });

  test.each([
    [40, 20, 19, 0],
    [20, 40, 0, 19],
  ])('turn a photo to the %i×%i that its labels give', async (width, height, x, y) => {
    const sample = await (await open(document({}, { file_name: 'turned.jpg', width, height }))).load(1);
    expect(pixelOf(sample, x, y)[0]).toBeGreaterThan(250);
    expect(pixelOf(sample, y, x)).toEqual([0, 0, 0]);
  });

  test('name a box with no area, and leave it out', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    expect((await (await open(document({ bbox: [4, 2, 0, 8] }))).load(1)).objects).toEqual([]);
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/annotation 5 .*wide.png.*no area/));
    warn.mockRestore();
  });

  test.each([
    ['a missing image', document({}, { file_name: 'gone.png' }), 'image 20, gone.png, is not in'],
    ['a file that is no image', document({}, { file_name: 'text.png' }), 'text.png cannot be read'],
    ['a wrong image size', document({}, { width: 80 }), 'wide.png is 40×20', '80×20'],
    ['a repeated id', document({}, { id: 3 }), 'image id 3 is used twice'],
    ['a negative size', document({ bbox: [4, 2, -1, 8] }), 'annotation 5', 'wide.png', 'negative'],
    ['a short box', document({ bbox: [4, 2, 1] }), 'annotation 5', 'four numbers'],
    ['a null in a box', document({ bbox: [4, 2, null, 1] }), 'annotation 5', 'four numbers'],
    ['a NaN from Python', Buffer.from(JSON.stringify(document()).replace('[4,', '[NaN,')), 'annotation 5', 'NaN'],
    ['a box off the image', document({ bbox: [50, 2, 5, 5] }), 'annotation 5', 'outside the 40×20'],
    ['an unknown category', document({ category_id: 8 }), 'annotation 5', 'category_id, 8'],
    ['an unknown image', document({ image_id: 8 }), 'annotation 5', 'image_id, 8'],
    ['two faults at once', document({ category_id: 8 }, { file_name: 'gone.png' }), 'gone.png', 'category_id'],
    ['a list of results', [{ image_id: 1 }], "'images' should be a list"],
    ['broken JSON', Buffer.from('{"images": ['), 'coco.json cannot be read'],
  ])('name %s', (_, content, ...mentions) => expect(open(content)).rejects.toEqual(refusal(...mentions)));
});

describe('mask folders', () => {
  const path = (name: string) => folder.path(`set/${name}`);
  /** 4×2, whose right half has the colour. */
  const half = (colour: string) => plain(2, 2, colour).extend({ left: 2 });
  const open = () => openMasks(folder.path('set'), 4);

  beforeEach(async () => {
    rmSync(folder.path('set'), { recursive: true, force: true });
    for (const name of ['images', 'masks']) mkdirSync(path(name), { recursive: true });
    for (const name of ['a.JPG', 'b.png']) await plain(4, 2).toFile(path(`images/${name}`));
    for (const name of ['Thumbs.db', '._a.JPG']) folder.write(`set/images/${name}`, 'left by a file browser');
    await plain(4, 2, 'black').toFile(path('masks/b.png'));
  });

  test.each([
    ['0 and 255', () => half('white').toColourspace('b-w'), '255'],
    ['class numbers', () => half('#020202').toColourspace('b-w'), '2'],
    ['one bit', () => half('white').png({ colours: 2 }), '255'],
    ['a palette', () => half('#800000').png({ palette: true }), '#800000'],
    ['a clear background', () => plain(2, 2).ensureAlpha().extend({ left: 2, background: '#ffffff00' }), '#ff0000'],
  ])('load masks of %s', async (_, mask, name) => {
    await mask().toFile(path('masks/a.png'));
    const dataset = await open();
    expect([dataset.classes, dataset.length]).toEqual([[name], 2]);
    expect([...(await dataset.load(0)).mask]).toEqual([0, 0, 1, 1, 0, 0, 1, 1, ...Array(8).fill(0)]);
    expect([...(await dataset.load(1)).mask]).toEqual(Array(16).fill(0));
  });

  test.each([
    ['a missing mask', 'c.png', () => half('white'), 'c.png has no image', 'a.JPG has no mask'],
    ['a JPEG mask', 'a.jpg', () => half('white'), 'a.jpg is a JPEG'],
    ['a 16-bit mask', 'a.png', () => half('white').toColourspace('grey16'), 'a.png has more than 8 bits'],
    ['a mask of another size', 'a.png', () => plain(3, 3), 'a.JPG is 4×2', '3×3'],
    ['masks that are all black', 'a.png', () => half('black'), 'nothing to learn'],
  ])('name %s', async (_, name, mask, ...mentions) => {
    await mask().toFile(path(`masks/${name}`));
    await expect(open()).rejects.toEqual(refusal(...mentions));
  });

  test('pair a name that ends in _mask, and warn of a smoothed edge', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    const levels = Uint8Array.of(0, 128, 255, 255, 0, 128, 255, 255);
    await sharp(levels, { raw: { width: 4, height: 2, channels: 1 } }).toFile(path('masks/a_mask.png'));
    expect((await open()).classes).toEqual(['128', '255']);
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/smoothed.*\n {2}128, as in .*a_mask.png$/));
    warn.mockRestore();
  });

  test('name an image that is damaged after its header', async () => {
    await half('white').toFile(path('masks/a.png'));
    folder.write('set/images/b.png', readFileSync(path('images/b.png')).subarray(0, -24));
    await expect(open().then((dataset) => dataset.load(1))).rejects.toEqual(refusal('b.png cannot be read'));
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
