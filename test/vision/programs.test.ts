// The programs on a user's own files.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import sharp from 'sharp';
import { beforeAll, describe, expect, test } from 'vitest';
import { root } from '../../scripts/commands.js';
import { useFolder } from '../support/files.ts';
import { CLASSES, writeVoc } from './scenes.ts';

const folder = useFolder();

function run(program: string, ...args: string[]) {
  const options = { cwd: folder.path(''), encoding: 'utf8', env: { ...process.env, HF_HUB_OFFLINE: '1' } } as const;
  return spawnSync(process.execPath, [join(root, 'compiled/examples', program, 'main.js'), ...args], options);
}

describe('a detector that is trained on a VOC folder', () => {
  const RUN = 'run <1> & co';
  let training: ReturnType<typeof run>;
  beforeAll(async () => {
    await writeVoc(folder, 'voc', { trainval: 160, test: 20 });
    training = run(
      'yolov2',
      '--data',
      'voc',
      '--size',
      '64x48',
      '--steps',
      '300',
      '--save',
      RUN,
      '--results',
      'results.json',
    );
    expect(training.status, training.stderr).toBe(0);
  });

  test("uses the folder's splits, learns, and scores each class", () => {
    expect(training.stdout).toContain('4 classes, 160 training images at 64×48 from trainval, tested on test');
    for (const name of CLASSES) expect(training.stdout).toContain(`  ${name}: mAP@0.5 `);
    expect(Number(/20 held-out images: mAP@0.5 ([\d.]+)/.exec(training.stdout)[1])).toBeGreaterThan(0.3);
    const results = JSON.parse(readFileSync(folder.path('results.json'), 'utf8'));
    expect(results[0]).toEqual({
      image_id: 'test-0',
      category_id: expect.any(Number),
      bbox: expect.any(Array),
      score: expect.any(Number),
    });
  });

  test("gets a chart of its loss and scores, in which the folder's name stays text", () => {
    const chart = readFileSync(folder.path(`${RUN}/chart.svg`), 'utf8');
    expect(XMLValidator.validate(chart)).toBe(true);
    const { text, polyline } = new XMLParser({ ignoreAttributes: false, htmlEntities: true }).parse(chart).svg;
    expect(text.map((each) => each['#text'])).toEqual(expect.arrayContaining([RUN, 'loss', 'mAP@0.5']));
    expect(polyline.map((line) => line['@_points'].split(' ').length)).toEqual([200, 8, 8]);
  });

  test('finds in a photo what it found in the test, and goes on past a file that is no image', async () => {
    const [best] = JSON.parse(readFileSync(folder.path('results.json'), 'utf8'));
    const { status, stdout, stderr } = run(
      'detect',
      '--model',
      RUN,
      '--threshold',
      '0.01',
      'results.json',
      'voc/JPEGImages/test-0.png',
    );
    expect([status, stderr]).toEqual([1, expect.stringContaining('results.json cannot be read as an image')]);
    const [x, y, width, height] = best.bbox;
    expect(stdout).toContain(
      `${CLASSES[best.category_id - 1]}  at ${[x, y, x + width, y + height].map(Math.round).join(', ')}`,
    );
    expect(await sharp(folder.path('detections.png')).metadata()).toMatchObject({ width: 384, height: 288 });
  });

  test('--split chooses another split, and names those that there are', () => {
    expect(run('yolov2', '--data', 'voc', '--split', 'test', '--steps', '1').stdout).toContain(
      '18 training images at 64×64 from test',
    );
    expect(run('yolov2', '--data', 'voc', '--split', 'other')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('it has test, trainval'),
    });
  });
});

test.each([
  [[], 'Usage: npm run detect'],
  [['detections.png'], 'would be drawn over'],
  [['--model', 'absent', 'a.jpg'], 'absent is neither a file nor a name'],
])('detect refuses %j', (args, message) => {
  expect(run('detect', ...args)).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
});

test.each([
  [0, true, ''],
  [1, false, 'a compiler line\n'],
])('a build that ends with status %i shows its log only if it failed', (status, isBuilt, shown) => {
  const build = ['-e', `console.log('a compiler line'); process.exit(${status})`];
  const script = `import { buildQuietly } from './scripts/quiet-build.js'; console.log(await buildQuietly(${JSON.stringify(build)}));`;
  const { stdout, stderr } = spawnSync(process.execPath, ['--input-type=module', '-e', script], {
    cwd: root,
    encoding: 'utf8',
  });
  expect([stdout, stderr]).toEqual([`${isBuilt}\n`, shown]);
});
