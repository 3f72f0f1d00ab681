import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { openDataset, splitsOf } from 'halfcore/vision';
import { describe, expect, test } from 'vitest';
import { PHOTO, pixelOf, plain, refusal, SAVINGS, samplesOf, useTrees } from './support.ts';

const tree = useTrees();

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

const IMAGES = {
  'wide.png': await plain(40, 20).ensureAlpha().png().toBuffer(),
  'grey.png': await plain(10, 10, '#808080').toColourspace('b-w').png().toBuffer(),
  // Stored as 20×40 with a blue top, and shown as 40×20 with a blue right side.
  'turned.jpg': await plain(20, 24)
    .extend({ top: 16, background: 'blue' })
    .withMetadata({ orientation: 6 })
    .jpeg()
    .toBuffer(),
  'upside-down.jpg': await plain(40, 20).withMetadata({ orientation: 3 }).jpeg().toBuffer(),
  'text.png': 'not an image',
};

function open(content) {
  const root = tree({ ...IMAGES, 'coco.json': Buffer.isBuffer(content) ? content : JSON.stringify(content) });
  return openDataset(join(root, 'coco.json'));
}

const objectsOf = async (dataset) => (await dataset.load(1)).objects;

describe('a COCO file', () => {
  test.each(SAVINGS)('loads from %s, with its own ids and sizes, and an image without boxes', async (_, save) => {
    const dataset = await open(save(JSON.stringify(document(), null, 1)));
    expect(dataset).toMatchObject({ classes: ['cat', 'Bär'], categoryIds: [7, 90], length: 2, warnings: [] });
    const [grey, wide] = await samplesOf(dataset);
    expect(grey).toMatchObject({ id: 3, width: 10, height: 10, objects: [] });
    expect(wide).toMatchObject({
      id: 20,
      width: 40,
      height: 20,
      objects: [{ box: [4, 2, 14, 10], label: 1, crowd: false }],
    });
    expect([pixelOf(grey, 9, 9), pixelOf(wide, 39, 19), wide.pixels.length]).toEqual([
      [128, 128, 128],
      [255, 0, 0],
      2400,
    ]);
  });

  test('scales an image and its boxes into the top left of a canvas', async () => {
    const sample = await (await open(document())).load(1, [20, 16]);
    expect(sample).toMatchObject({ width: 20, height: 16, content: [20, 10], objects: [{ box: [2, 1, 7, 5] }] });
    expect([pixelOf(sample, 19, 9), pixelOf(sample, 19, 10)]).toEqual([
      [255, 0, 0],
      [0, 0, 0],
    ]);
    expect(sample.original.place([2, 1, 7, 5])).toEqual([4, 2, 14, 10]);
  });

  test('cuts a box to its image, keeps the crowd flag, and takes numbers as text', async () => {
    const dataset = await open(document({ bbox: [-2, '10', '50.0', 11], iscrowd: 1, image_id: '20' }));
    expect(await objectsOf(dataset)).toEqual([{ box: [0, 10, 40, 20], label: 1, crowd: true }]);
  });

  test.each([
    ['as it is shown', 40, 20, [24, 0, 16, 20]],
    ['as it is stored', 20, 40, [0, 0, 20, 16]],
  ])('stands a photo upright that was labelled %s, and its box with it', async (_, width, height, bbox) => {
    const dataset = await open(document({ bbox }, { file_name: 'turned.jpg', width, height }));
    const sample = await dataset.load(1);
    expect(sample).toMatchObject({ width: 40, height: 20, objects: [{ box: [24, 0, 40, 20] }] });
    expect(pixelOf(sample, 36, 10)[2]).toBeGreaterThan(240);
    expect(sample.original.place([24, 0, 40, 20])).toEqual([bbox[0], 0, bbox[0] + bbox[2], bbox[3]]);
    expect(dataset.warnings).toEqual([]);
  });

  test.each([
    ['a box with no area', document({ bbox: [4, 2, 0, 8] }), [], /left out.*annotation 5 .*wide.png.*no area/s],
    ['boxes that are all fractions', document({ bbox: [0.25, 0.5, 0.5, 0.25] }), [[10, 10, 30, 15]], /fractions/],
    [
      "CVAT's rotation",
      document({ bbox: [10, 8, 10, 4], attributes: { rotation: 90 } }),
      [[13, 5, 17, 15]],
      /rotated.*annotation 5/s,
    ],
    [
      'a turned photo whose boxes could be either way',
      document({}, { file_name: 'upside-down.jpg' }),
      [[4, 2, 14, 10]],
      /EXIF.*upside-down.jpg/s,
    ],
  ])('warns of %s', async (_, content, boxes, warning) => {
    const dataset = await open(content);
    expect((await objectsOf(dataset)).map(({ box }) => box.map((edge) => +edge.toFixed(6)))).toEqual(boxes);
    expect(dataset.warnings).toEqual([expect.stringMatching(warning)]);
  });

  test('keeps ids apart that a double would round to one', async () => {
    const text = JSON.stringify(document())
      .replace(/id":20\b/g, 'id":20260314093000002')
      .replace('"id":3', '"id":20260314093000001');
    const samples = await samplesOf(await open(Buffer.from(text)));
    expect(samples.map(({ id, objects }) => [id, objects.length])).toEqual([
      ['20260314093000001', 0],
      ['20260314093000002', 1],
    ]);
  });

  test('that is too large for a string is refused for that', async () => {
    const path = join(tree({ 'large.json': '{' }), 'large.json');
    truncateSync(path, 540e6);
    await expect(openDataset(path)).rejects.toEqual(refusal('large.json is too large: it has 540 MB'));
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
  ])('with %s is refused by name', (_, content, ...mentions) =>
    expect(open(content)).rejects.toEqual(refusal(...mentions)),
  );
});

describe("a tool's own layout", () => {
  const one = (file_name: string, more = {}) =>
    JSON.stringify({
      images: [{ id: 1, file_name }],
      categories: [{ id: 1, name: 'cat', supercategory: 'pets' }],
      annotations: [{ image_id: 1, category_id: 1, bbox: [1, 2, 3, 4] }],
      ...more,
    });

  test.each([
    [
      "Label Studio's, with another machine's paths",
      'result.json',
      '..\\..\\studio\\media\\upload\\3\\a.jpg',
      'images/a.jpg',
    ],
    ["CVAT's", 'annotations/instances_default.json', 'a.jpg', 'images/default/a.jpg'],
    ["COCO's", 'annotations/instances_val2017.json', 'a.jpg', 'val2017/a.jpg'],
    ["FiftyOne's", 'labels.json', 'a.jpg', 'data/a.jpg'],
    ["a Mac's, with decomposed names", 'coco.json', 'bär.jpg', 'bär.jpg'.normalize('NFD')],
  ])('opens by its file and by its folder: %s', async (_, file, written, image) => {
    const root = tree({ [file]: one(written), [image]: PHOTO });
    for (const path of [root, join(root, file)])
      expect((await (await openDataset(path)).load(0)).objects).toEqual([
        { box: [1, 2, 4, 6], label: 0, crowd: false },
      ]);
  });

  test("Roboflow's has its splits, and no class for its root category", async () => {
    const categories = [
      { id: 0, name: 'pets', supercategory: 'none' },
      { id: 1, name: 'cat', supercategory: 'pets' },
    ];
    const split = (name: string) => ({
      [`${name}/_annotations.coco.json`]: one(`${name}.jpg`, { categories }),
      [`${name}/${name}.jpg`]: PHOTO,
    });
    const root = tree({ ...split('train'), ...split('valid') });
    expect(await splitsOf(root)).toEqual(['train', 'valid']);
    expect(await openDataset(root, { split: 'val' })).toMatchObject({ classes: ['cat'], categoryIds: [1], length: 1 });
    await expect(openDataset(root)).rejects.toEqual(refusal('name a split'));
    await expect(openDataset(root, { split: 'test' })).rejects.toEqual(refusal("no split 'test': it has train, valid"));
  });

  test('`images` says where the images are', async () => {
    const [labels, images] = [tree({ 'coco.json': one('a.jpg') }), tree({ 'a.jpg': PHOTO })];
    expect((await openDataset(labels, { images })).length).toBe(1);
  });

  test('two paths that would fall back to one file are refused', async () => {
    const images = ['x/a.jpg', 'y/a.jpg'].map((file_name, id) => ({ id, file_name }));
    await expect(openDataset(tree({ 'coco.json': one('', { images }), 'a.jpg': PHOTO }))).rejects.toEqual(
      refusal('only one can be'),
    );
  });
});

test.each([
  ['a path that is not there', () => openDataset('absent'), 'absent cannot be read'],
  ['a folder of no known form', () => openDataset(tree({ 'a.jpg': PHOTO })), 'should be a COCO JSON file'],
  ['a misspelt option', () => openDataset('.', { splt: 'train' }), "unknown option 'splt'"],
  ['an index past the end', async () => (await open(document())).load(2), 'no image 2 in a data set of 2'],
])('%s is named', (_, attempt, message) => expect(attempt()).rejects.toEqual(refusal(message)));
