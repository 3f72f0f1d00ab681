import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { Nd } from '../reference/array.ts';
import { conv2d, convGradients, convTranspose2d } from '../reference/conv.ts';
import { denseVariants, expectKernels, FLOATS, onCuda, quick } from '../support/device.ts';
import { EXACT, expectArray, expectValues } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor } from '../support/tensors.ts';

// Small integers make every sum exact. As a product, a convolution has a row for each output pixel, a column for each
// filter and a depth of channels x taps; the first cases take each pass over several tiles and ten steps of 64.
const DENSE = [
  { name: '3x3 over several tiles', x: [2, 72, 9, 8], w: [264, 72, 3, 3], padding: 1, quick: true },
  { name: '3x3 with many input channels', x: [1, 264, 12, 11], w: [72, 264, 3, 3], padding: 1 },
  { name: '3x3 with channels in whole steps', x: [2, 64, 10, 9], w: [64, 64, 3, 3], padding: 1, quick: true },
  { name: '3x3 over many pixels', x: [3, 8, 29, 31], w: [16, 8, 3, 3], padding: 1, activation: 'relu', quick: true },
  { name: '1x1', x: [2, 136, 9, 9], w: [72, 136, 1, 1], quick: true },
  { name: '1x1 at stride 2, where phases have no taps', x: [2, 64, 9, 10], w: [40, 64, 1, 1], stride: 2 },
  { name: '1x1 with padding', x: [1, 16, 5, 6], w: [8, 16, 1, 1], padding: 1 },
  { name: '3x3 at stride 2', x: [2, 64, 17, 16], w: [64, 64, 3, 3], stride: 2, padding: 1, quick: true },
  { name: 'stride 3 by 2 with a remainder', x: [2, 16, 14, 13], w: [24, 16, 4, 2], stride: [3, 2] },
  { name: 'a stride past the kernel', x: [1, 8, 21, 20], w: [8, 8, 2, 2], stride: 9 },
  { name: 'dilation', x: [2, 16, 11, 12], w: [24, 16, 3, 3], dilation: [2, 3], padding: [2, 3] },
  { name: 'dilation with a stride', x: [2, 8, 15, 14], w: [16, 8, 3, 3], dilation: 2, stride: 2, padding: 1 },
  { name: 'dilation coprime with its stride', x: [1, 8, 16, 17], w: [8, 8, 3, 3], dilation: [3, 2], stride: [2, 3] },
  { name: 'uneven padding', x: [2, 8, 7, 9], w: [8, 8, 3, 2], padding: [2, 0, 1, 3], activation: { leakyRelu: 0.25 } },
  { name: 'dilation over many channels', x: [2, 72, 15, 16], w: [56, 72, 2, 3], dilation: [3, 1] },
  {
    name: 'dilation, a stride and uneven padding over many channels',
    x: [3, 136, 7, 9],
    w: [43, 136, 3, 2],
    stride: [1, 2],
    dilation: [1, 3],
    padding: [0, 2, 3, 1],
  },
  { name: 'padding wider than the kernel', x: [1, 8, 4, 5], w: [8, 8, 3, 3], padding: 4 },
  { name: "'same' at stride 2", x: [2, 8, 10, 9], w: [16, 8, 3, 4], stride: 2, padding: 'same' },
  { name: 'a 1x7 kernel', x: [1, 24, 6, 13], w: [16, 24, 1, 7], padding: [0, 3] },
  { name: 'a kernel as large as the image', x: [5, 8, 6, 5], w: [16, 8, 6, 5] },
  { name: 'odd channels', x: [2, 67, 9, 8], w: [131, 67, 3, 3], padding: 1, quick: true },
  { name: 'odd channels at stride 2', x: [2, 5, 11, 12], w: [7, 5, 3, 3], stride: 2, padding: 1 },
  { name: 'channels in twos and fours', x: [2, 12, 7, 7], w: [10, 12, 3, 3], padding: 1 },
  { name: 'a 7x7 stem of 3 channels', x: [2, 3, 22, 21], w: [64, 3, 7, 7], stride: 2, padding: 3, quick: true },
  { name: 'a 3x3 stem of 1 channel', x: [2, 1, 14, 14], w: [32, 1, 3, 3], padding: 1 },
  { name: 'a dilated stem of 2 channels', x: [2, 2, 9, 17], w: [8, 2, 2, 5], stride: [1, 3], dilation: 2, padding: 2 },
  { name: '1x1 in groups', x: [2, 24, 9, 9], w: [48, 12, 1, 1], groups: 2 },
  { name: 'one filter', x: [2, 16, 9, 9], w: [1, 16, 3, 3], padding: 1 },
  { name: 'groups', x: [2, 48, 9, 8], w: [72, 16, 3, 3], groups: 3, padding: 1, quick: true },
  { name: 'odd groups at stride 2', x: [2, 12, 9, 8], w: [20, 3, 3, 3], groups: 4, stride: 2 },
];

