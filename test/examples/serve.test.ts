// How quickly the health check answers under load is a benchmark's business: npm run bench -- serve.
import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import * as vision from 'halfcore/vision';
import sharp from 'sharp';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { inPhoto, loadFinder } from '../../examples/detect/finder.ts';
import { root } from '../../scripts/commands.js';
import { useFolder } from '../support/files.ts';

const folder = useFolder();
const [CLIENTS, PHOTOS, THRESHOLD] = [32, 8, 0.02];
const programOf = (name: string) => join(root, 'compiled/examples', name, 'main.js');
let server: ChildProcess;
let port: string;
let photos: Buffer[];

const post = (body: Uint8Array | string | FormData) =>
  fetch(`http://127.0.0.1:${port}/detect`, { method: 'POST', body });
const health = async () => (await fetch(`http://127.0.0.1:${port}/health`)).json();

beforeAll(async () => {
  const training = [
    '--size',
    '64',
    '--steps',
    '40',
    '--held-out',
    '2',
    '--save',
    folder.path('run'),
    '--picture',
    folder.path('picture.png'),
  ];
  const { status, stderr } = spawnSync(process.execPath, [programOf('detector'), ...training], { encoding: 'utf8' });
  expect(status, stderr).toBe(0);
  const scenes = vision.drawnScenes(96);
  photos = await Promise.all(
    Array.from({ length: PHOTOS }, async (_, index) =>
      sharp((await scenes.load(index)).pixels, { raw: { width: 96, height: 96, channels: 3 } })
        .resize(200 + 30 * index, 300, { fit: 'fill' })
        .toFormat((['jpeg', 'png', 'webp'] as const)[index % 3])
        .toBuffer(),
    ),
  );
  const flags = ['--model', folder.path('run'), '--port', '0', '--megabytes', '0.5', '--threshold', `${THRESHOLD}`];
  server = spawn(process.execPath, [programOf('serve'), ...flags], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [line] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
  [, port] = String(line).match(/127\.0\.0\.1:(\d+)/);
});

afterAll(() => void server?.kill());

test(`${CLIENTS} clients at once each get their own photo's answer, and memory stays flat`, async () => {
  const { model, classes } = await loadFinder(folder.path('run'));
  const expected = [];
  for (const photo of photos) {
    const sample = await vision.readImage(photo, [64, 64]);
    const found = inPhoto(vision.predict(model, [sample])[0], sample, THRESHOLD);
    const near = (value: number) => expect.closeTo(value, 1);
    expected.push({
      objects: found.map(({ label, score, box }) => ({
        name: classes[label],
        score: expect.closeTo(score, 3),
        box: box.map(near),
      })),
    });
  }
  expect(Math.min(...expected.map(({ objects }) => objects.length))).toBeGreaterThan(0);

  const round = async () => {
    const client = async (first: number) => {
      for (let count = first; count < first + 16; count++) {
        expect(await (await post(photos[count % PHOTOS])).json()).toEqual(expected[count % PHOTOS]);
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, (_, first) => client(first)));
    return (await health()).residentBytes;
  };
  const resident = [];
  for (let count = 0; count < 6; count++) resident.push(await round());
  expect(resident[5]).toBeLessThan(1.15 * resident[2]);
});

test('a bad upload gets a 4xx that says why, and the server goes on', async () => {
  const form = new FormData();
  form.set('photo', new Blob([photos[0]]));
  const huge = await sharp({ create: { width: 8000, height: 8000, channels: 3, background: 'black' } })
    .png({ palette: true, effort: 1 })
    .toBuffer();
  const uploads = [
    ['', 400, /empty/],
    ['words', 415, /no JPEG/],
    [form, 415, /not in a form/],
    ['<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>', 415, /no JPEG/],
    [photos[0].subarray(0, -300), 422, /cannot be read as an image/],
    [new Uint8Array(2e6), 413, /limit of 500000 bytes/],
    [huge, 413, /8000×8000/],
  ] as const;
  for (const [body, status, cause] of uploads) {
    const response = await post(body);
    expect([response.status, await response.json()]).toEqual([status, { error: expect.stringMatching(cause) }]);
  }
  expect((await fetch(`http://127.0.0.1:${port}/other`)).status).toBe(404);
  expect((await post(photos[0])).status).toBe(200);
});

test('a client that hangs up half way leaves nothing waiting', async () => {
  const socket = connect(Number(port), '127.0.0.1');
  socket.write('POST /detect HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\nhalf');
  await expect.poll(async () => (await health()).requests, { timeout: 60_000 }).toBe(1);
  socket.destroy();
  await expect.poll(async () => (await health()).requests, { timeout: 60_000 }).toBe(0);
});
