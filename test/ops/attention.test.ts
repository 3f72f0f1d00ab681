// Attention over several tiles, on each kernel. The table has its small cases.
import * as hc from 'halfcore';
import { afterAll, describe, expect, test } from 'vitest';
import { threadCount } from '#diagnostics';
import { build, type Nd, range } from '../reference/array.ts';
import { analyseAttention } from '../reference/attention.ts';
import { roundoff } from '../reference/rounding.ts';
import { shapes } from '../reference/shape.ts';
import { denseVariants, expectKernels, FLOATS, onCuda, quick } from '../support/device.ts';
import { expectArray, expectSameBits, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toNd, toTensor, values } from '../support/tensors.ts';

const attend = hc.scaledDotProductAttention;
const PASSES = (onCuda ? ['forward', 'queries', 'keys'] : ['forward', 'backward']).map((pass) => `attention.${pass}`);

/** As a view of [batch, tokens, heads, size]. */
const asView = (array: Nd, dtype: string) => leaf(toTensor(shapes.transpose(array, 1, 2), dtype).transpose(1, 2));

/** The weights, the scores' gradients and the saved result are each rounded once, and their errors have random signs. */
function expectNear(actual, expected: Nd, dtype: string, label: string): void {
  const largest = expected.data.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
  expectArray(actual, expected, (_, i) => 2 * roundoff(dtype) * largest + float32Slack(64)(largest, i), label);
}

function draw(dtype: string, { heads = 2, queries, keys, size, valueSize = size }) {
  const random = new Random(`${queries} ${keys} ${size}`);
  const make = (tokens: number, width: number) => random.reals([1, heads, tokens, width], dtype);
  return {
    random,
    arrays: [make(queries, size), make(keys, size), make(keys, valueSize)],
    upstream: make(queries, valueSize),
  };
}

function run(dtype: string, arrays: Nd[], upstream: Nd, options) {
  const tensors = arrays.map((array) => asView(array, dtype));
  const result = attend(...tensors, options);
  result.backward(toTensor(upstream, dtype));
  return [result, ...tensors.map(({ grad }) => grad)];
}

function expectAnalysis(results, { output, gradients }, dtype: string): void {
  for (const [n, expected] of [output, ...gradients].entries()) expectNear(results[n], expected, dtype, `tensor ${n}`);
}

const PROBLEMS = [
  { queries: 70, keys: 131, size: 32, valueSize: 16, heads: 1 },
  { queries: 130, keys: 65, size: 64, isCausal: true, heads: 1 },
  { queries: 65, keys: 40, size: 80, valueSize: 128, mask: 'bool', heads: 1 },
  { queries: 197, keys: 197, size: 64 },
  { queries: 33, keys: 200, size: 24, valueSize: 40, isCausal: true, mask: 'float', heads: 3 },
  { queries: 1, keys: 300, size: 128, mask: 'padding' },
  { queries: 200, keys: 1, size: 20 },
];

describe.each(FLOATS)('in %s', (dtype) => {
  test.each(PROBLEMS.slice(0, quick ? 3 : undefined))('%j agrees with the reference', (problem) => {
    hc.scope(() => {
      const { random, arrays, upstream } = draw(dtype, problem);
      const shape = [problem.mask === 'padding' ? 1 : problem.queries, problem.keys];
      const isBool = problem.mask !== 'float';
      const mask =
        problem.mask && Object.assign(isBool ? random.integers(shape, 0, 1) : random.reals(shape, dtype), { isBool });
      const { isCausal } = problem;
      const options = { isCausal, mask: mask && toTensor(mask, isBool ? 'bool' : dtype) };
      const results = expectKernels(PASSES, denseVariants(dtype), () => run(dtype, arrays, upstream, options));
      expectAnalysis(results, analyseAttention(arrays, { isCausal, mask }, upstream), dtype);
    });
  });

  test('dropout keeps the same weights in every pass, at the given rate', () => {
    hc.scope(() => {
      const [tokens, dropout] = [72, 0.25];
      const { arrays, upstream } = draw(dtype, { queries: tokens, keys: tokens, size: 16 });
      // With equal scores and the identity for values, the result shows which weights were kept.
      const blank = hc.zeros([1, 2, tokens, 16], { dtype });
      hc.manualSeed(5);
      const kept = toNd(attend(blank, blank, hc.eye(tokens, { dtype }), { dropout }).gt(0));
      const share = kept.data.reduce((a, b) => a + b) / kept.data.length;
      expect(Math.abs(share - 0.75)).toBeLessThan(5 * Math.sqrt((0.25 * 0.75) / kept.data.length));
      hc.manualSeed(5);
      const results = run(dtype, arrays, upstream, { dropout });
      expectAnalysis(
        results,
        analyseAttention(
          arrays,
          {},
          upstream,
          kept.map((flag) => flag / 0.75),
        ),
        dtype,
      );
      expect(values(run(dtype, arrays, upstream, { dropout })[0])).not.toEqual(values(results[0]));
    });
  });

  test.each([16, 136])('a query that may attend to nothing gives zeros, and no gradient, at head size %i', (size) => {
    hc.scope(() => {
      const { arrays, upstream } = draw(dtype, { queries: 3, keys: 70, size, heads: 1 });
      const allowed = toTensor(
        build([3, 70], ([query]) => Number(query !== 1)),
        'bool',
      );
      for (const mask of [allowed, hc.where(allowed, 0, -Infinity).to(dtype)]) {
        const results = run(dtype, arrays, upstream, { mask });
        for (const each of results.slice(0, 2)) expectValues(each.select(2, 1), range(size).fill(0));
        expect(results.map((each) => each.isFinite().all().item())).toEqual([true, true, true, true]);
      }
    });
  });
});

