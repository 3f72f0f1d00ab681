import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectError, expectSameBits, expectValues } from '../support/expect.ts';
import { parameter } from '../support/tensors.ts';
import { warningsDuring } from '../support/warnings.ts';

const { GradScaler } = hc.amp;

function setUp(options, Optimizer = hc.optim.SGD) {
  const p = parameter([0]);
  const [optimizer, scaler] = [new Optimizer([p], { lr: 1 }), new GradScaler(options)];
  const backward = (gradient: number) => {
    optimizer.zeroGrad();
    scaler.scale(p.mul(gradient).sum()).backward();
  };
  /** Takes a step, and returns the scale after it. */
  const step = (gradient: number) => {
    backward(gradient);
    scaler.step(optimizer);
    scaler.update();
    return scaler.getScale();
  };
  return { p, optimizer, scaler, backward, step };
}

test('the scale starts at 65536, doubles after clean steps and halves on an overflow', () => {
  expect(new GradScaler().getScale()).toBe(65536);
  const { p, step } = setUp({ initScale: 8, growthInterval: 2 });
  expect([1, 1, 1, Infinity, 1, NaN, 1, 1].map(step)).toEqual([8, 16, 16, 8, 8, 4, 4, 8]);
  expectValues(p, -6);
});

test('the scale stays within its limits', async () => {
  const { step } = setUp({ initScale: 8, growthInterval: 1, minScale: 4, maxScale: 16 });
  const warnings = await warningsDuring(() => expect([1, 1, NaN, NaN, NaN].map(step)).toEqual([16, 16, 8, 4, 4]));
  expect(warnings).toHaveLength(1);
});

test('an overflow above the lowest scale gives no warning', async () => {
  expect(await warningsDuring(() => [NaN, NaN].map(setUp({ initScale: 4 }).step))).toEqual([]);
});

test('the warning says which parameter overflowed', async () => {
  const model = new hc.nn.Sequential(new hc.nn.Linear(3, 5), new hc.nn.Linear(5, 7));
  const [optimizer, scaler] = [new hc.optim.SGD(model.parameters(), { lr: 1 }), new GradScaler({ initScale: 1 })];
  const warnings = await warningsDuring(() => {
    for (const [n, p] of model.parameters().entries()) p.grad = hc.full([...p.shape], n === 2 ? NaN : 0);
    scaler.step(optimizer);
    scaler.update();
    hc.ones([1]).item();
  });
  expect(warnings).toEqual([expect.stringMatching(/1\.weight|\[7, 5\]/)]);
});

test("a skipped step leaves Adam's moments, step count and decay as they were", () => {
  const [skipping, clean] = [setUp({}, hc.optim.AdamW), setUp({}, hc.optim.AdamW)];
  for (const gradient of [NaN, 1, Infinity, -3]) skipping.step(gradient);
  for (const gradient of [1, -3]) clean.step(gradient);
  expectSameBits(skipping.p, clean.p);
});

test('unscale shows the true gradients, once', () => {
  const { p, optimizer, scaler, backward } = setUp({ initScale: 8 });
  backward(3);
  expectValues(p.grad, 24);
  scaler.unscale(optimizer);
  expectError(() => scaler.unscale(optimizer), undefined, 'unscale');
  expectValues(p.grad, 3);
  scaler.step(optimizer);
  expectValues(p, -3);
});

test('an overflow is still skipped after clipping', () => {
  const { p, optimizer, scaler, backward } = setUp({ initScale: 8 });
  backward(Infinity);
  scaler.unscale(optimizer);
  hc.optim.clipGradNorm([p], 1);
  scaler.step(optimizer);
  scaler.update();
  expect([p.item(), scaler.getScale()]).toEqual([0, 4]);
});

test('of two optimizers, only the one that overflowed skips', () => {
  const parameters = [parameter([0]), parameter([0])];
  const scaler = new GradScaler({ initScale: 8 });
  scaler.scale(parameters[0].mul(Infinity).add(parameters[1]).sum()).backward();
  for (const p of parameters) scaler.step(new hc.optim.SGD([p], { lr: 1 }));
  scaler.update();
  expect([...parameters.map((p) => p.item()), scaler.getScale()]).toEqual([0, -1, 4]);
});

test('its state carries the scale and the progress towards growth', () => {
  const [first, second] = [setUp({ initScale: 8, growthInterval: 2 }), setUp({ growthInterval: 2 })];
  first.step(1);
  second.scaler.loadStateDict(first.scaler.stateDict());
  expect([second.scaler.getScale(), second.step(1), first.scaler.getScale()]).toEqual([8, 16, 8]);
});

test('scaling rescues a gradient that float16 would flush', () => {
  const [plain, scaled] = [1, 2 ** 16].map((initScale) => {
    const weight = parameter([[1]]);
    const [optimizer, scaler] = [new hc.optim.SGD([weight], { lr: 1 }), new GradScaler({ initScale })];
    const y = hc.amp.autocast('float16', () => hc.linear(hc.ones([1, 1]), weight));
    scaler.scale(y.sum().mul(2 ** -30)).backward();
    scaler.unscale(optimizer);
    return weight.grad.item();
  });
  expect([plain, scaled]).toEqual([0, 2 ** -30]);
});

test.each([{ initScale: 0 }, { growthInterval: 0.5 }, { minScale: 8, maxScale: 4 }, { enabled: true }])(
  'a scaler refuses %j',
  (options) => expectError(() => new GradScaler(options), 'ARGUMENT', 'GradScaler'),
);
