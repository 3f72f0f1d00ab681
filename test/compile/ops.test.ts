// Each op of the table, forward and backward, so that one with state or reads on the host cannot go unnoticed.
import * as hc from 'halfcore';
import { test } from 'vitest';
import { call, tensorsFor } from '../ops/check.ts';
import { table } from '../ops/table/index.ts';
import { SIZED_BY_DATA, SIZES } from '../ops/table/row.ts';
import { draw } from '../ops/trial.ts';
import { quick } from '../support/device.ts';
import { expectError } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { expectEagerBits, times } from './oracle.ts';

const inputsFor = (row, args, number: number) =>
  tensorsFor(draw(row, args, ['float16', 'float16'], new Random(`${row.op} ${number}`)).inputs);

/** The maps on either side give the passes something to fuse it with. */
function forwardAndBackward(op: string, args, tensors) {
  const scaled = tensors.map((x) => (x.requiresGrad ? x.mul(1) : x));
  const results = call(op, args, scaled);
  const losses = results.filter((x) => x.requiresGrad).map((x) => x.square().sum());
  if (losses.length > 0) losses.reduce((a, b) => a.add(b)).backward();
  return results.map((x) => x.detach());
}

test.each(table.filter(({ op }) => !SIZED_BY_DATA.includes(op)))("$op replays to eager's bits", async (row) => {
  for (const args of row.cases(SIZES).slice(0, quick ? 1 : undefined)) {
    await expectEagerBits((compile) => {
      const step = compile((tensors) => forwardAndBackward(row.op, args, tensors));
      return times(4, (number) => {
        const tensors = inputsFor(row, args, number);
        return [step(tensors), tensors, tensors.map((x) => x.requiresGrad && x.grad)];
      });
    });
  }
});

test.each(table.filter(({ op }) => SIZED_BY_DATA.includes(op)))('$op is refused', (row) => {
  const [args] = row.cases(SIZES);
  const step = hc.compile((tensors) => call(row.op, args, tensors));
  expectError(() => step(inputsFor(row, args, 0)), 'ARGUMENT', row.op, 'size that depends on the data');
});