const DEPTHWISE = [
  { name: 'depthwise 3x3', x: [2, 72, 13, 18], w: [72, 1, 3, 3], padding: 1, activation: 'relu', quick: true },
  { name: 'depthwise 3x3 at stride 2', x: [2, 40, 14, 13], w: [40, 1, 3, 3], stride: 2, padding: 1, quick: true },
  { name: 'depthwise 5x5', x: [2, 24, 11, 12], w: [24, 1, 5, 5], padding: 2, quick: true },
  { name: 'depthwise 5x5 at stride 2', x: [2, 16, 11, 14], w: [16, 1, 5, 5], stride: 2, padding: 2, quick: true },
  { name: 'depthwise 9x11, with more taps than one block adds up', x: [2, 11, 12, 13], w: [11, 1, 9, 11], padding: 4 },
  {
    name: 'depthwise 5x5, odd channels',
    x: [2, 19, 12, 11],
    w: [19, 1, 5, 5],
    stride: 2,
    padding: 'same',
    quick: true,
  },
  {
    name: 'depthwise 7x2, dilated',
    x: [1, 8, 15, 9],
    w: [8, 1, 7, 2],
    dilation: 2,
    padding: [1, 0, 2, 1],
    quick: true,
  },
  { name: 'depthwise 1x3', x: [2, 16, 5, 9], w: [16, 1, 1, 3], padding: [0, 1], quick: true },
  { name: 'depthwise 2x5', x: [2, 16, 5, 9], w: [16, 1, 2, 5], padding: [0, 2], quick: true },
  { name: 'depthwise over many pixels', x: [3, 8, 37, 39], w: [8, 1, 3, 3], padding: 1 },
].map((shape) => ({ ...shape, groups: shape.x[1], variants: () => ['depthwise'] }));

// As in ResNeXt and RegNet.
const NARROW_GROUPS = [
  {
    name: 'groups of 4',
    x: [2, 80, 19, 21],
    w: [80, 4, 3, 3],
    groups: 20,
    padding: 1,
    activation: 'relu',
    quick: true,
  },
  { name: 'groups of 4 at stride 2', x: [2, 32, 12, 41], w: [32, 4, 3, 3], groups: 8, stride: 2, padding: 1 },
  { name: 'groups of 2, dilated', x: [3, 16, 35, 9], w: [16, 2, 3, 2], groups: 8, dilation: [3, 2], padding: [3, 0] },
].map((shape) => ({ ...shape, variants: (dtype: string) => (onCuda ? denseVariants(dtype) : ['narrow']) }));
const WIDER_GROUPS = [4, 8, 16]
  .flatMap((size) => [
    {
      name: `groups of ${size} over two slabs`,
      x: [2, size === 16 ? 80 : 72, 9, 19],
      kernel: [3, 3],
      padding: 1,
      quick: true,
      size,
    },
    { name: `groups of ${size} at stride 2`, x: [3, 32, 21, 12], kernel: [3, 3], padding: [1, 0], stride: 2, size },
    {
      name: `groups of ${size} under a 2x3 kernel`,
      x: [1, 32, 40, 3],
      kernel: [2, 3],
      padding: 2,
      stride: [1, 2],
      size,
    },
    { name: `1x1 in groups of ${size}`, x: [2, 32, 5, 5], kernel: [1, 1], stride: 2, size },
  ])
  .map(({ size, kernel, ...shape }) => ({
    ...shape,
    w: [shape.x[1], size, ...kernel],
    groups: shape.x[1] / size,
    // On a CPU it depends on the width of its vectors.
    variants: (dtype: string) =>
      denseVariants(dtype).includes('mma') ? [`mma.narrow${size}`] : ['narrow', ...denseVariants(dtype)],
  }));

const MULTIPLIER = {
  name: 'two filters a channel',
  x: [2, 6, 8, 7],
  w: [12, 1, 3, 3],
  groups: 6,
  variants: (dtype: string) => ['depthwise', ...denseVariants(dtype)],
};

const TRANSPOSED = [
  { name: 'transposed 4x4', x: [2, 40, 7, 6], w: [40, 24, 4, 4], stride: 2, padding: 1, quick: true },
  { name: 'transposed, odd groups', x: [2, 6, 5, 6], w: [6, 5, 3, 3], groups: 2, stride: 3, outputPadding: [2, 1] },
].map((shape) => ({ ...shape, transposed: true }));

const SHAPES = [...DENSE, ...DEPTHWISE, ...NARROW_GROUPS, ...WIDER_GROUPS, MULTIPLIER, ...TRANSPOSED].filter(
  (shape) => shape.quick || !quick,
);