test('scores past the range of float16, and a mask of the lowest finite number, give finite results', () => {
  const key = hc.tensor([300, 299, -300], { dtype: 'float16' }).reshape([3, 1]).expand([3, 16]);
  const value = leaf(hc.eye(3, { dtype: 'float16' }));
  expectValues(attend(key, key, value), [1, 0, 0, 1, 0, 0, 0, 0, 1]);
  const evenly = attend(key.mul(0), key, value, { mask: hc.full([3, 3], -3.4028234e38) });
  expectValues(evenly, range(9).fill(1 / 3), () => roundoff('float16'));
  evenly.sum().backward();
  expectValues(value.grad, range(9).fill(1), () => 2 * roundoff('float16'));
});

test('a NaN key spoils the queries that see it, and no others', () => {
  const key = hc.ones([2, 8]).maskedFill(hc.tensor([[false], [true]]), NaN);
  for (const options of [{ isCausal: true }, { mask: hc.ones([2, 2], { dtype: 'bool' }).tril() }]) {
    expectValues(attend(hc.ones([2, 8]), key, hc.ones([2, 8]), options).select(1, 0), [1, NaN]);
  }
});

test('a learned mask gets the gradient of the composed form, over several tiles', () => {
  const { arrays, upstream } = draw('float32', { queries: 70, keys: 100, size: 16 });
  const [fused, composed] = [0, 1].map(() => leaf(toTensor(new Random('bias').reals([70, 100], 'float32'), 'float32')));
  run('float32', arrays, upstream, { mask: fused, isCausal: true, scale: 0.2 });
  const [query, key, value] = arrays.map((array) => toTensor(array, 'float32'));
  const hidden = hc.ones([70, 100], { dtype: 'bool' }).triu(1);
  const scores = query.matmul(key.transpose(2, 3)).mul(0.2).add(composed).maskedFill(hidden, -Infinity);
  scores.softmax(-1).matmul(value).backward(toTensor(upstream, 'float32'));
  expectNear(fused.grad, toNd(composed.grad), 'float32', "the mask's gradient");
});

test('views of [batch, tokens, heads, size] are not copied, and joining the heads is a view', () => {
  const packed = hc.randn([2, 9, 3, 4, 16], { dtype: 'float16' });
  const [query, key, value] = packed.unbind(2).map((x) => x.transpose(1, 2));
  const { launches } = hc.profile(() => attend(query, key, value).transpose(1, 2).reshape([2, 9, 64]));
  expect(launches).toHaveLength(1);
  expectSameBits(attend(query, key, value), attend(query.contiguous(), key.contiguous(), value.contiguous()));
});

describe.skipIf(onCuda)('memory', () => {
  const threads = threadCount();
  afterAll(() => hc.setNumThreads(threads));
  const peakAt = (tokens: number, threadCount: number) =>
    hc.scope(() => {
      hc.setNumThreads(threadCount);
      const before = hc.memoryStats().liveBytes;
      hc.resetPeakMemory();
      const x = leaf(hc.ones([1, 2, tokens, 32]));
      attend(x, x, x, { mask: hc.ones([tokens], { dtype: 'bool' }), dropout: 0.1 }).backward(x.detach());
      return hc.memoryStats().peakBytes - before;
    });

  test('is linear in the tokens', () => {
    expect(peakAt(4096, 2)).toBeLessThan(Math.min(4.1 * peakAt(1024, 2), 4096 ** 2));
  });

  test.each([3, 8])('grows no faster than the threads, when %i of them share the heads', (count) => {
    expect(peakAt(4096, count)).toBeLessThan(Math.min(4.1 * peakAt(1024, count), count * peakAt(4096, 1)));
  });
});
