import { mkdirSync, readFileSync } from 'node:fs';
import * as hc from 'halfcore';
import { Trainer } from 'halfcore/vision';
import sharp from 'sharp';
import { afterEach, expect, test, vi } from 'vitest';
import { runExample } from '../../examples/common/program.ts';
import { device, expectKernels, quick, simulated } from '../support/device.ts';
import { useFolder } from '../support/files.ts';
import { build, examples, scenes } from './support.ts';

const folder = useFolder();
const BRIEF = ['--size', '32', '--steps', '6', '--batch', '2', '--held-out', '2'];

afterEach(() => vi.restoreAllMocks());

/** Returns what it printed. */
async function run(model: keyof typeof examples, ...args: string[]): Promise<string> {
  const log = vi
    .spyOn(console, 'log')
    .mockImplementation(() => {})
    .mockClear();
  vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  await runExample(examples[model], ['--picture', folder.path('picture.png'), ...args]);
  return log.mock.calls.join('\n');
}

/** Writes drawn scenes as a user's files would be, with three classes. */
async function writeDataset(name: string) {
  const samples = await scenes(32, 5);
  for (const kind of ['images', 'masks']) mkdirSync(folder.path(`${name}/${kind}`), { recursive: true });
  for (const [index, { pixels, mask }] of samples.entries()) {
    const write = (kind: string, values, channels: 1 | 3) =>
      sharp(values, { raw: { width: 32, height: 32, channels } }).toFile(folder.path(`${name}/${kind}/${index}.png`));
    await write('images', pixels, 3);
    await write(
      'masks',
      mask.map((value) => Math.min(value, 3)),
      1,
    );
  }
  const annotations = samples.flatMap(({ objects }, image_id) =>
    objects.map(({ box: [x, y, right, bottom], label }) => ({
      image_id,
      category_id: 5 * (label % 3),
      bbox: [x, y, right - x, bottom - y],
    })),
  );
  const images = samples.map((_, id) => ({ id, file_name: `${id}.png` }));
  const categories = [0, 5, 10].map((id) => ({ id, name: `<${id}> & co` }));
  return {
    masks: folder.path(name),
    coco: folder.write(`${name}/coco.json`, JSON.stringify({ images, annotations, categories })),
  };
}

test.each([
  [['--step', '3'], "Unknown argument '--step'"],
  [['extra'], "Unknown argument 'extra'"],
  [['--dtype', 'half'], "--dtype takes one of float16, bfloat16, float32, but got 'half'"],
  [['--steps', '1.5'], "--steps takes a whole number of 0 or more, but got '1.5'"],
  [['--lr', '-1'], "--lr takes a number above 0, but got '-1'"],
  [['--data', '--resume'], '--data takes a path, but got none'],
  [['--resume=no'], '--resume takes no value'],
  [['--size', '70'], '--size takes a multiple of 8'],
  [['--resume'], '--resume needs --save'],
  [['--resume', '--save', 'absent'], 'checkpoint.safetensors to resume'],
  [['--steps', '0', '--save', 'absent'], '--steps 0 neither saves nor resumes'],
  [['--head-only'], '--head-only needs --weights'],
  [['--weights', 'absent'], 'The weights in absent cannot be loaded'],
  [['--held-out', '50000'], 'leaves none to train on'],
  [['--picture', '.'], '. is a folder'],
  [['--size', '64x'], '--size takes a whole number'],
  [['--split', 'train'], '--split needs --data'],
  [['--pretrained'], "no published weights for YOLOv2's small"],
])('%j is refused', (args, message) =>
  expect(run('yolov2', ...args)).rejects.toMatchObject({
    name: 'InputError',
    message: expect.stringContaining(message),
  }),
);

// The simulator is too slow for the runs from here on.
test.skipIf(simulated)("npm start's detector uses all four kernels", async () => {
  const samples = await scenes(32, 2);
  const model = build('detector');
  expectKernels(['matmul', 'conv', 'norm', 'nms'], [], () => {
    new Trainer(model, { dtype: 'float16', steps: 2, lr: 1e-3 }).step(samples, 0);
    model.predict(model.forward(hc.zeros([2, 3, 32, 32])));
  });
});

test.skipIf(simulated)('a run that is cut short resumes to the same bits, and is not overwritten', async () => {
  const args = (name: string) => [...BRIEF, '--save', folder.path(name), '--save-every', '2'];
  await run('unet', ...args('whole'));
  const { step } = Trainer.prototype;
  const steps = vi.spyOn(Trainer.prototype, 'step').mockImplementation(function (...given) {
    if (steps.mock.calls.length === 4) throw new Error('cut short');
    return step.apply(this, given);
  });
  await expect(run('unet', ...args('cut'))).rejects.toThrow('cut short');
  await expect(run('unet', ...args('cut'))).rejects.toThrow('holds an earlier run');
  await expect(run('unet', ...args('cut'), '--resume', '--batch', '4')).rejects.toThrow('with batch 2, not 4');
  await run('unet', ...args('cut'), '--resume', '--checkpointing');
  expect(steps).toHaveBeenCalledTimes(4 + 4);
  const [whole, cut] = ['whole', 'cut'].map((name) => readFileSync(folder.path(`${name}/weights.safetensors`)));
  expect(cut.equals(whole)).toBe(true);
  const [wholeChart, cutChart] = ['whole', 'cut'].map((name) => readFileSync(folder.path(`${name}/chart.svg`), 'utf8'));
  expect(cutChart.match(/<polyline[^>]*>/g)).toEqual(wholeChart.match(/<polyline[^>]*>/g));
});

test.skipIf(simulated).each([
  ['yolov2', 'coco', /^darknet/, 'head.weight', 'mAP@0.5'],
  ['unet', 'masks', /^(down|up)/, 'head.weight', 'IoU'],
  ['retinanet', 'coco', /^backbone/, 'cls_logits.weight', 'mAP@0.5'],
])("%s's head learns a user's classes over a fixed trunk", async (model, kind, trunk, resized, metric) => {
  const [first, second] = ['first', 'second'].map((name) => folder.path(`${model}-${name}`));
  const data = (await writeDataset(model))[kind];
  const brief = [...BRIEF, '--size', '64', '--steps', '2'];
  await run(model, ...brief, '--save', first);
  const printed = await run(
    model,
    ...brief,
    '--data',
    data,
    '--weights',
    `${first}/weights.safetensors`,
    '--head-only',
    '--save',
    second,
    '--audit',
  );
  expect(printed).toMatch(new RegExp(`3 classes, 3 training images[^]*${resized}[^]*2 held-out images: ${metric} \\d`));
  const [before, after] = await Promise.all([first, second].map((name) => hc.io.load(`${name}/weights.safetensors`)));
  for (const name of Object.keys(before))
    expect(`${before[name].data()}` === `${after[name].data()}`, name).toBe(trunk.test(name));
  await expect(run('detector', ...brief, '--weights', `${first}/weights.safetensors`)).rejects.toThrow(
    'cannot be loaded',
  );
});

test.skipIf(simulated || quick)(
  'npm start names the device, reaches mAP@0.5 of 0.8, and draws its detections',
  {
    timeout: 900_000,
  },
  async () => {
    const printed = await run('detector');
    expect(printed).toContain(`in float16 on ${device}`);
    expect(Number(/mAP@0.5 ([\d.]+)/.exec(printed)[1])).toBeGreaterThanOrEqual(0.8);
    expect(await sharp(folder.path('picture.png')).metadata()).toMatchObject({ format: 'png', width: 1554 });
  },
);
