import { describe, expect, test } from 'vitest';
import { check } from '../ops/check.ts';
import { table } from '../ops/table/index.ts';
import { prepare, substitute, type Trial } from '../ops/trial.ts';
import type { Nd } from '../reference/array.ts';
import { Random } from '../support/random.ts';
import { encode, python, seed } from './python.ts';

const random = new Random(seed);
const size = () => random.integer(2, 7);

const trials = table.flatMap((row) =>
  ['float32', 'float16', 'float32'].flatMap((dtype) => {
    const cases = row.cases({ n: random.integer(2, 3), a: size(), b: size(), c: size() });
    return cases.map((args) => prepare(row, args, [dtype, dtype], `${random.uniform()}`));
  }),
);

const answers = python(
  'ops',
  'run_trials',
  trials.map(({ row, args, inputs, outputs }) => ({
    op: row.op,
    args: substitute(args, (_, input) => ({ input })),
    inputs: inputs.map(({ array, dtype, wantsGradient }) => encode(array, dtype, wantsGradient)),
    upstreams: outputs.map(({ upstream }) => encode(upstream)),
  })),
);

/** The trial with PyTorch's values in place of the reference's. */
const withAnswers = (trial: Trial, { outputs, gradients }): Trial => ({
  ...trial,
  outputs: trial.outputs.map((output, n) => ({ ...output, array: outputs[n] })),
  gradients: trial.gradients.map((gradient, n) => gradient && { ...gradient, values: gradients[n] }),
});

function expectClose(actual: Nd, expected: Nd, tolerance: number, label: string): void {
  expect(actual.shape, label).toEqual(expected.shape);
  const far = (value: number, i: number) => !(Math.abs(value - expected.data[i]) <= tolerance * (1 + Math.abs(value)));
  expect([...actual.data].filter(far), label).toEqual([]);
}

describe.each(table)(`$op, seed ${seed}`, (row) => {
  const pairs = trials.flatMap((trial, n) => (trial.row === row ? [[trial, withAnswers(trial, answers[n])]] : []));

  test('halfcore agrees with PyTorch', () => {
    for (const [, theirs] of pairs) check(theirs);
  });

  test("the suite's own reference agrees with PyTorch", () => {
    for (const [ours, theirs] of pairs) {
      for (const [n, { array }] of ours.outputs.entries())
        expectClose(array, theirs.outputs[n].array, 1e-11, ours.label);
      for (const [n, gradient] of ours.gradients.entries()) {
        if (gradient) expectClose(gradient.values, theirs.gradients[n].values, 1e-7, `gradient ${n} of ${ours.label}`);
      }
    }
  });
});
