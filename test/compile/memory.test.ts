import * as hc from 'halfcore';
import { beforeEach, expect, test } from 'vitest';
import { onCuda } from '../support/device.ts';
import { withSpareBytes } from '../support/faults.ts';
import { stripes, trainingObjects, trainStep } from '../support/network.js';
import { CALLS, expectEagerBits, times, warmedUp } from './oracle.ts';

const SIDE = onCuda ? 16 : 48;

beforeEach(() => hc.emptyCache());

function peakOf(work): number {
  hc.emptyCache();
  hc.resetPeakMemory();
  hc.scope(() => void work());
  return hc.memoryStats().peakBytes;
}

function liveBytes(): number {
  hc.emptyCache();
  return hc.memoryStats().liveBytes;
}

const block = () => [new hc.nn.Conv2d(16, 16, 1), new hc.nn.BatchNorm2d(16), new hc.nn.SiLU()];
const deepNetwork = () => new hc.nn.Sequential(...times(6, block).flat());

test.each([
  ['plainly', (model, x) => model.forward(x)],
  [
    'with checkpoints',
    (model, x) =>
      times(6, (index) => model.layers.slice(3 * index, 3 * index + 3)).reduce(
        (y, layers) => hc.checkpoint((input) => layers.reduce((z, layer) => layer.forward(z), input), y),
        x,
      ),
  ],
])('a training step, written %s, needs no more than it does eagerly in a scope', (_, forward) => {
  const model = deepNetwork();
  const optimizer = new hc.optim.SGD(model.parameters(), { momentum: 0.9 });
  const x = hc.randn([2, 16, SIDE, SIDE]);
  const train = (input) => {
    optimizer.zeroGrad();
    forward(model, input).square().mean().backward();
    optimizer.step();
  };
  const eager = times(2, () => peakOf(() => train(x)))[1];
  using step = warmedUp(train, x);
  expect(peakOf(() => times(2, () => step(x)))).toBeLessThanOrEqual(eager);
});

test('inference needs three activations at most, however deep the network', () => {
  const model = deepNetwork().eval();
  const x = hc.randn([1, 16, SIDE, SIDE]);
  const before = liveBytes();
  using predict = warmedUp((input) => hc.noGrad(() => model.forward(input).sum()), x);
  predict(x);
  expect(hc.memoryStats().liveBytes - before).toBeLessThanOrEqual(3 * 4 * x.numel + 2 ** 14);
});

test('recordings share one arena, memory stays flat, and dispose gives it all back', () => {
  const inputs = [64, 63, 62].map((rows) => hc.randn([rows, 64]));
  const before = liveBytes();
  const step = hc.compile((x) => x.softmax(1).softmax(0).sum());
  const liveAfter = (some) => {
    hc.scope(() => void times(CALLS, () => some.map((x) => step(x))));
    return hc.memoryStats().liveBytes;
  };
  const withOne = liveAfter(inputs.slice(0, 1));
  expect(withOne).toBeGreaterThan(before);
  expect(liveAfter(inputs)).toBeLessThanOrEqual(withOne + 4096);
  expect(liveAfter(inputs)).toBe(liveAfter(inputs));
  step.dispose();
  expect(hc.memoryStats().liveBytes).toBe(before);
});

test('a compiled function that is dropped frees its memory, and keeps no model alive', async () => {
  const before = liveBytes();
  (() => {
    const objects = trainingObjects();
    warmedUp((data) => trainStep(objects, data), stripes(4, 4));
    // On a GPU a scaler holds its parameters until the next read, to name any that has overflowed.
    hc.ones([]).item();
  })();
  await expect.poll(liveBytes).toBeLessThanOrEqual(before);
});

test('eager work takes the arena back when memory is short, and results survive that', async () => {
  const x = hc.ones([128, 128]);
  using step = warmedUp((input) => input.softmax(1).softmax(0).sum(), x);
  const result = step(x);
  const expected = x.softmax(1).softmax(0).sum().item();
  hc.setMemoryLimit(hc.memoryStats().liveBytes);
  try {
    hc.zeros([128, 128]).dispose();
  } finally {
    hc.setMemoryLimit(Infinity);
  }
  expect([result.item(), step(x).item()]).toEqual([expected, expected]);
});

test('a replay that finds no memory for its arena takes no step', () =>
  expectEagerBits(async (compile) => {
    const objects = trainingObjects();
    const step = compile((data) => trainStep(objects, data));
    const data = stripes(4, 8);
    times(CALLS, () => step(data));
    if (step.stats) expect(await withSpareBytes(0, () => step(data))).toBe(true);
    return [step(data), objects.model.stateDict()];
  }));
