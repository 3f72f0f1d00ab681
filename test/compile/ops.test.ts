// Each op of the table, forward and backward, so that one with state or reads on the host cannot go unnoticed.
import * as hc from 'halfcore';
import { test } from 'vitest';
import { call, tensorsFor } from '../ops/check.ts';
import { table } from '../ops/table/index.ts';
import { SIZES } from '../ops/table/row.ts';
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

/** The rows that have cases whose size does, or does not, depend on the data, with only those. */
const rowsWhere = (isSized: boolean) =>
  table
    .map((row) => ({
      ...row,
      chosen: row.cases(SIZES).filter((args) => (row.isSizedByData?.(args) ?? false) === isSized),
    }))
    .filter(({ chosen }) => chosen.length > 0);

test.each(rowsWhere(false))("$op replays to eager's bits", async (row) => {
  for (const args of row.chosen.slice(0, quick ? 1 : undefined)) {
    await expectEagerBits((compile) => {
      const step = compile((tensors) => forwardAndBackward(row.op, args, tensors));
      return times(4, (number) => {
        const tensors = inputsFor(row, args, number);
        return [step(tensors), tensors, tensors.map((x) => x.requiresGrad && x.grad)];
      });
    });
  }
});

test.each(rowsWhere(true))('$op is refused', (row) => {
  const [args] = row.chosen;
  const step = hc.compile((tensors) => call(row.op, args, tensors));
  expectError(() => step(inputsFor(row, args, 0)), 'ARGUMENT', row.op, 'size that depends on the data');
});
