// How a kernel cuts up its work depends on the sizes and the threads, of which the rest of the suite has few.
import * as hc from 'halfcore';
import { afterAll, expect, test } from 'vitest';
import { threadCount } from '#diagnostics';
import { expectSameBits } from '../support/expect.ts';
import { relativeError } from '../support/norms.ts';
import { leaf } from '../support/tensors.ts';

const threads = threadCount();
afterAll(() => hc.setNumThreads(threads));

const integers = (shape, dtype) => leaf(hc.rand(shape).mul(5).floor().sub(2).to(dtype));

/** The result and the gradients, on each of several thread counts. */
function onThreads(op, shapes, dtype) {
  return [1, 3, 8, 61].map((count) => {
    hc.setNumThreads(count);
    hc.manualSeed(0);
    const inputs = shapes.map((shape) => integers(shape, dtype));
    const result = op(...inputs);
    result.backward(integers(result.shape, result.dtype));
    return [result, ...inputs.map((input) => input.grad)];
  });
}

const conv = (options) => (x, w) => hc.conv2d(x, w, options);

test.each([
  ['a tall matmul', hc.matmul, [1201, 70], [70, 45]],
  ['a matmul with a long sum', hc.matmul, [37, 5003], [5003, 29]],
  ['a wide matmul', hc.matmul, [5, 300], [300, 1303]],
  ['a batched matmul', hc.matmul, [5, 83, 90], [5, 90, 77]],
  ['a strided convolution', conv({ stride: 2, padding: 1 }), [3, 21, 33, 35], [70, 21, 3, 3]],
  ['a 3x3 convolution', conv({ padding: 1 }), [3, 140, 17, 19], [150, 140, 3, 3]],
  ['a grouped convolution', conv({ groups: 3 }), [2, 27, 30, 30], [33, 9, 3, 3]],
  ['a depthwise convolution', conv({ groups: 43, padding: 2 }), [3, 43, 37, 41], [43, 1, 5, 5]],
  ['pooling', (x) => x.maxPool2d(3, { stride: 2 }), [3, 43, 37, 41]],
  ['a sum over rows', (x) => x.sum({ dim: 0 }), [5003, 45]],
])('%s of whole numbers is the same on any number of threads', (_, op, ...shapes) => {
  for (const dtype of ['float16', 'bfloat16', 'float32']) {
    const [single, ...others] = onThreads(op, shapes, dtype);
    for (const results of others) for (const [n, result] of results.entries()) expectSameBits(result, single[n]);
  }
});

test.each([[[4099, 37]], [[131, 2100]]])('batch norm of %j differs between thread counts only by rounding', (shape) => {
  const norm = (x, residual) => hc.batchNorm(x, { training: true, residual: residual.add(0.5), activation: 'relu' });
  const [single, ...others] = onThreads(norm, [shape, shape], 'float32');
  for (const results of others) {
    for (const [n, result] of results.entries())
      expect(relativeError(result.data(), single[n].data())).toBeLessThan(1e-6);
  }
});

test.each(['float16', 'float32'])('batch norm in %s gives the same bits when it writes past the caches', (dtype) => {
  const statistics = { runningMean: hc.randn([96]), runningVar: hc.rand([96]).add(1), activation: 'relu' };
  const run = (x, residual, upstream) => {
    const inputs = [leaf(x), leaf(residual)];
    const y = hc.batchNorm(inputs[0], { ...statistics, residual: inputs[1] });
    y.backward(upstream);
    return [y, inputs[0].grad, inputs[1].grad];
  };
  hc.scope(() => {
    hc.setNumThreads(3);
    const small = [0, 1, 2].map(() => hc.randn([61, 96], { dtype }));
    const large = run(...small.map((tensor) => tensor.tile([1000, 1])));
    for (const [n, result] of run(...small).entries()) expectSameBits(large[n], result.tile([1000, 1]));
  });
});
