import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { collectGarbage } from '../../dist/native/diagnostics.js';
import { isFloat } from '../reference/rounding.ts';
import { onCuda } from '../support/device.ts';
import { expectError, expectSameBits, expectValues } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { toTensor, variable } from '../support/tensors.ts';
import { call, library, tensorsFor } from './check.ts';
import { table } from './table/index.ts';
import { Input, SIZES } from './table/row.ts';
import { describeCall, draw, drawInputs, isOptions, resultsOf, substitute } from './trial.ts';

/** Exported functions that are not ops of the table, and have tests of their own. */
const NOT_OPS = [
  'Tensor HalfcoreError',
  'tensor zeros ones full rand randn arange linspace eye randint randperm zerosLike onesLike manualSeed',
  'to detach clone contiguous assign',
  'dispose scope keep grad noGrad checkpoint customOp kernel compile',
  'devices defaultDevice setDefaultDevice synchronize setNumThreads',
  'assertClose allclose',
  'profile tune memoryStats resetPeakMemory setMemoryLimit emptyCache',
].flatMap((names) => names.split(' '));

test('every exported op has one row, and every row an export', () => {
  const exported = Object.keys(library).filter((name) => typeof library[name] === 'function');
  expect(exported.sort()).toEqual([...table.map((row) => row.op), ...NOT_OPS].sort());
});

for (const row of table) {
  describe(row.op, () => {
    const cases = row.cases(SIZES);
    const { args, inputs, outputs } = draw(row, cases[0], ['float16', 'float16'], new Random(row.op));

    if (args[0] instanceof Input) {
      test('the method gives the same bits as the function', () => {
        hc.scope(() => {
          const tensors = tensorsFor(inputs);
          const [self, ...rest] = substitute(args, (_, n) => tensors[n]);
          const viaMethod = resultsOf(self[row.op](...rest));
          for (const [n, result] of call(row.op, args, tensors).entries()) expectSameBits(viaMethod[n], result);
        });
      });
    }

    test('forward and backward free their own temporaries', () => {
      const stored = inputs.map(({ array, dtype }) => toTensor(array, dtype));
      const upstream = outputs.map((output) => toTensor(output.upstream, output.dtype));
      for (const [n, tensor] of stored.entries()) if (inputs[n].wantsGradient) tensor.requiresGrad = true;
      const growth = () => {
        const before = hc.memoryStats().liveBytes;
        const results = call(row.op, args, stored);
        if (results[0].requiresGrad) results[0].backward(upstream[0]);
        hc.dispose([results, stored.map((tensor) => tensor.grad)]);
        return hc.memoryStats().liveBytes - before;
      };
      // Earlier tests' garbage may go meanwhile. Collecting it first is slow, so that is done only then.
      const grown = growth();
      if (grown < 0) collectGarbage();
      expect(grown < 0 ? growth() : grown).toBe(0);
      hc.dispose([stored, upstream]);
    });

    test('results are in the graph only when they should be', () => {
      hc.scope(() => {
        const tensors = tensorsFor(inputs);
        const tracked = inputs.some((input) => input.wantsGradient);
        const flags = (results) => results.map((result) => result.requiresGrad);
        expect(flags(call(row.op, args, tensors))).toEqual(outputs.map(({ dtype }) => tracked && isFloat(dtype)));
        expect(flags(hc.noGrad(() => call(row.op, args, tensors)))).not.toContain(true);
      });
    });

    test('a checkpoint that closes over its inputs keeps them until backward', () => {
      hc.scope(() => {
        const [x, tensors] = [variable(1), []];
        const run = () => {
          call(row.op, args, tensors);
          return x.square();
        };
        const y = hc.scope(() => {
          tensors.push(...tensorsFor(inputs));
          return hc.checkpoint(run);
        });
        y.backward();
        expectValues(x.grad, 2);
      });
    });

    test('refuses disposed tensors, and arguments that are not tensors', () => {
      for (const n of inputs.keys()) {
        hc.scope(() => {
          const tensors = tensorsFor(inputs);
          expectError(() => call(row.op, args, tensors.with(n, 'text')), undefined, row.op);
          tensors[n].dispose();
          expectError(() => call(row.op, args, tensors), 'DISPOSED', row.op);
        });
      }
    });

    if (inputs.length > 1) {
      test.runIf(onCuda)('refuses tensors on different devices', () => {
        const tensors = tensorsFor(inputs);
        expectError(
          () => call(row.op, args, tensors.with(-1, tensors.at(-1).to('cpu'))),
          'DEVICE',
          row.op,
          'cpu',
          'cuda',
        );
      });
    }

    const withOptions = cases.find((list) => isOptions(list.at(-1)));
    if (withOptions) {
      test('refuses an unknown option', () => {
        const tensors = tensorsFor(drawInputs(withOptions, ['float32', 'float32'], new Random(row.op)));
        const misspelt = withOptions.with(-1, { ...withOptions.at(-1), colour: 1 });
        expectError(() => call(row.op, misspelt, tensors), 'ARGUMENT', row.op, 'colour');
      });
    }

    for (const [code, lists] of Object.entries(row.errors ?? {})) {
      for (const list of lists) {
        const drawn = drawInputs(list, ['float32', 'float32'], new Random(row.op));
        const dtypes = drawn.map(({ dtype }) => dtype);
        test(`${code} for ${describeCall(row.op, list, dtypes)}`, () => {
          // A GPU reports a bad index at the next read.
          const callAndRead = () => call(row.op, list, tensorsFor(drawn))[0].data();
          expectError(callAndRead, code, row.op);
        });
      }
    }
  });
}
