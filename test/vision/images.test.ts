import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { openDataset, orderedBatches, readImage } from 'halfcore/vision';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { pixelOf, plain, refusal, useTrees } from './support.ts';

const tree = useTrees();
const levels = Uint8Array.from({ length: 3 * 96 * 64 }, (_, index) => (index * index) % 251);
const busy = () => sharp(levels, { raw: { width: 96, height: 64, channels: 3 } });
const JPEG = await busy().jpeg().toBuffer();

const openWith = (name: string, image: Uint8Array) =>
  openDataset(tree({ [name]: image, 'classes.txt': 'cat', 'a.txt': '0 0.5 0.5 0.2 0.2' }));

test("a phone's JPEG with odd scan parameters has the plain one's pixels", async () => {
  // The start-of-scan header ends with the first and the last coefficient, and the approximation.
  const odd = Buffer.from(JPEG);
  const start = odd.indexOf(Buffer.of(0xff, 0xda));
  odd[start + odd.readUInt16BE(start + 2)] = 0;
  await expect(sharp(odd).raw().toBuffer()).rejects.toThrow('Invalid SOS parameters');
  const dataset = await openWith('a.jpg', odd);
  expect((await dataset.load(0)).pixels).toEqual(await sharp(JPEG).raw().toBuffer());
  expect(dataset.warnings).toEqual([]);
});

test.each([
  ['a.jpg', JPEG.subarray(0, -200)],
  ['a.png', (await busy().png().toBuffer()).subarray(0, -200)],
])('%s that lacks its last 200 bytes is named on opening', (name, bytes) =>
  expect(openWith(name, bytes)).rejects.toEqual(refusal(`${name} cannot be read as an image`)),
);

test('16 bits a channel get a warning', async () => {
  const deep = await plain(4, 4).toColourspace('grey16').png().toBuffer();
  expect((await openWith('a.png', deep)).warnings).toEqual([expect.stringMatching(/over 8 bits.*a.png/s)]);
});

test.each([
  ['grey', plain(4, 2, '#808080').toColourspace('b-w').png(), [128, 128, 128]],
  ['half-clear grey', plain(4, 2, 'white').ensureAlpha(0.5).toColourspace('b-w').png(), [127, 127, 127]],
  ['16-bit', plain(4, 2, '#b45a3c').toColourspace('rgb16').png(), [180, 90, 60]],
  ['palette', plain(4, 2, '#b45a3c').png({ palette: true }), [180, 90, 60]],
  ['WebP', plain(4, 2, '#b45a3c').webp({ lossless: true }), [180, 90, 60]],
])('a %s image is read as three bytes a pixel', async (_, image, colour) => {
  const sample = await readImage(join(tree({ a: await image.toBuffer() }), 'a'));
  expect(sample.pixels).toHaveLength(24);
  for (const [channel, level] of pixelOf(sample, 3, 1).entries())
    expect(Math.abs(level - colour[channel])).toBeLessThan(2);
});

test('batches in reused memory have the same pixels, and name a file that has gone since', async () => {
  const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i'];
  const images = await Promise.all(
    names.map((_, index) =>
      busy()
        .linear(1 - index / 10)
        .jpeg()
        .toBuffer(),
    ),
  );
  const root = tree({
    ...Object.fromEntries(names.map((name, index) => [`${name}.jpg`, images[index]])),
    'a.txt': '0 0.5 0.5 0.2 0.2',
  });
  const dataset = await openDataset(root);
  async function read(reuseMemory: boolean) {
    const [copies, memories] = [[], new Set()];
    for await (const batch of orderedBatches(dataset, { size: [48, 40], batch: 2, reuseMemory })) {
      // Loads that are ahead have time to overwrite this batch, if they would.
      await setTimeout(30);
      copies.push(...batch.map(({ pixels }) => Buffer.from(pixels)));
      for (const { pixels } of batch) memories.add(pixels);
    }
    return { copies, count: memories.size };
  }
  expect(await read(true)).toEqual({ copies: (await read(false)).copies, count: 6 });
  rmSync(join(root, 'h.jpg'));
  await expect(read(true)).rejects.toEqual(refusal('h.jpg is missing'));
});
