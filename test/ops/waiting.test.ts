import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { onCuda } from '../support/device.ts';
import { expectError } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { int32, toTensor } from '../support/tensors.ts';
import { call, tensorsFor } from './check.ts';
import { table } from './table/index.ts';
import { SIZES } from './table/row.ts';
import { draw } from './trial.ts';

/** A GPU reports a bad index when the host next waits for it, so one planted before `work` shows whether that did. */
function waits(work: () => unknown): boolean {
  hc.ones([1]).gather(0, int32([12345]));
  try {
    work();
  } catch (error) {
    expect(error.message).toContain('12345');
    return true;
  }
  expectError(hc.synchronize, 'ARGUMENT', '12345');
  return false;
}

test.runIf(onCuda).each(table)('$op waits for the GPU only if the size of its result depends on the data', (row) => {
  for (const args of row.cases(SIZES)) {
    hc.scope(() => {
      const { inputs, outputs } = draw(row, args, ['float16', 'float16'], new Random(row.op));
      const tensors = tensorsFor(inputs);
      const upstream = toTensor(outputs[0].upstream, outputs[0].dtype);
      const forwardAndBackward = () => {
        const [result] = call(row.op, args, tensors);
        if (result.requiresGrad) result.backward(upstream);
      };
      expect(waits(forwardAndBackward)).toBe(row.isSizedByData?.(args) ?? false);
    });
  }
});

test.skipIf(onCuda)('the CPU, which has nothing to wait for, reports a bad index at once', () => {
  expectError(() => hc.ones([1]).gather(0, int32([12345])), 'ARGUMENT', '12345');
});
