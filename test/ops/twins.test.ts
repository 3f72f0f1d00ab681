// Each fused form against the same work as separate ops. Those run in float32, since a fused op rounds only once.
// conv-norm.test.ts has convBatchNorm's twin.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { roundoff } from '../reference/rounding.ts';
import { FLOATS } from '../support/device.ts';
import { EXACT, expectArray, float32Slack, type Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toNd, toTensor } from '../support/tensors.ts';

const ACTIVATIONS = [
  { activation: 'relu', apply: hc.relu },
  { activation: { leakyRelu: 0.25 }, apply: (x) => x.leakyRelu({ slope: 0.25 }) },
  ...['silu', 'relu6', 'hardswish', 'mish', 'gelu'].map((activation) => ({
    activation,
    apply: (x) => x[activation](),
  })),
];

function standardised(x, dim: number[]) {
  const spread = x.variance({ dim, keepdim: true, correction: 0 });
  return x.sub(x.mean({ dim, keepdim: true })).div(spread.add(1e-5).sqrt());
}

/** Bilinear samples of [C, H, W], as a sum over all pixels. The places are in pixels. */
function sampled(image, rows, columns) {
  const tent = (places, size: number) => hc.sub(1, places.unsqueeze(-1).sub(hc.arange(0, size)).abs()).relu();
  return hc.einsum('chw,...h,...w->c...', [image, tent(rows, image.size(1)), tent(columns, image.size(2))]);
}

const twist = () =>
  hc
    .tensor([
      [
        [0.9, 0.3, 0.1],
        [-0.2, 1.1, 0],
      ],
    ])
    .affineGrid([1, 1, 4, 5], { alignCorners: true });
const labels = () => hc.tensor([2, 0, 2, 1], { dtype: 'int32' });
const classWeights = () => hc.tensor([0.5, 2, 3]);

const COMPOSED = [
  {
    name: 'scaledDotProductAttention',
    shapes: [
      [2, 9, 16],
      [2, 11, 16],
      [2, 11, 8],
    ],
    fused: (query, key, value) => hc.scaledDotProductAttention(query, key, value),
    composed: (query, key, value) => query.matmul(key.transpose(1, 2)).div(4).softmax(-1).matmul(value),
    roundsInside: true,
  },
  {
    name: 'layerNorm',
    shapes: [[7, 40], [40], [40]],
    fused: (x, weight, bias) => x.layerNorm(40, { weight, bias }),
    composed: (x, weight, bias) => standardised(x, [1]).mul(weight).add(bias),
  },
  {
    name: 'groupNorm',
    shapes: [[2, 6, 9], [6]],
    fused: (x, weight) => x.groupNorm(2, { weight }),
    composed: (x, weight) =>
      standardised(x.reshape([2, 2, 27]), [2])
        .reshape(x.shape)
        .mul(weight.unsqueeze(1)),
  },
  {
    name: 'instanceNorm',
    shapes: [[2, 3, 4, 5]],
    fused: (x) => x.instanceNorm(),
    composed: (x) => standardised(x, [2, 3]),
  },
  {
    name: 'gridSample',
    shapes: [[1, 3, 5, 5]],
    fused: (x) => x.gridSample(twist(), { alignCorners: true }),
    composed: (x) => sampled(x.squeeze(0), ...twist().squeeze(0).add(1).mul(2).unbind(-1).reverse()).unsqueeze(0),
  },
  {
    name: 'roiAlign',
    shapes: [[1, 3, 6, 6]],
    fused: (x) => x.roiAlign(hc.tensor([[0, 1, 0.5, 4, 4.5]]), 2, { samplingRatio: 2 }),
    composed: (x) =>
      sampled(x.squeeze(0), ...hc.linspace(1, 4, 4).meshgrid(hc.linspace(1.375, 3.625, 4)))
        .unsqueeze(0)
        .avgPool2d(2),
  },
  {
    name: 'crossEntropy with weights',
    shapes: [[4, 3]],
    fused: (x) => x.crossEntropy(labels(), { weight: classWeights(), reduction: 'none' }),
    composed: (x) => x.logSoftmax(1).mul(labels().oneHot(3)).mul(classWeights()).sum({ dim: 1 }).neg(),
  },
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

  test.each(COMPOSED)(
    '$name is its composed form, and so is a replay of it',
    ({ shapes, fused, composed, roundsInside }) => {
      const arrays = shapes.map((shape) => random.reals(shape, dtype));
      // Attention rounds its weights, and their gradients, on the way into a product with values of up to 2.
      const slack = (value, i) => float32Slack(64)(value, i) + (roundsInside ? 4 * roundoff(dtype) : 0);
      compare(dtype, arrays, { fused, composed }, slack, slack);
      hc.scope(() => {
        const step = hc.compile(fused);
        const results = [0, 1, 2].map(() => step(...arrays.map((array) => toTensor(array, dtype))));
        expect(step.stats.replays).toBe(1);
        expectArray(results[2], toNd(composed(...arrays.map((array) => toTensor(array, 'float32')))), slack);
        step.dispose();
      });
    },
  );

  for (const { activation, apply } of ACTIVATIONS) {
    const name = JSON.stringify(activation);

    test.each([1, 40])(`conv2d with a bias and ${name}, in %i groups, is the three ops`, (groups) => {
      const arrays = [[2, 40, 9, 8], [40, 40 / groups, 3, 3], [40]].map((shape) => random.integers(shape));
      const window = { padding: 1, groups };
      const fused = (x, weight, bias) => hc.conv2d(x, weight, { ...window, bias, activation });
      const composed = (x, weight, bias) => apply(hc.conv2d(x, weight, window).add(bias.reshape([40, 1, 1])));
      if (activation.leakyRelu || activation.startsWith('relu'))
        return compare(dtype, arrays, { fused, composed }, EXACT, EXACT);
      // The gradient behind a curve is no small integer, so halves round it on its way into the two products.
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
