import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { Nd, range } from '../reference/array.ts';
import { reference } from '../reference/index.ts';
import { quick } from '../support/device.ts';
import { expectArray, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor } from '../support/tensors.ts';
import { check } from './check.ts';
import { table } from './table/index.ts';
import { coarse, indices, mask, real } from './table/row.ts';
import { describeCall, draw, inputsOf, prepare } from './trial.ts';

// The table's cases fit one block or one thread's share. These do not, and are too large for differences.
const LARGE: [string, ...unknown[]][] = [
  ['add', real(67, 1031), real(1031)],
  ['where', mask(70_001), real(70_001), 0.5],
  ['sum', coarse(70_001)],
  ['sum', coarse(3, 20_011), { dim: 1 }],
  ['sum', coarse(9001, 5), { dim: 0 }],
  ['sum', coarse(5, 70, 9, 11), { dim: [0, 2] }],
  ['mean', real(2100, 17), { dim: 1 }],
  ['variance', real(3001, 3), { dim: 0 }],
  ['logSumExp', real(2, 9001), { dim: 1 }],
  ['max', real(40_001)],
  ['argmax', coarse(2, 20_011), { dim: 1 }],
  ['argmin', real(9001, 3), { dim: 0 }],
  ['softmax', real(3, 4099), 1],
  ['logSoftmax', real(300, 70), 0],
  ['cumsum', coarse(2, 9001), 1],
  ['cumsum', coarse(301, 70), 0],
  ['sort', real(9001)],
  ['sort', coarse(3, 2100), { descending: true }],
  ['sort', real(9, 700), { dim: 0 }],
  ['topk', real(2, 5000), 100],
  ['topk', coarse(2, 5003), 40],
  ['topk', real(4099, 3), 7, { dim: 0 }],
  ['variance', real(5, 9, 70), { dim: [0, 2] }],
  ['logSumExp', real(70, 9, 5), { dim: [0, 2] }],
  ['nonzero', coarse(90, 101)],
  ['maskedSelect', real(9001), mask(9001)],
  ['indexSelect', real(50, 70), 0, indices(0, 50, [300])],
  ['scatterAdd', coarse(50, 3), 0, indices(0, 50, [3000, 3]), coarse(3000, 3)],
  ['flip', real(130, 67), [0, 1]],
  ['maxPool2d', real(2, 35, 17, 18), 3, { stride: 2, padding: 1 }],
  ['adaptiveAvgPool2d', real(2, 35, 17, 18), 1],
  // Sides that are powers of two make the sample positions exact in float32.
  ['interpolate', real(1, 19, 13, 21), { size: [32, 32], mode: 'bilinear' }],
  ['crossEntropy', real(9, 1000), indices(0, 1000, [9])],
  ['mseLoss', real(40_001), real(40_001)],
];

const rowOf = (op: string) => table.find((candidate) => candidate.op === op);

for (const [op, ...args] of LARGE) {
  const dtypes = inputsOf(args).map(({ traits }) => traits.dtype ?? 'float');
  test.each(quick ? ['float16'] : ['float16', 'float32'])(`${describeCall(op, args, dtypes)} in %s`, (dtype) => {
    // Sums of small integers are exact, and the rest are averages, whose error does not grow with their length.
    const trial = draw(rowOf(op), args, [dtype, dtype], new Random(op));
    check(trial, { layout: op.endsWith('2d') ? 'channelsLast' : 'contiguous', terms: 16 });
  });
}

test.each([
  ['sum', real(2, 9001), { dim: 1 }],
  ['max', real(2, 9001), { dim: 1 }],
  ['cumsum', real(2, 9001), 1],
])('%s over long rows of int32', (op, ...args) => {
  check(draw(rowOf(op), args, ['int32', 'int32'], new Random(op)));
});

// A thread takes a whole vector of channels where there are whole vectors.
test.each([
  ['maxPool2d', real(1, 16, 3, 4), 3, { stride: 2, padding: 1 }],
  ['avgPool2d', real(1, 16, 3, 4), 2],
])('%s and its gradient over 16 channels', (op, ...args) => {
  check(prepare(rowOf(op), args, ['float16', 'float16']), { layout: 'channelsLast' });
});

test('the gradients of softmax and crossEntropy over long rows', () => {
  const random = new Random('rows');
  const [logits, upstream] = [random.reals([1, 4099], 'float32'), random.reals([1, 4099], 'float32')];
  const probabilities = reference.softmax(logits, 1);
  const [x, y] = [0, 1].map(() => leaf(toTensor(logits, 'float32')));
  x.logSoftmax(1).backward(toTensor(upstream, 'float32'));
  const flow = reference.mul(probabilities, reference.sum(upstream));
  expectArray(x.grad, reference.sub(upstream, flow), float32Slack(16));
  hc.crossEntropy(y, toTensor(new Nd([1], [4000]), 'int32')).backward();
  expectArray(
    y.grad,
    probabilities.map((p, i) => p - Number(i === 4000)),
    (p) => 1e-5 * Math.abs(p),
  );
});

test('more rows than a grid has along y or z', () => {
  const rows = 66_000;
  const x = hc.arange(0, rows).reshape([rows, 1]).expand([rows, 2]);
  expectValues(
    x.sum({ dim: 1 }),
    range(rows).map((i) => 2 * i),
  );
});

test('cat of more tensors than one launch takes', () => {
  const parts = range(150).map((i) => leaf(hc.full([1], i)));
  const joined = hc.cat(parts, 0);
  expectValues(joined, range(150));
  joined.backward(hc.arange(0, 150));
  expect(parts.map((part) => part.grad.item())).toEqual(range(150));
});