for (const { name, x: xShape, w: wShape, quick: _, variants = denseVariants, transposed, ...options } of SHAPES) {
  describe(`convolution: ${name}`, () => {
    const random = new Random(name);
    const [x, weight] = [random.integers(xShape), random.integers(wShape)];
    const bias = random.integers([transposed ? wShape[1] * (options.groups ?? 1) : wShape[0]]);
    const expected = (transposed ? convTranspose2d : conv2d)(x, weight, { ...options, bias });
    const upstream = random.integers(expected.shape);
    const gradients = convGradients(x, weight, { ...options, bias }, upstream, Boolean(transposed));
    const [forward, backward] = transposed ? ['conv.data', 'conv.forward'] : ['conv.forward', 'conv.data'];
    const op = transposed ? hc.convTranspose2d : hc.conv2d;

    test.each(FLOATS)('is exact in %s, in all three passes', (dtype) => {
      hc.scope(() => {
        const layout = dtype === 'bfloat16' ? 'contiguous' : 'channelsLast';
        const input = leaf(toTensor(x, dtype, layout));
        const [w, b] = [weight, bias].map((array) => hc.nn.parameter(toTensor(array, dtype)));
        const result = expectKernels([forward], variants(dtype), () => op(input, w, { ...options, bias: b }));
        expectArray(result, expected, EXACT);
        const flow = toTensor(upstream, dtype, layout);
        expectKernels([backward, 'conv.weight'], variants(dtype), () => result.backward(flow));
        expectArray(input.grad, gradients.x, EXACT, 'data gradient');
        expect([w.grad.dtype, b.grad.dtype]).toEqual(['float32', 'float32']);
        expectArray(w.grad, gradients.weight, EXACT, 'weight gradient');
        expectArray(b.grad, gradients.bias, EXACT, 'bias gradient');
      });
    });
  });
}

describe.each(FLOATS)('convolution in %s', (dtype) => {
  test.each([4, 8, 16])('keeps an infinity in its own group of %i, and out of the taps that never meet it', (size) => {
    const [x, weight] = [hc.ones([1, 32, 3, 17], { dtype }), hc.nn.parameter(hc.ones([32, size, 3, 3], { dtype }))];
    x.select(1, 0).select(2, 16).assign(Infinity);
    const input = leaf(x);
    const result = hc.conv2d(input, weight, { groups: 32 / size });
    const isInfinite = (tensor) => tensor.isFinite().logicalNot().to('int32').sum().item();
    result.backward(result.onesLike());
    expect([isInfinite(result), isInfinite(weight.grad), isInfinite(input.grad)]).toEqual([size, 3 * size, 0]);
  });

  test.each([1, 8])('reads nothing outside a slice of the channels, with %i groups', (groups) => {
    const random = new Random('slice');
    const [x, weight] = [random.integers([2, 8, 6, 5]), random.integers([8, 8 / groups, 3, 3])];
    const guard = hc.full([2, 3, 6, 5], NaN, { dtype });
    const wide = hc
      .cat([guard, toTensor(x, dtype), guard], 1)
      .permute([0, 2, 3, 1])
      .contiguous();
    const input = wide.permute([0, 3, 1, 2]).slice(1, 3, 11);
    const options = { padding: 1, groups };
    expectArray(hc.conv2d(input, toTensor(weight, dtype, 'offset'), options), conv2d(x, weight, options), EXACT);
  });

  test('keeps an infinity and a NaN to their windows in a wide 3x3, where fast algorithms mix neighbours', () => {
    const x = new Random('special').integers([1, 64, 12, 12]);
    const [weight, options] = [new Nd([64, 64, 3, 3]).map(() => 1), { padding: 1 }];
    x.data[x.offset([0, 5, 2, 3])] = Infinity;
    x.data[x.offset([0, 40, 9, 8])] = NaN;
    expectArray(hc.conv2d(toTensor(x, dtype), toTensor(weight, dtype), options), conv2d(x, weight, options), EXACT);
  });

  test('keeps a NaN to the windows that hold it, through a fused ReLU', () => {
    const x = hc.tensor([NaN, 1, 1, 1, -5], { shape: [1, 1, 1, 5], dtype });
    const weight = hc.ones([2, 1, 1, 2], { dtype });
    expectValues(hc.conv2d(x, weight, { activation: 'relu' }), [NaN, 2, 2, 0, NaN, 2, 2, 0]);
  });
});

test('convolution returns channels-last strides, and the ops after it keep them', () => {
  const x = hc.conv2d(hc.ones([2, 3, 6, 4]), hc.ones([8, 3, 1, 1]));
  const results = {
    conv2d: x,
    relu: x.relu(),
    add: x.add(hc.ones([8, 1, 1])),
    to: x.to('float16'),
    batchNorm: x.batchNorm({ training: true }),
    maxPool2d: x.maxPool2d(2),
    avgPool2d: x.avgPool2d(2),
    pad: x.pad([[1, 1]]),
    interpolate: x.interpolate({ scale: 2 }),
    cat: hc.cat([x, x], 1),
  };
  for (const [op, { shape, strides }] of Object.entries(results)) {
    const [, channels, height, width] = shape;
    expect([...strides], op).toEqual([height * width * channels, 1, width * channels, channels]);
  }
});
