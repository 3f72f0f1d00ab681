import { join } from 'node:path';
import { openDataset, splitsOf } from 'halfcore/vision';
import { expect, test } from 'vitest';
import { PHOTO, refusal, SAVINGS, samplesOf, useTrees } from './support.ts';

const tree = useTrees();
const LINE = '1 0.5 0.5 0.25 0.5\n';
const OBJECT = { box: [15, 5, 25, 15], label: 1, crowd: false };
const SETTINGS = 'path: /home/other/pets\ntrain: images/train\nval: images/val\ntest:\nnames:\n  0: no\n  1: Bär\n';

const ultralytics = (more = {}) =>
  tree({
    'data.yaml': SETTINGS,
    'images/train/a.jpg': PHOTO,
    'images/train/b.jpg': PHOTO,
    'images/val/c.jpg': PHOTO,
    'labels/train/a.txt': LINE,
    'labels/train/b.txt': '',
    'labels/val/c.txt': LINE,
    ...more,
  });

test.each(SAVINGS)("Ultralytics's layout loads from %s, by its folder or its YAML file", async (_, save) => {
  const root = ultralytics({ 'data.yaml': save(SETTINGS), 'labels/train/a.txt': save(`${LINE}\n`) });
  for (const path of [root, join(root, 'data.yaml')]) {
    expect(await splitsOf(path)).toEqual(['train', 'val']);
    const dataset = await openDataset(path, { split: 'train' });
    expect(dataset).toMatchObject({ classes: ['no', 'Bär'], warnings: [] });
    expect(await samplesOf(dataset)).toMatchObject([
      { id: 'a', objects: [OBJECT] },
      { id: 'b', objects: [] },
    ]);
    expect((await openDataset(path)).length).toBe(3);
  }
});

test.each([
  [
    "Roboflow's",
    {
      'data.yaml': "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['x', 'y']",
      'train/images/a.jpg': PHOTO,
      'train/labels/a.txt': LINE,
    },
    'train',
    ['x', 'y'],
  ],
  [
    "CVAT's Darknet",
    {
      'obj.names': 'x\ny\n',
      'train.txt': 'data/obj_train_data/a.jpg',
      'obj_train_data/a.jpg': PHOTO,
      'obj_train_data/a.txt': LINE,
    },
    'train',
    ['x', 'y'],
  ],
  [
    "Label Studio's",
    { 'classes.txt': 'x\ny', 'notes.json': '{}', 'images/a.jpg': PHOTO, 'labels/a.txt': LINE },
    undefined,
    ['x', 'y'],
  ],
  [
    'a nameless',
    { 'train/a.jpg': PHOTO, 'train/a.txt': LINE, 'val/b.jpg': PHOTO, 'val/b.txt': '2 .5 .5 .1 .1' },
    'train',
    ['0', '1', '2'],
  ],
])('%s layout loads', async (_, files, split, classes) => {
  const dataset = await openDataset(tree(files), { split });
  expect([dataset.classes, dataset.warnings.length]).toEqual([classes, classes[0] === '0' ? 1 : 0]);
  expect(await samplesOf(dataset)).toMatchObject([{ objects: [OBJECT] }]);
});

test.each([
  ['tabs, and a class with a point', '1.0\t0.5\t5e-1\t.25\t0.5'],
  ['a confidence', '1 0.5 0.5 0.25 0.5 0.93'],
  ['a polygon', '1 0.375 0.25 0.625 0.5 0.5 0.75'],
])('a line with %s gives its box', async (_, line) => {
  expect(
    (await (await openDataset(ultralytics({ 'labels/val/c.txt': line }), { split: 'val' })).load(0)).objects,
  ).toEqual([OBJECT]);
});

test('an image with no label file is background, with a warning', async () => {
  const dataset = await openDataset(ultralytics({ 'images/val/d.jpg': PHOTO }), { split: 'val' });
  expect(dataset).toMatchObject({ length: 2, warnings: [expect.stringMatching(/background.*d.jpg/s)] });
});

test.each([
  ['pixels', { 'labels/val/c.txt': `${LINE}1 20 10 10 10` }, 'line 2 of .*c.txt', 'not in fractions'],
  ['decimal commas', { 'labels/val/c.txt': '1 0,5 0,5 0,2 0,2' }, 'line 1 of .*c.txt', 'decimal points'],
  ['a class past the names', { 'labels/val/c.txt': '2 .5 .5 .1 .1' }, 'class 2, but they go from 0 to 1'],
  ['a count that differs from the names', { 'data.yaml': `${SETTINGS}nc: 3` }, '2 names, but its nc is 3'],
  ['a gap in the names', { 'data.yaml': `${SETTINGS}  5: z` }, 'no gaps'],
  ['empty files of names', { 'data.yaml': '', 'classes.txt': '' }, 'classes.txt should name a class'],
  ['broken YAML', { 'data.yaml': 'names: [a' }, 'cannot be read as YAML'],
])('%s are refused by name', (_, files, ...mentions) =>
  expect(openDataset(ultralytics(files))).rejects.toEqual(refusal(...mentions)),
);
