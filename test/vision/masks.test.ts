import { crc32, deflateSync } from 'node:zlib';
import { openDataset } from 'halfcore/vision';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { plain, refusal, useTrees } from './support.ts';

const tree = useTrees();
const IMAGE = await plain(6, 2).png().toBuffer();

/** 6×2, whose right third has the colour. */
const third = (colour: string) => plain(2, 2, colour).extend({ left: 4 });
const greys = (...row: number[]) =>
  sharp(Uint8Array.of(...row, ...row), { raw: { width: 6, height: 2, channels: 1 } })
    .toColourspace('b-w')
    .png()
    .toBuffer();

/** sharp chooses its own indices, so this writes the file itself. */
function indexed(row: number[], colours: Record<number, number[]>): Buffer {
  const word = (value: number) => Buffer.from(Uint32Array.of(value).buffer).swap32();
  const chunk = (type: string, data: Uint8Array) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  return Buffer.concat([
    IMAGE.subarray(0, 8),
    chunk('IHDR', Buffer.concat([word(6), word(2), Buffer.of(8, 3, 0, 0, 0)])),
    chunk('PLTE', Buffer.from(Array.from({ length: 256 }, (_, index) => colours[index] ?? [0, 0, 0]).flat())),
    chunk('IDAT', deflateSync(Buffer.of(0, ...row, 0, ...row))),
    chunk('IEND', Buffer.of()),
  ]);
}

const open = (mask: Uint8Array, name = 'a.png') =>
  openDataset(
    tree({
      'images/a.PNG': IMAGE,
      'images/Thumbs.db': 'left by a file browser',
      'images/._a.PNG': '',
      [`masks/${name}`]: mask,
    }),
  );

const firstRow = async (dataset) => [...(await dataset.load(0)).mask.subarray(0, 6)];

test.each([
  ['0 and 255', () => third('white').toColourspace('b-w').png(), '255'],
  ['class numbers', () => third('#020202').toColourspace('b-w').png(), '2'],
  ['one bit', () => third('white').png({ colours: 2 }), '255'],
  ['a palette', () => third('#800000').png({ palette: true }), '#800000'],
  ['a clear background', () => plain(2, 2).ensureAlpha().extend({ left: 4, background: '#ffffff00' }).png(), '#ff0000'],
])('masks of %s have one class', async (_, mask, name) => {
  const dataset = await open(await mask().toBuffer());
  expect(dataset).toMatchObject({ classes: [name], length: 1 });
  expect(await firstRow(dataset)).toEqual([0, 0, 0, 0, 1, 1]);
});

test("a palette's indices are the classes, though index 0 is not black", async () => {
  const dataset = await open(indexed([0, 0, 2, 2, 1, 1], { 0: [68, 1, 84], 1: [250, 0, 0], 2: [0, 9, 0] }));
  expect([dataset.classes, await firstRow(dataset)]).toEqual([
    ['#fa0000', '#000900'],
    [0, 0, 2, 2, 1, 1],
  ]);
});

test.each([
  ['index 0', [0, 0, 0, 0, 1, 1], '0', /black class/],
  ['black', [1, 1, 1, 1, 0, 0], '255', /colours are the classes/],
])(
  'of a white index 0 and a black index 1, %s is the background if it is the larger, with a warning',
  async (_, row, name, warning) => {
    const dataset = await open(indexed(row, { 0: [255, 255, 255] }));
    expect(dataset).toMatchObject({ classes: [name], warnings: [expect.stringMatching(warning)] });
    expect(await firstRow(dataset)).toEqual([0, 0, 0, 0, 1, 1]);
  },
);

test.each([
  ['levels', () => greys(0, 1, 1, 255, 2, 2)],
  ["VOC's palette", () => indexed([0, 1, 1, 255, 2, 2], { 1: [128, 0, 0], 2: [0, 128, 0], 255: [224, 224, 192] })],
])('an outline of 255 among %s is ignored', async (_, mask) => {
  const dataset = await open(await mask());
  expect([dataset.classes.length, await firstRow(dataset), dataset.warnings]).toEqual([2, [0, 1, 1, 255, 2, 2], []]);
});

test("a canvas's padding is ignored", async () => {
  const { mask } = await (await open(await greys(0, 0, 1, 1, 2, 2))).load(0, [3, 2]);
  expect([...mask]).toEqual([0, 1, 2, 255, 255, 255]);
});

test('a name may end in _mask, and a smoothed edge gets a warning', async () => {
  const dataset = await open(await greys(0, 0, 128, 255, 255, 255), 'a_mask.png');
  expect(dataset.classes).toEqual(['128', '255']);
  expect(dataset.warnings).toEqual([expect.stringMatching(/smoothed.*\n {2}128, as in .*a_mask.png$/)]);
});

test.each([
  ['folders', (split: string, name: string) => [`images/${split}/${name}.png`, `masks/${split}/${name}.png`], {}],
  [
    "VOC's lists",
    (_: string, name: string) => [`JPEGImages/${name}.png`, `SegmentationClass/${name}.png`],
    {
      'ImageSets/Segmentation/train.txt': 'a',
      'ImageSets/Segmentation/val.txt': 'b',
      'JPEGImages/unlabelled.png': IMAGE,
    },
  ],
])('splits by %s have the same classes', async (_, pathsOf, more) => {
  const [[a, aMask], [b, bMask]] = [pathsOf('train', 'a'), pathsOf('val', 'b')];
  const root = tree({
    [a]: IMAGE,
    [b]: IMAGE,
    [aMask]: await greys(0, 0, 0, 0, 1, 1),
    [bMask]: await greys(0, 0, 0, 0, 2, 2),
    ...more,
  });
  const dataset = await openDataset(root, { split: 'val' });
  expect([dataset.classes, dataset.length, await firstRow(dataset)]).toEqual([['1', '2'], 1, [0, 0, 0, 0, 2, 2]]);
});

test.each([
  ['a missing mask', 'c.png', () => third('white').png(), 'c.png has no image', 'a.PNG has no mask'],
  ['a JPEG mask', 'a.jpg', () => third('white').jpeg(), 'a.jpg is a JPEG'],
  ['a 16-bit mask', 'a.png', () => third('white').toColourspace('grey16').png(), 'a.png has more than 8 bits'],
  ['a mask of another size', 'a.png', () => plain(3, 3).png(), 'a.PNG is 6×2', '3×3'],
  ['masks that are all black', 'a.png', () => third('black').png(), 'nothing to learn'],
])('%s is refused by name', async (_, name, mask, ...mentions) => {
  await expect(open(await mask().toBuffer(), name)).rejects.toEqual(refusal(...mentions));
});
