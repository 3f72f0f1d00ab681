// Shapes that have a kernel, or a path, of their own, held to the op table's reference.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectKernels, FLOATS, onCuda } from '../support/device.ts';
import { expectValues } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { check } from './check.ts';
import { table } from './table/index.ts';
import { coarse, indices, real } from './table/row.ts';
import { draw, prepare } from './trial.ts';

const rowOf = (op: string) => table.find((row) => row.op === op);

const WITH_GRADIENTS = [
  ...['maxPool2d', 'avgPool2d'].flatMap((op) => [
    [op, real(1, 8, 5, 6), 2],
    [op, real(1, 8, 5, 6), 3, { stride: 2, padding: 1 }],
  ]),
  ['maxPool2d', real(1, 2, 9, 8), 7, { stride: 1, padding: 3 }],
  ...['softmax', 'logSoftmax'].flatMap((op) => [2, 8, 21, 72].map((length) => [op, real(3, length), 1])),
  ['crossEntropy', real(2, 5, 3, 4), indices(0, 5, [2, 3, 4])],
  ['crossEntropy', real(5, 24), indices(0, 24, [5])],
  ['indexSelect', real(5, 16), 0, indices(0, 5, [7])],
];

/** With many ties, of which the first must win. */
const VALUES_ALONE = [
  ...['min', 'max', 'argmin', 'argmax', 'sum'].flatMap((op) =>
    [2, 4, 21, 96].map((length) => [op, coarse(70, length), { dim: 1 }]),
  ),
  ['cat', [coarse(300, 2), coarse(300, 3)], 1],
  ['nonzero', coarse(3, 7000)],
  ['maxPool2d', coarse(2, 16, 15, 14), 13, { stride: 1, padding: 6 }],
];

describe.each(FLOATS)('in %s', (dtype) => {
  test.each(WITH_GRADIENTS)('%s, case %#, and its gradient', (op, ...args) =>
    check(prepare(rowOf(op), args, [dtype, dtype]), { layout: 'channelsLast' }),
  );

  test.each(VALUES_ALONE)('%s, case %#', (op, ...args) => check(draw(rowOf(op), args, [dtype, dtype], new Random(op))));

  test("a large max pool gives an equal window's gradient to its first pixel", () => {
    const x = hc.ones([1, 1, 7, 7], { dtype, requiresGrad: true });
    x.maxPool2d(7, { stride: 1 }).sum().backward();
    expectValues(x.grad, [1, ...Array(48).fill(0)]);
  });
});

test.each([
  ['float32', 1],
  ['float32', 8],
  ['int32', 3],
])('scatterAdd of %s rows of %i, when nearly all go to one place', (dtype, width) => {
  const count = 60_000;
  const rows = Int32Array.from({ length: count }, (_, row) => (row % 1000 === 7 ? 0 : row === 5 ? 2 : 1));
  const index = hc.tensor(rows).unsqueeze(1).expand([count, width]);
  const source = hc.arange(0, width, { dtype }).add(1).expand([count, width]).contiguous();
  const sums = hc.zeros([4, width], { dtype }).scatterAdd(0, index, source);
  const expected = [60, count - 61, 1, 0].flatMap((hits) =>
    Array.from({ length: width }, (_, column) => hits * (column + 1)),
  );
  expectValues(sums, expected);
});

describe('past 2^20 elements', () => {
  const [rows, length] = [11_700, 90];
  const counting = () =>
    hc
      .arange(0, rows * length, { dtype: 'int32' })
      .remainder(7)
      .to('float16')
      .reshape([rows, length]);

  test('a broadcast over odd rows, and their sums, are right', () => {
    const biased = expectKernels(onCuda ? ['fused'] : [], [], () =>
      counting().add(hc.arange(0, length, { dtype: 'float16' })),
    );
    const data = biased.data();
    expect(data.findIndex((value, index) => value !== (index % 7) + (index % length))).toBe(-1);
    const sums = Array.from({ length: rows }, (_, row) =>
      data.subarray(row * length, (row + 1) * length).reduce((a, b) => a + b),
    );
    expectValues(biased.sum({ dim: 1 }), sums);
  });
});
