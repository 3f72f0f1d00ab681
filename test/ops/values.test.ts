import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { NoAnswer } from '../reference/array.ts';
import { FLOATS, quick } from '../support/device.ts';
import { expectError } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { VIEWS } from '../support/tensors.ts';
import { call, check, tensorsFor } from './check.ts';
import { table } from './table/index.ts';
import { type Row, SIZES } from './table/row.ts';
import { drawInputs, inputsOf, isOptions, prepare, type Trial } from './trial.ts';

const typedInputs = (args: unknown[]) => inputsOf(args).filter((input) => !input.traits.dtype);

/** Whether the numbers among the arguments suit an integer tensor of any dtype. */
function suitsIntegers(value: unknown): boolean {
  if (typeof value === 'number') return Number.isInteger(value);
  return Array.isArray(value) || isOptions(value) ? Object.values(value).every(suitsIntegers) : true;
}

function checkEmpty(row: Row, args: unknown[]): void {
  try {
    check(prepare(row, args, ['float16', 'float16']));
  } catch (error) {
    if (!(error instanceof NoAnswer)) throw error;
    const tensors = tensorsFor(drawInputs(args, ['float16', 'float16'], new Random('empty')));
    expectError(() => call(row.op, args, tensors), undefined, row.op);
  }
}

/** The trial as autocast should run it. Operands that it narrows are stored as float32, but hold half values. */
function underAutocast(trial: Trial, half: string): Trial {
  const { autocast } = trial.row;
  const widen = (item) => ({ ...item, dtype: item.dtype === half ? 'float32' : item.dtype });
  if (autocast === 'half') return { ...trial, inputs: trial.inputs.map(widen) };
  return autocast === 'float32' ? { ...trial, outputs: trial.outputs.map(widen) } : trial;
}

for (const row of table) {
  describe(row.op, () => {
    const cases = row.cases(SIZES);
    const thrifty = quick ? cases.slice(0, 1) : cases;
    const prepared = new Map<string, Trial[]>();
    const trials = (dtype: string): Trial[] => {
      const chosen = dtype === 'float16' ? cases : thrifty;
      const list = prepared.get(dtype) ?? chosen.map((args) => prepare(row, args, [dtype, dtype]));
      prepared.set(dtype, list);
      return list;
    };

    test.each(FLOATS)('values and gradients in %s', (dtype) => {
      for (const trial of trials(dtype)) check(trial);
    });

    test.each(VIEWS)('%s views', (layout) => {
      const dtype = layout === 'strided' || layout === 'channelsLast' ? 'float16' : 'float32';
      for (const trial of trials(dtype).slice(0, thrifty.length)) check(trial, { layout });
    });

    test('half parameters get float32 gradients', () => {
      check(trials('float16')[0], { parameters: true });
    });

    test('autocast', () => {
      for (const half of row.autocast ? ['float16', 'bfloat16'] : ['float16']) {
        check(underAutocast(trials(half)[0], half), { around: (run) => hc.amp.autocast(half, run) });
      }
      if (row.autocast !== 'half') check(trials('float32')[0], { around: (run) => hc.amp.autocast('float16', run) });
    });

    const mixable = cases.filter((args) => typedInputs(args).length > 1).slice(0, thrifty.length);
    // Each of meshgrid's results comes from one input, so there is nothing to mix.
    if (mixable.length > 0 && row.op !== 'meshgrid') {
      test.each([
        ['float16', 'float32'],
        ['float32', 'bfloat16'],
        ['bfloat16', 'float16'],
      ])('%s mixed with %s', (first, rest) => {
        for (const args of mixable) check(prepare(row, args, [first, rest]));
      });
    }

    for (const dtype of Object.keys(row.integers ?? {})) {
      const whole = cases
        .filter((args) => suitsIntegers(args) && typedInputs(args).length > 0)
        .slice(0, thrifty.length);
      test(`values in ${dtype}`, () => {
        expect(whole.length).toBeGreaterThan(0);
        for (const args of whole) {
          const trial = prepare(row, args, [dtype, dtype]);
          for (const layout of ['contiguous', 'strided'] as const) check(trial, { layout });
        }
      });
    }

    test('dims of size 1', () => {
      check(prepare(row, row.cases({ ...SIZES, n: 1, a: 1 })[0], ['float16', 'float16']), { layout: 'channelsLast' });
    });

    test('empty inputs', () => {
      const empty = row.cases({ ...SIZES, n: 0 }).filter((args) => inputsOf(args).some((x) => x.shape.includes(0)));
      expect(empty.length, 'cases that use the size n').toBeGreaterThan(0);
      for (const args of empty) checkEmpty(row, args);
    });
  });
}
