import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectValues, relativeSlack } from '../support/expect.ts';
import { parameter } from '../support/tensors.ts';
import { warningsDuring } from '../support/warnings.ts';

const CLOSE = relativeSlack(2e-6);

test('Adam on halves', () => {
  const p = parameter([1, 1], 'float16');
  const optimizer = new hc.optim.Adam([p], { lr: 0.01 });
  p.grad = hc.tensor([0, 2 ** -10]);
  optimizer.step();
  expectValues(p, [1, 0.99]);
});

test('a cast made under noGrad does not cut the graph of a later forward', () => {
  const [weight, x] = [parameter([[1, 2]]), hc.tensor([[3, 4]])];
  const y = hc.amp.autocast('float16', () => {
    hc.noGrad(() => hc.linear(x, weight));
    return hc.linear(x, weight);
  });
  y.sum().backward();
  expectValues(y, 11);
  expectValues(weight.grad, [3, 4]);
});

test('a weight gradient past 65504', () => {
  const layer = new hc.nn.Linear(1, 1);
  const y = hc.amp.autocast('float16', () => layer.forward(hc.tensor([[300]])));
  y.backward(hc.full([1, 1], 300, { dtype: 'float16' }));
  expectValues(layer.weight.grad, 90000);
});

test('clipping after accumulating', () => {
  const p = parameter([0, 0]);
  const optimizer = new hc.optim.SGD([p], { lr: 1 });
  const scaler = new hc.amp.GradScaler({ initScale: 1024 });
  for (let pass = 0; pass < 2; pass++) scaler.scale(p.mul(hc.tensor([1.5, 2])).sum()).backward();
  scaler.unscale(optimizer);
  expectValues(hc.optim.clipGradNorm([p], 1), 5, CLOSE);
  scaler.step(optimizer);
  scaler.update();
  expectValues(p, [-0.6, -0.8], CLOSE);
});

test('a scale that collapses recovers, with one warning', async () => {
  const p = parameter([1, 1]);
  const optimizer = new hc.optim.SGD([p], { lr: 0.1 });
  const scaler = new hc.amp.GradScaler();
  const warnings = await warningsDuring(() => {
    for (const gradient of [...Array(144).fill([NaN, NaN]), [1, 0]]) {
      optimizer.zeroGrad();
      scaler.scale(p.mul(hc.tensor(gradient)).sum()).backward();
      scaler.step(optimizer);
      scaler.update();
    }
    expectValues(p, [0.9, 1], CLOSE);
  });
  expect(warnings).toEqual([expect.stringMatching(/parameter/)]);
});
