import { join } from 'node:path';
import * as hc from 'halfcore';
import { loadResNet, normalised } from 'halfcore/vision';
import { beforeAll, describe, expect, test } from 'vitest';
import { weightsFile } from '../../dist/vision/weights/load.js';
import { readPixels } from '../../examples/resnet/images.ts';
import { imageNetLabels } from '../../examples/resnet/labels.ts';
import { relativeError } from '../support/norms.ts';
import { toNd, values } from '../support/tensors.ts';
import { encode, python } from './python.ts';

const PHOTOS = { 'chelsea.png': /cat/, 'coffee.png': /espresso/, 'motorcycle_left.png': /moped|scooter|disk brake/ };
const LIMITS = { float32: 1e-4, float16: 1e-2 };

const photoFolder = python('resnet', 'photo_folder');
const pixels = await Promise.all(Object.keys(PHOTOS).map((name) => readPixels(join(photoFolder, name))));
const images = normalised(hc.stack(pixels, 0), 'float32');

describe.each([18, 50])('timm/resnet%i.a1_in1k', (depth) => {
  const shared = { file: '', expected: [] };

  beforeAll(async () => {
    shared.file = await weightsFile(`timm/resnet${depth}.a1_in1k`);
    shared.expected = [...python('resnet', 'logits', depth, shared.file, encode(toNd(images))).data];
  });

  test.each([
    ['float32', 'unfolded'],
    ['float32', 'folded'],
    ['float16', 'unfolded'],
    ['float16', 'folded'],
  ])("gives PyTorch's logits in %s, %s, and names what the photos show", async (dtype, folding) => {
    const model = await loadResNet(shared.file);
    if (folding === 'folded') model.fold();
    const logits = hc.scope(() => hc.noGrad(() => model.to(dtype).forward(images.to(dtype))));
    const error = relativeError(values(logits), shared.expected);
    console.log(`ResNet-${depth}, ${dtype}, ${folding}: relative L2 error ${error.toExponential(1)}`);
    expect(logits.dtype).toBe(dtype);
    expect(error).toBeLessThan(LIMITS[dtype]);
    const labels = await imageNetLabels();
    const named = values(logits.argmax({ dim: 1 })).map((label) => labels[label]);
    expect(named).toEqual(Object.values(PHOTOS).map((pattern) => expect.stringMatching(pattern)));
  });
});
