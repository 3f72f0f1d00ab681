import * as hc from 'halfcore';
import { loadResNet, ResNet } from 'halfcore/vision';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { weightsFile } from '../../dist/vision/weights/load.js';
import { readPixels } from '../../examples/resnet/images.ts';
import { readLabels } from '../../examples/resnet/labels.ts';
import { simulated } from '../support/device.ts';
import { useFolder } from '../support/files.ts';
import { relativeError } from '../support/norms.ts';
import { values } from '../support/tensors.ts';

const folder = useFolder();
const RUST = [180, 90, 60];
const WHITE = [255, 255, 255];
const GREY = [128, 128, 128];

/** A picture whose left half has the colour, and whose right half is white. */
function halves(colour: number[], alpha = 1) {
  const [r, g, b] = colour;
  return sharp({ create: { width: 30, height: 40, channels: 4, background: { r, g, b, alpha } } }).extend({
    right: 30,
    background: 'white',
  });
}

describe('readPixels', () => {
  test.each([
    ['greyscale', halves(GREY).removeAlpha().toColourspace('b-w').png(), GREY, WHITE],
    ['greyscale with alpha', halves([0, 0, 0], 0.5).toColourspace('b-w').png(), GREY, WHITE],
    ['alpha', halves([0, 0, 0], 0.5).png(), GREY, WHITE],
    ['CMYK', halves(RUST).removeAlpha().toColourspace('cmyk').jpeg(), RUST, WHITE],
    ['16-bit', halves(RUST).toColourspace('rgb16').png(), RUST, WHITE],
    ['16-bit greyscale', halves(GREY).removeAlpha().toColourspace('grey16').png(), GREY, WHITE],
    ['EXIF-rotated', halves(RUST).withMetadata({ orientation: 6 }).jpeg(), WHITE, RUST],
  ])('reads a %s file', async (name, picture, bottomLeft, topRight) => {
    const pixels = await readPixels(folder.write(name, await picture.toBuffer()));
    const at = (row: number, column: number) => values(pixels.select(0, row).select(0, column));
    const errors = [...at(200, 20), ...at(20, 200)].map((value, i) =>
      Math.abs(value - [...bottomLeft, ...topRight][i]),
    );
    // Printing colours and JPEG are both lossy.
    expect(Math.max(...errors)).toBeLessThan(name === 'CMYK' ? 12 : 4);
  });

  test('names a file that it cannot read', async () => {
    await expect(readPixels(folder.write('broken.jpg', 'not a photo'))).rejects.toThrow('broken.jpg');
    await expect(readPixels(folder.path('absent.jpg'))).rejects.toThrow('absent.jpg');
  });
});

describe('readLabels', () => {
  test.each([
    ['Windows line ends and a byte-order mark', '\uFEFFcat\r\nMöwe, gull\r\n'],
    ['blank lines and stray spaces', '\ncat \n\n Möwe, gull'],
    ['UTF-16', Buffer.from('\uFEFFcat\nMöwe, gull\n', 'utf16le')],
  ])('reads %s', async (_, content) => {
    expect(await readLabels(folder.write('labels', content), 2)).toEqual(['cat', 'Möwe, gull']);
  });

  test.each([
    ['a line too many', 'name\ncat\ngull\n', '3 names'],
    ['another encoding', Buffer.from('cat\nMöwe\n', 'latin1'), 'UTF-8'],
  ])('refuses %s', (_, content, cause) =>
    expect(readLabels(folder.write('labels', content), 2)).rejects.toThrow(cause),
  );
});

test('weights of another network are named', async () => {
  await hc.io.save(folder.path('other'), new hc.nn.Linear(2, 2).stateDict());
  await expect(loadResNet(folder.path('other'))).rejects.toThrow(/other cannot be loaded as a ResNet.*fc\.weight/);
});

test('a mistyped path is not taken for a hub name', async () => {
  await expect(weightsFile('weights/absent.safetensors')).rejects.toThrow('neither a file nor');
});

// The simulator is too slow for eleven million weights.
test.skipIf(simulated)('a wrapped ResNet loads from a folder, and folding it keeps its logits', async () => {
  hc.manualSeed(1);
  const [saved, images] = [new ResNet(18, 10), hc.randn([2, 3, 32, 32])];
  const logits = (model: ResNet) => hc.scope(() => values(model.forward(images)));
  logits(saved);
  saved.eval();
  const wrapped = Object.assign(new hc.nn.Module(), { module: saved });
  await hc.io.save(folder.path('model.safetensors'), wrapped.stateDict());
  const loaded = await loadResNet(await weightsFile(folder.path('')));
  expect(logits(loaded)).toEqual(logits(saved));
  expect(relativeError(logits(loaded.fold()), logits(saved))).toBeLessThan(1e-5);
  expect(Object.keys(loaded.stateDict()).filter((key) => key.includes('running'))).toEqual([]);
});
