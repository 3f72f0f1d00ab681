import * as hc from 'halfcore';
import { test } from 'vitest';
import { type Nd, product, range } from '../reference/array.ts';
import { differentiate } from '../reference/differences.ts';
import { reference } from '../reference/index.ts';
import { quick } from '../support/device.ts';
import { EXACT, expectArray } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor, VIEWS } from '../support/tensors.ts';
import { library } from './check.ts';

// One op's strides are the next one's input, so random chains reach layouts that no table lists: broadcast, reversed,
// with dims of size 1, and differing between two operands. Every step is linear in small integers, and so exact.

/** Runs on the library or on the reference. `constant` makes an array fit for that side. */
type Step = (ops, x, constant: (array: Nd, dtype?: string) => unknown) => unknown;

function drawStep(random: Random, shape: number[]): Step {
  const rank = shape.length;
  const dim = random.integer(0, rank - 1);
  const size = shape[dim];
  const order = random.permutation(rank);
  const [start, stride, extra] = [random.integer(0, size - 1), random.integer(1, 2), random.integer(1, 3)];
  const partner = random.integers(
    shape.slice(random.integer(0, rank - 1)).map((each) => (random.integer(0, 2) ? each : 1)),
  );
  const index = random.integers([extra], 0, size - 1);
  const matrix = random.integers([shape[rank - 1], extra], -1, 1);
  const steps: Step[] = [
    (ops, x) => ops.permute(x, order),
    (ops, x) =>
      ops.reshape(
        x,
        order.map((each) => shape[each]),
      ),
    (ops, x) => ops.slice(x, dim, start, size, stride),
    (ops, x) => ops.flip(x, [dim]),
    (ops, x) => ops.expand(ops.slice(x, dim, start, start + 1), shape),
    (ops, x) => ops.sum(x, { dim: order.slice(0, stride), keepdim: true }),
    (ops, x) => ops.cumsum(x, dim),
    (ops, x) => ops.cat([ops.neg(x), ops.slice(x, dim, start)], dim),
    (ops, x) => ops.pad(x, [[stride - 1, extra - 1]]),
    (ops, x, constant) => ops.sub(ops.mul(constant(partner), x), x),
    (ops, x, constant) =>
      ops.where(
        constant(
          partner.map((value) => Number(value > 0)),
          'bool',
        ),
        x,
        1,
      ),
    (ops, x, constant) => ops.indexSelect(x, dim, constant(index, 'int32')),
  ];
  if (rank < 5)
    steps.push(
      (ops, x) => ops.stack([x, x], dim),
      (ops, x) => ops.unsqueeze(x, dim),
    );
  if (rank > 1) {
    steps.push(
      (ops, x) => ops.select(x, dim, start),
      (ops, x) => ops.flatten(x, dim),
    );
    steps.push((ops, x, constant) => ops.matmul(x, constant(matrix)));
  }
  return steps[random.integer(0, steps.length - 1)];
}

function checkChain(seed: string): void {
  const random = new Random(seed);
  const input = random.integers(range(random.integer(2, 4)).map(() => random.integer(1, 3)));
  const run = (ops, x, constant) => steps.reduce((y, step) => step(ops, y, constant), x);
  const evaluate = (): Nd => run(reference, input, (array) => array);
  const steps: Step[] = [];
  while (steps.length < 6 && product(evaluate().shape) < 200) steps.push(drawStep(random, evaluate().shape));
  const expected = evaluate();
  const upstream = random.integers(expected.shape);
  const gradient = differentiate(() => [...evaluate().data], input, [...upstream.data]).values;

  const anyLayout = (array: Nd, dtype = 'float32') =>
    toTensor(array, dtype, ['contiguous', ...VIEWS][random.integer(0, 4)]);
  const x = leaf(anyLayout(input));
  const result = run(library, x, anyLayout);
  expectArray(result, expected, EXACT, `chain ${seed}`);
  result.backward(anyLayout(upstream));
  expectArray(x.grad, gradient, EXACT, `gradient of chain ${seed}`);
}

test.each(range(quick ? 1 : 4))('random chains of views and ops are exact, with their gradients: set %i', (set) => {
  for (const n of range(50)) hc.scope(() => checkChain(`${process.env.HALFCORE_FUZZ_SEED ?? 1}/${set}/${n}`));
});
