import { openDataset, splitsOf } from 'halfcore/vision';
import { expect, test } from 'vitest';
import { PHOTO, refusal, SAVINGS, samplesOf, useTrees } from './support.ts';

const tree = useTrees();

const object = (name: string, [xmin, ymin, xmax, ymax] = [4, 2, 14, 10], more = '') =>
  `<object><name>${name}</name>${more}<bndbox><xmin>${xmin}</xmin><ymin>${ymin}</ymin><xmax>${xmax}</xmax><ymax>${ymax}</ymax></bndbox></object>`;

const annotation = (objects: string, width = 40) =>
  `<?xml version="1.0"?>\n<annotation>\n<filename>old name.jpg</filename>\n<size><width>${width}</width><height>20</height></size>\n${objects}\n</annotation>\n`;

const devkit = (more = {}) =>
  tree({
    'Annotations/a.xml': annotation(object('R&amp;B') + object('007', [0, 0, 5.5, 5], '<difficult>1</difficult>')),
    'Annotations/b.xml': annotation(object('Bär')),
    'Annotations/c.xml': annotation(''),
    ...Object.fromEntries(['a', 'b', 'c'].map((name) => [`JPEGImages/${name}.jpg`, PHOTO])),
    'ImageSets/Main/train.txt': 'c\na\n',
    'ImageSets/Main/test.txt': 'b\n',
    'ImageSets/Main/Bär_train.txt': 'a -1\nc -1\n',
    ...more,
  });

test("VOC's own layout has its splits, each with every class", async () => {
  const root = devkit();
  expect(await splitsOf(root)).toEqual(['test', 'train']);
  const [all, train, held] = await Promise.all(
    [undefined, 'train', 'test'].map((split) => openDataset(root, { split })),
  );
  for (const { classes } of [all, train, held]) expect(classes).toEqual(['007', 'Bär', 'R&B']);
  expect(all.length).toBe(3);
  expect(await samplesOf(train)).toMatchObject([
    { id: 'c', objects: [] },
    {
      id: 'a',
      width: 40,
      height: 20,
      objects: [
        { box: [4, 2, 14, 10], label: 2, crowd: false },
        { box: [0, 0, 5.5, 5], label: 0, crowd: true },
      ],
    },
  ]);
});

test.each(SAVINGS)('labels and lists load from %s', async (_, save) => {
  const root = devkit({
    'Annotations/b.xml': save(annotation(object('Bär'))),
    'ImageSets/Main/test.txt': save('\nb \n'),
  });
  expect(await samplesOf(await openDataset(root, { split: 'test' }))).toMatchObject([
    { id: 'b', objects: [{ label: 1 }] },
  ]);
});

test("labels beside their images, in a folder for each split, as labelImg's and Roboflow's are", async () => {
  const split = (name: string) => ({ [`${name}/a.xml`]: annotation(object(name)), [`${name}/a.JPG`]: PHOTO });
  const dataset = await openDataset(tree({ ...split('train'), ...split('valid'), '__MACOSX/._a.xml': '\0' }), {
    split: 'valid',
  });
  expect(dataset.classes).toEqual(['train', 'valid']);
  expect(await samplesOf(dataset)).toMatchObject([{ objects: [{ label: 1 }] }]);
});

test("a person's parts are no objects, and a size of 0 is the image's", async () => {
  const part = object('hand', [1, 1, 2, 2]).replaceAll('object>', 'part>');
  const dataset = await openDataset(
    tree({ 'a.xml': annotation(object('person', undefined, part), 0), 'a.jpg': PHOTO }),
  );
  expect([dataset.classes, (await dataset.load(0)).objects]).toEqual([
    ['person'],
    [{ box: [4, 2, 14, 10], label: 0, crowd: false }],
  ]);
});

test.each([
  ['broken XML', { 'Annotations/b.xml': '<annotation>\n<object></annotation>' }, 'b.xml is not XML: on line 2'],
  [
    'other XML',
    { 'Annotations/b.xml': '<annotations><image/></annotations>' },
    'b.xml is not in the Pascal VOC format',
  ],
  [
    'a decimal comma',
    { 'Annotations/b.xml': annotation(object('x', ['4,5', 2, 14, 10])) },
    'object 1 of .*b.xml',
    'lacks a number',
  ],
  ['no name', { 'Annotations/b.xml': annotation(object('')) }, 'b.xml', 'has no name'],
  ['swapped corners', { 'Annotations/b.xml': annotation(object('x', [14, 2, 4, 10])) }, 'b.xml', 'negative'],
  ['another size', { 'Annotations/b.xml': annotation('', 80) }, 'b.jpg is 40×20', '80×20'],
  ['a name with no labels', { 'ImageSets/Main/test.txt': 'b\nd' }, 'test.txt names d'],
  [
    'labels with no image',
    { 'ImageSets/Main/test.txt': 'd', 'Annotations/d.xml': annotation('') },
    'd.xml has no image',
  ],
])('%s is refused by name', (_, files, ...mentions) =>
  expect(openDataset(devkit(files), { split: 'test' })).rejects.toEqual(refusal(...mentions)),
);
