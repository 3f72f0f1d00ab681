import * as hc from 'halfcore';
import { afterAll, describe, expect, test } from 'vitest';
import { threadCount, traceKernels } from '#diagnostics';
import { conv2d, convGradients } from '../reference/conv.ts';
import { EXACT, expectArray, expectSameBits, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor } from '../support/tensors.ts';

const threads = threadCount();
afterAll(() => hc.setNumThreads(threads));

const PASSES = ['forward', 'data', 'weight'].map((pass) => `conv.${pass}.packed`);
const WINOGRAD = PASSES.map((name) => `${name}.winograd`);

/** Runs the three passes, and returns their results and the convolution kernels that ran. */
function convolve({ x, weight, upstream }, options, dtype) {
  const [input, w] = [leaf(toTensor(x, dtype)), hc.nn.parameter(toTensor(weight, dtype))];
  let y: hc.Tensor;
  const kernels = traceKernels(() => {
    y = hc.conv2d(input, w, { ...options, bias: options.bias && toTensor(options.bias, 'float32').to(dtype) });
    y.backward(toTensor(upstream, dtype));
  });
  return { y, x: input.grad, weight: w.grad, kernels: kernels.filter((name) => name.startsWith('conv.')) };
}

function reference({ x, weight, upstream }, options) {
  return { y: conv2d(x, weight, options), ...convGradients(x, weight, options, upstream, false) };
}

function expectResults(actual, expected, slack) {
  for (const name of ['y', 'x', 'weight']) expectArray(actual[name], expected[name], slack, name);
}

describe.each([
  { name: 'odd sides and channels', x: [3, 19, 13, 11], outputs: 21, padding: 1, activation: 'relu' },
  { name: 'many blocks of tiles', x: [2, 16, 45, 38], outputs: 17, padding: 0, activation: { leakyRelu: 0.25 } },
  { name: 'uneven padding', x: [2, 24, 9, 12], outputs: 16, padding: [0, 3, 2, 0] },
  { name: 'several blocks of input channels', x: [1, 290, 10, 10], outputs: 20, padding: 1 },
  { name: 'several blocks of output channels', x: [1, 20, 10, 10], outputs: 290, padding: 1 },
  { name: 'tiny images', x: [40, 16, 2, 2], outputs: 33, padding: 1 },
])("Winograd's convolution with $name", ({ name, x, outputs, ...rest }) => {
  const random = new Random(name);
  const arrays = { x: random.integers(x), weight: random.integers([outputs, x[1], 3, 3]), upstream: undefined };
  const options = { ...rest, bias: random.integers([outputs]) };
  arrays.upstream = random.integers(conv2d(arrays.x, arrays.weight, options).shape);
  const expected = reference(arrays, options);

  test.each([
    ['float32', 1],
    ['float16', 2],
    ['float32', 3],
    ['float16', 13],
  ])('is exact in %s on %i threads', (dtype, count) => {
    hc.setNumThreads(count);
    const actual = convolve(arrays, options, dtype);
    expect(actual.kernels).toEqual(WINOGRAD);
    expectResults(actual, expected, EXACT);
  });
});

describe("Winograd's convolution", () => {
  const options = { padding: 1 };
  const draw = (make) => ({ x: make([1, 16, 12, 12]), weight: make([16, 16, 3, 3]), upstream: make([1, 16, 12, 12]) });

  test('meets the tolerance of a plain sum', () => {
    const random = new Random('reals');
    const arrays = draw((shape) => random.reals(shape, 'float32'));
    const actual = convolve(arrays, options, 'float32');
    expect(actual.kernels).toEqual(WINOGRAD);
    expectResults(actual, reference(arrays, options), float32Slack(144));
  });

  test('leaves infinities and NaN where a plain sum has them', () => {
    const random = new Random('infinite');
    const arrays = draw((shape) => random.integers(shape, 1, 2));
    arrays.x.data[5 * 12 + 5] = Infinity;
    arrays.x.data[144 + 9 * 12 + 9] = NaN;
    arrays.upstream.data[6 * 12 + 3] = -Infinity;
    const actual = convolve(arrays, options, 'float16');
    expect(actual.kernels).toEqual(WINOGRAD.flatMap((name, pass) => [name, PASSES[pass]]));
    expectResults(actual, reference(arrays, options), EXACT);
  });

  test('keeps the rounding of a huge pixel to the windows that hold it', () => {
    const [x, weight] = [hc.randn([1, 16, 12, 12]), hc.randn([16, 16, 3, 3])];
    const spiked = x.clone();
    spiked.slice(2, 6, 7).assign(hc.full([1, 16, 1, 12], 1e30));
    const [plain, disturbed] = [x, spiked].map((input) => hc.conv2d(input, weight, options));
    expectSameBits(disturbed.slice(2, 0, 5), plain.slice(2, 0, 5));
    expectSameBits(disturbed.slice(2, 8), plain.slice(2, 8));
  });

  test('keeps its transformed filters until the weight is written', () => {
    const layer = new hc.nn.Conv2d(16, 16, 3, { bias: false });
    const x = hc.randn([2, 16, 12, 12]);
    const infer = () => hc.noGrad(() => layer.forward(x));
    const first = infer();
    expectSameBits(infer(), first);
    expectSameBits(layer.forward(x), first);
    layer.weight.assign(hc.noGrad(() => layer.weight.mul(2)));
    expectSameBits(infer(), first.mul(2));
  });
});
