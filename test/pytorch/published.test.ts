// Published weights on real photos, beside transformers in float64.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { detrLosses, loadDetr, loadViT, normalised, pixelsOf, readImage, ViT } from 'halfcore/vision';
import { beforeAll, describe, expect, test } from 'vitest';
import { root } from '../../scripts/commands.js';
import { useFolder } from '../support/files.ts';
import { relativeError } from '../support/norms.ts';
import { toNd, values } from '../support/tensors.ts';
import { encode, python } from './python.ts';

const folder = useFolder();
const photoFolder = python('resnet', 'photo_folder');
const photosOn = (canvas, ...names: string[]) =>
  Promise.all(names.map((name) => readImage(join(photoFolder, name), canvas)));

/** Float32 is within 1e-4, and float16 within twice PyTorch's own error. */
function expectToMatch(label: string, dtype: string, ours: hc.Tensor, exact, half): void {
  const error = relativeError(values(ours), [...exact.data]);
  const limit = dtype === 'float32' ? 1e-4 : 2 * relativeError([...half.data], [...exact.data]);
  console.log(`${label}, ${dtype}: relative L2 error ${error.toExponential(1)}, of ${limit.toExponential(1)} allowed`);
  expect.soft(error, label).toBeLessThan(limit);
}

describe('google/vit-base-patch16-224', () => {
  let [images, theirs] = [];
  beforeAll(async () => {
    images = normalised(pixelsOf(await photosOn([224, 224], 'chelsea.png', 'coffee.png')), 'float32', ViT.statistics);
    theirs = python('published', 'vit', 'google/vit-base-patch16-224', encode(toNd(images)));
  });

  test.each(['float32', 'float16'])(
    "gives transformers' logits in %s, and names what the photos show",
    async (dtype) => {
      const { model, classes } = await loadViT();
      const logits = hc.noGrad(() => model.to(dtype).forward(images.to(dtype)));
      expectToMatch('ViT', dtype, logits, theirs.exact, theirs.half);
      expect(values(logits.argmax({ dim: 1 })).map((label) => classes[label])).toEqual([
        expect.stringMatching(/cat/),
        expect.stringMatching(/espresso/),
      ]);
    },
  );
});

describe('facebook/detr-resnet-50', () => {
  const CANVAS = [480, 352];
  const samples = [
    [{ box: [5, 2, 420, 315], label: 17 }],
    [
      { box: [135, 15, 330, 245], label: 47 },
      { box: [255, 50, 345, 260], label: 50 },
      { box: [0, 0, 480, 320], label: 67 },
    ],
    [],
  ].map((objects) => ({ objects }));
  let [images, mask, theirs] = [];

  beforeAll(async () => {
    const photos = await photosOn(CANVAS, 'chelsea.png', 'coffee.png', 'astronaut.png');
    images = normalised(pixelsOf(photos), 'float32');
    mask = hc
      .stack(
        photos.map(({ content: [width, height] }) =>
          hc.ones([height, width]).pad([
            [0, CANVAS[1] - height],
            [0, CANVAS[0] - width],
          ]),
        ),
      )
      .gt(0);
    const objects = samples.map(({ objects: own }) => ({
      labels: own.map(({ label }) => label),
      boxes: own.map(({ box: [left, top, right, bottom] }) =>
        [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top].map(
          (value, place) => value / CANVAS[place % 2],
        ),
      ),
    }));
    theirs = python(
      'published',
      'detr',
      'facebook/detr-resnet-50',
      encode(toNd(images)),
      encode(toNd(mask), 'bool'),
      objects,
    );
  });

  test.each(['float32', 'float16'])(
    "gives transformers' logits, boxes and loss in %s, on padded photos",
    async (dtype) => {
      const { model } = await loadDetr();
      const output = hc.noGrad(() => model.to(dtype).forward(images.to(dtype), mask));
      const ours = { ...output, loss: model.loss(output, model.targets(samples)) };
      for (const name of ['logits', 'boxes', 'loss'])
        expectToMatch(`DETR's ${name}`, dtype, ours[name], theirs.exact[name], theirs.half[name]);
    },
  );

  test("gives each of transformers' losses from its outputs", async () => {
    const { logits, boxes, parts } = theirs.exact;
    const tensorOf = ({ data, shape }) => hc.tensor(Float32Array.from(data), { shape });
    const { model } = await loadDetr();
    const ours = detrLosses(
      { image: CANVAS, logits: tensorOf(logits), boxes: tensorOf(boxes) },
      model.targets(samples),
    );
    const wanted = [parts.loss_ce.data[0], 5 * parts.loss_bbox.data[0], 2 * parts.loss_giou.data[0]];
    expect(Object.values(ours).map((loss) => loss.item())).toEqual(wanted.map((loss) => expect.closeTo(loss, 5)));
  });

  test('`npm run detect` finds the cat', () => {
    const args = [join(root, 'compiled/examples/detect/main.js'), join(photoFolder, 'chelsea.png')];
    const { status, stdout } = spawnSync(process.execPath, args, { cwd: folder.path(''), encoding: 'utf8' });
    expect([status, stdout]).toEqual([0, expect.stringMatching(/[01]\.\d\d {2}cat {2}at /)]);
  });
});
