import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { Nd } from '../reference/array.ts';
import { differentiate } from '../reference/differences.ts';
import { reference as ref } from '../reference/index.ts';
import { mean, variance } from '../reference/reductions.ts';
import { expectArray, expectError, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { watchTensorCores, withTruncation } from '../support/tensor-cores.ts';
import { leaf, toNd, toTensor, values } from '../support/tensors.ts';

const { nn } = hc;
const IMAGE = [2, 4, 3, 4];

function standardise(x: Nd, rows: number, eps = 1e-5): Nd {
  const lines = ref.reshape(x, [rows, -1]);
  const spread = ref.variance(lines, { dim: 1, keepdim: true, correction: 0 });
  const centred = ref.sub(lines, ref.mean(lines, { dim: 1, keepdim: true }));
  return ref.reshape(ref.div(centred, ref.sqrt(ref.add(spread, eps))), x.shape);
}

const perChannel = (array: Nd) => ref.reshape(array, [-1, 1, 1]);
const conv = { stride: [1, 2], padding: 1, dilation: [2, 1], groups: 2, activation: 'silu' };
const transposed = { stride: 2, padding: 1, outputPadding: 1, groups: 2 };
const pool = { stride: 2, padding: 1, ceilMode: true };
const uncounted = { padding: 1, countIncludePad: false };
const resize = { scale: 2, mode: 'bilinear', alignCorners: true };

const convolve = (options) => (x, weight, bias) => ref.conv2d(x, weight, { ...options, bias });

/** For each layer: how to make it, what it computes from its input and parameters, and that before any activation. */
const LAYERS = {
  Linear: [() => new nn.Linear(4, 3), (x, weight, bias) => ref.linear(x, weight, { bias })],
  Conv2d: [() => new nn.Conv2d(4, 2, [2, 3], conv), convolve(conv), convolve({ ...conv, activation: undefined })],
  ConvTranspose2d: [
    () => new nn.ConvTranspose2d(4, 2, 3, transposed),
    (x, weight, bias) => ref.convTranspose2d(x, weight, { ...transposed, bias }),
  ],
  BatchNorm2d: [
    () => new nn.BatchNorm2d(4, { eps: 0.1, activation: 'silu' }),
    (x, weight, bias) => ref.batchNorm(x, { weight, bias, training: true, eps: 0.1, activation: 'silu' }),
  ],
  GroupNorm: [
    () => new nn.GroupNorm(2, 4, { eps: 0.1 }),
    (x, weight, bias) => ref.add(ref.mul(standardise(x, 4, 0.1), perChannel(weight)), perChannel(bias)),
  ],
  LayerNorm: [() => new nn.LayerNorm([3, 4]), (x, weight, bias) => ref.add(ref.mul(standardise(x, 8), weight), bias)],
  MaxPool2d: [() => new nn.MaxPool2d(3, pool), (x) => ref.maxPool2d(x, 3, pool)],
  AvgPool2d: [() => new nn.AvgPool2d(3, pool), (x) => ref.avgPool2d(x, 3, pool)],
  AdaptiveAvgPool2d: [() => new nn.AdaptiveAvgPool2d([2, 3]), (x) => ref.adaptiveAvgPool2d(x, [2, 3])],
  Upsample: [() => new nn.Upsample(resize), (x) => ref.interpolate(x, resize)],
  ReLU: [() => new nn.ReLU(), ref.relu],
  LeakyReLU: [() => new nn.LeakyReLU({ slope: 0.2 }), (x) => ref.leakyRelu(x, { slope: 0.2 })],
  SiLU: [() => new nn.SiLU(), ref.silu],
  ...Object.fromEntries(
    ['ReLU6', 'Sigmoid', 'Tanh', 'Hardswish', 'Hardsigmoid', 'Mish', 'Softplus'].map((name) => [
      name,
      [() => new nn[name](), ref[name.toLowerCase()]],
    ]),
  ),
  GELU: [() => new nn.GELU({ approximate: 'tanh' }), (x) => ref.gelu(x, { approximate: 'tanh' })],
  ELU: [() => new nn.ELU({ alpha: 2 }), (x) => ref.elu(x, { alpha: 2 })],
  Softmax: [() => new nn.Softmax(1), (x) => ref.softmax(x, 1)],
  AdaptiveMaxPool2d: [() => new nn.AdaptiveMaxPool2d(2), (x) => ref.adaptiveMaxPool2d(x, 2)],
  Conv1d: [() => new nn.Conv1d(4, 2, 3, { padding: 1 }), convolve({ padding: 1 })],
  Conv3d: [() => new nn.Conv3d(4, 2, [2, 1, 3], { groups: 2 }), convolve({ groups: 2 })],
  ConvTranspose3d: [
    () => new nn.ConvTranspose3d(4, 1, 2, { stride: 2 }),
    (x, weight, bias) => ref.convTranspose3d(x, weight, { stride: 2, bias }),
  ],
  BatchNorm3d: [() => new nn.BatchNorm3d(4), (x, weight, bias) => ref.batchNorm(x, { weight, bias, training: true })],
  InstanceNorm1d: [() => new nn.InstanceNorm1d(4), (x) => standardise(x, 8)],
  InstanceNorm2d: [
    () => new nn.InstanceNorm2d(4, { affine: true, eps: 0.1 }),
    (x, weight, bias) => ref.instanceNorm(x, { weight, bias, eps: 0.1 }),
  ],
  InstanceNorm3d: [() => new nn.InstanceNorm3d(4), (x) => standardise(x, 8)],
  MaxPool3d: [() => new nn.MaxPool3d(2, { stride: 1 }), (x) => ref.maxPool3d(x, 2, { stride: 1 })],
  AvgPool3d: [() => new nn.AvgPool3d(3, uncounted), (x) => ref.avgPool3d(x, 3, uncounted)],
  Flatten: [() => new nn.Flatten(), (x) => ref.flatten(x, 1)],
  Identity: [() => new nn.Identity(), (x) => x],
  Sequential: [() => new nn.Sequential(new nn.SiLU(), new nn.ReLU()), (x) => ref.relu(ref.silu(x))],
};

describe.each(Object.keys(LAYERS))('%s', (name) => {
  const [make, formula, sumsOf = formula] = LAYERS[name];
  const random = new Random(name);
  const shape = { '1d': [2, 4, 7], '3d': [2, 4, 2, 2, 3] }[name.slice(-2)] ?? IMAGE;
  const randomised = (dtype: string) => {
    const layer = make().to(dtype);
    for (const p of layer.parameters()) p.assign(toTensor(random.reals([...p.shape], dtype), dtype));
    return layer;
  };

  test('agrees with the reference, gradients included', () => {
    const layer = randomised('float32');
    const tensors = [leaf(toTensor(random.reals(shape, 'float32'), 'float32')), ...layer.parameters()];
    const arrays = tensors.map(toNd);
    const y = layer.forward(tensors[0]);
    expectArray(y, formula(...arrays), float32Slack(24));
    const upstream = random.reals([...y.shape], 'float32');
    y.backward(toTensor(upstream, 'float32'));
    for (const [n, array] of arrays.entries()) {
      const expected = differentiate(() => [...formula(...arrays).data], array, [...upstream.data]);
      expectArray(tensors[n].grad, expected.values, float32Slack(96), `gradient ${n}`);
    }
  });

  test('rounds once in float16', () => {
    const layer = randomised('float16');
    const x = random.reals(shape, 'float16');
    const { result: y, truncated } = watchTensorCores(() => layer.forward(toTensor(x, 'float16')));
    expect(y.dtype).toBe('float16');
    const [arrays, slack] = [[x, ...layer.parameters().map(toNd)], float32Slack(24)];
    expectArray(y, formula(...arrays), truncated ? withTruncation(slack, sumsOf, arrays) : slack);
  });
});

test('GroupNorm and LayerNorm take a half variance past 65504', () => {
  const x = toTensor(new Nd([1, 2], [-1000, 1000]), 'float16');
  for (const norm of [new nn.GroupNorm(1, 2), new nn.LayerNorm(2)])
    expectValues(norm.to('float16').forward(x), [-1, 1]);
});

test.each([
  ['Dropout2d', [4, 16, 2, 3], [2, 3]],
  ['Dropout3d', [4, 16, 1, 2, 3], [2, 3, 4]],
  ['DropPath', [16, 2, 3], [1, 2]],
])('%s drops whole slices of %j, and only in training', (name, shape, dim) => {
  hc.manualSeed(3);
  const [layer, x] = [new nn[name]({ p: 0.5 }), hc.ones(shape)];
  expect(new Set(values(layer.forward(x).sum({ dim })))).toEqual(new Set([0, 12]));
  layer.eval();
  expectValues(layer.forward(x), values(x));
});

test.each([
  ['an unknown option', () => new nn.Conv2d(1, 1, 3, { strides: 2 })],
  ['a negative size', () => new nn.Linear(-1, 2)],
  ['groups that do not divide the channels', () => new nn.Conv2d(3, 4, 1, { groups: 2 })],
  ['norm groups that do not divide the channels', () => new nn.GroupNorm(2, 3)],
  ['a probability above 1', () => new nn.Dropout({ p: 2 })],
  ['a child that is no module', () => new nn.Sequential(hc.relu)],
  ['an image in BatchNorm1d', () => new nn.BatchNorm1d(4).forward(hc.ones(IMAGE))],
  ['a matrix in BatchNorm2d', () => new nn.BatchNorm2d(4).forward(hc.ones([2, 4]))],
  ['an image in BatchNorm3d', () => new nn.BatchNorm3d(4).forward(hc.ones(IMAGE))],
  ['an image in InstanceNorm3d', () => new nn.InstanceNorm3d(4).forward(hc.ones(IMAGE))],
  ['two sides for a volume', () => new nn.Conv3d(1, 1, [3, 3])],
  ['an entry that an Embedding lacks', () => new nn.Embedding(2, 3).forward(hc.tensor([2], { dtype: 'int32' })).data()],
  ['the wrong width in LayerNorm', () => new nn.LayerNorm(1).forward(hc.ones([2, 4]))],
])('layers refuse %s', (_, misuse) => expectError(misuse));

test.each([
  ['Linear', () => new nn.Linear(100, 90), [90, 100], 100],
  ['Conv2d', () => new nn.Conv2d(50, 90, 2, { groups: 2 }), [90, 25, 2, 2], 100],
  ['ConvTranspose2d', () => new nn.ConvTranspose2d(50, 36, 2), [50, 36, 2, 2], 144],
])("%s starts from PyTorch's distribution", (_, make, shape, fanIn) => {
  hc.manualSeed(4);
  const { weight, bias } = make();
  expect(weight.shape).toEqual(shape);
  const [weights, biases] = [weight, bias].map((p) => values(p).map((x) => x * Math.sqrt(fanIn)));
  expect(Math.max(...weights.map(Math.abs), ...biases.map(Math.abs))).toBeLessThan(1.0001);
  expect(Math.max(...biases.map(Math.abs))).toBeGreaterThan(0.8);
  expect(mean(weights)).toBeCloseTo(0, 1);
  expect(3 * variance(weights, 1)).toBeCloseTo(1, 1);
});
