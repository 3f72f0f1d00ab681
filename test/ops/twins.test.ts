// Each fused form against the same work as separate ops. Those run in float32, since a fused op rounds only once.
// conv-norm.test.ts has convBatchNorm's twin.
import * as hc from 'halfcore';
import { describe, test } from 'vitest';
import { FLOATS } from '../support/device.ts';
import { EXACT, expectArray, float32Slack, type Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toNd, toTensor } from '../support/tensors.ts';

const ACTIVATIONS = [
  { activation: 'relu', apply: hc.relu },
  { activation: { leakyRelu: 0.25 }, apply: (x) => x.leakyRelu({ slope: 0.25 }) },
  { activation: 'silu', apply: hc.silu },
];

/** Holds the fused result, and the gradients unless their slack is left out, to the twin's. */
function compare(dtype: string, arrays, { fused, composed }, slack: Slack, gradientSlack?: Slack): void {
  hc.scope(() => {
    const [ours, twins] = [dtype, 'float32'].map((each) => arrays.map((array) => leaf(toTensor(array, each))));
    const [result, twin] = [fused(...ours), composed(...twins)];
    expectArray(result, toNd(twin), slack);
    if (gradientSlack === undefined) return;
    const upstream = new Random('upstream').integers([...twin.shape]);
    result.backward(toTensor(upstream, dtype));
    twin.backward(toTensor(upstream, 'float32'));
    for (const [n, { grad }] of ours.entries()) expectArray(grad, toNd(twins[n].grad), gradientSlack, `gradient ${n}`);
  });
}

describe.each(FLOATS)('in %s', (dtype) => {
  const random = new Random('twins');

  test('linear is a matmul and an add', () => {
    const arrays = [[136, 72], [72, 72], [72]].map((shape) => random.integers(shape));
    const fused = (x, weight, bias) => hc.linear(x, weight, { bias });
    const composed = (x, weight, bias) => x.matmul(weight.transpose(0, 1)).add(bias);
    compare(dtype, arrays, { fused, composed }, EXACT, EXACT);
  });

  for (const { activation, apply } of ACTIVATIONS) {
    const name = JSON.stringify(activation);

    test.each([1, 40])(`conv2d with a bias and ${name}, in %i groups, is the three ops`, (groups) => {
      const arrays = [[2, 40, 9, 8], [40, 40 / groups, 3, 3], [40]].map((shape) => random.integers(shape));
      const window = { padding: 1, groups };
      const fused = (x, weight, bias) => hc.conv2d(x, weight, { ...window, bias, activation });
      const composed = (x, weight, bias) => apply(hc.conv2d(x, weight, window).add(bias.reshape([40, 1, 1])));
      if (activation !== 'silu') return compare(dtype, arrays, { fused, composed }, EXACT, EXACT);
      // The gradient behind SiLU is no small integer, so halves round it on its way into the two products.
      compare(dtype, arrays, { fused, composed }, float32Slack(), dtype === 'float32' ? float32Slack(360) : undefined);
    });

    test(`batchNorm with a residual and ${name} is the three ops`, () => {
      const shape = [3, 24, 7, 5];
      const arrays = [shape, shape].map((each) => random.reals(each, dtype));
      const options = { training: true, weight: toTensor(random.reals([24], 'float32'), 'float32') };
      const fused = (x, residual) => hc.batchNorm(x, { ...options, residual, activation });
      const composed = (x, residual) => apply(hc.batchNorm(x, options).add(residual));
      const slack = float32Slack(4 * Math.log2(3 * 7 * 5));
      compare(dtype, arrays, { fused, composed }, slack, slack);
    });
  }
});
