// The kernels that take a list of tensors. test/optim and test/amp have the rules that are built on them.
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { range, total } from '../reference/array.ts';
import { optimizers } from '../reference/optimizers.ts';
import { expectArray, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { toTensor } from '../support/tensors.ts';

test('unscaling, clipping and a step, over more tensors than one launch takes', () => {
  const random = new Random('update');
  const [scale, options] = [1024, { lr: 0.1 }];
  const shapes = range(1700).map((n) => [n === 1666 ? 9001 : 1 + (n % 70)]);
  const [weights, gradients] = [0, 1].map(() => shapes.map((shape) => random.reals(shape, 'float32')));
  const norm = Math.sqrt(total(gradients.flatMap(({ data }) => Array.from(data, (value) => value ** 2))));

  const parameters = weights.map((weight) => hc.nn.parameter(toTensor(weight, 'float32')));
  for (const [n, parameter] of parameters.entries()) parameter.grad = toTensor(gradients[n], 'float32').mul(scale);
  const [optimizer, scaler] = [new hc.optim.AdamW(parameters, options), new hc.amp.GradScaler({ initScale: scale })];
  scaler.unscale(optimizer);
  expectValues(hc.optim.clipGradNorm(parameters, 50), norm, float32Slack());
  scaler.step(optimizer);

  expect(norm).toBeGreaterThan(50);
  for (const [n, parameter] of parameters.entries()) {
    const clipped = gradients[n].map((value) => (value * 50) / norm);
    expectArray(parameter.grad, clipped, float32Slack(), `gradient ${n}`);
    const stepped = weights[n].map((weight, i) => optimizers.AdamW(options)(weight, clipped.data[i]));
    expectArray(parameter, stepped, float32Slack(), `parameter ${n}`);
  }
});
