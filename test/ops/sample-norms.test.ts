// Layer and group norm at sizes that take several blocks and threads. The table has their small cases.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { analyseGroupNorm, analyseLayerNorm } from '../reference/norm.ts';
import { expectKernels, FLOATS, quick } from '../support/device.ts';
import { expectArray, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor, values } from '../support/tensors.ts';

const NORMS = [
  { op: 'layerNorm', shape: [70, 96], over: 96 },
  { op: 'groupNorm', shape: [2, 24, 19, 20], over: 4 },
  { op: 'layerNorm', shape: [9, 771], over: 771 },
  { op: 'layerNorm', shape: [3, 4096], over: 4096 },
  { op: 'layerNorm', shape: [3000, 5], over: 5 },
  { op: 'layerNorm', shape: [2, 4100], over: 4100, isComposed: true },
  { op: 'groupNorm', shape: [3, 300, 7], over: 1 },
  { op: 'groupNorm', shape: [1, 3, 17, 18, 19], over: 3 },
];

describe.each(FLOATS)('in %s', (dtype) => {
  test.each(NORMS.slice(0, quick ? 2 : undefined))('$op of $shape over $over', ({ op, shape, over, isComposed }) => {
    hc.scope(() => {
      const random = new Random(op);
      const parameters = [op === 'layerNorm' ? over : shape[1]];
      const [x, upstream, weight, bias] = [shape, shape, parameters, parameters].map((each) =>
        random.reals(each, dtype),
      );
      const expected = (op === 'layerNorm' ? analyseLayerNorm : analyseGroupNorm)(x, over, { weight, bias });
      const tensors = [x, weight, bias].map((array) => leaf(toTensor(array, dtype, 'channelsLast')));
      const y = expectKernels(isComposed ? [] : [op], [], () =>
        tensors[0][op](over, { weight: tensors[1], bias: tensors[2] }),
      );
      y.backward(toTensor(upstream, dtype));
      const slack = float32Slack(4 * Math.log2(x.data.length));
      expectArray(y, expected.output, slack);
      for (const [n, gradient] of expected.gradients(upstream).entries()) {
        // A parameter's gradient is a sum over its elements, and a short row's deviation may be small.
        const spread = n === 0 ? 4 : Math.sqrt(x.data.length / weight.data.length);
        expectArray(tensors[n].grad, gradient, (value, i) => spread * slack(value, i), `gradient ${n}`);
      }
    });
  });
});

describe.each([
  ['layerNorm', (x) => x.layerNorm(x.size(-1))],
  ['groupNorm', (x) => x.groupNorm(1)],
  ['instanceNorm', (x) => x.instanceNorm()],
])('%s', (_, norm) => {
  test('keeps its digits under a large mean', () => {
    const x = hc.arange(0, 600).remainder(2).add(100_000).reshape([1, 1, 600]);
    const expected = range(600).map((i) => ((i % 2) - 0.5) / Math.sqrt(0.25 + 1e-5));
    expectValues(norm(x), expected, float32Slack());
  });

  test('gives exact zeros for equal elements', () => {
    expect(new Set(values(norm(hc.full([2, 1, 777], 12345.678))))).toEqual(new Set([0]));
  });

  test('keeps a NaN within its sample', () => {
    const x = hc.ones([2, 1, 40]).indexPut([hc.tensor([0], { dtype: 'int32' })], NaN);
    expectValues(norm(x).sum({ dim: [1, 2] }), [NaN, 0]);
  });
});

test('channels-last images are normalised with no copy', () => {
  const images = hc.randn([2, 5, 6, 8]).permute([0, 3, 1, 2]);
  const kernelsOf = (work) => hc.profile(work).launches.map(({ kernel }) => kernel.split('.')[0]);
  expect(new Set(kernelsOf(() => images.groupNorm(2)))).toEqual(new Set(['groupNorm']));
  expect(kernelsOf(() => images.permute([0, 2, 3, 1]).layerNorm(8))).toEqual(['layerNorm']);
});
