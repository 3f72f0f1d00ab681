// The loops that a benchmark takes a device's peak from. They have no result but their count of operations.
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { runPeakLoop, withPlan } from '../../dist/native/diagnostics.js';
import { denseVariants, device, FLOATS } from '../support/device.ts';

test.each(FLOATS)('the peak loops of %s run to their end, and count their iterations', (dtype) => {
  for (const name of denseVariants(dtype)) {
    const [one, three] = [1, 3].map((iterations) => withPlan({ name }, () => runPeakLoop(device, dtype, iterations)));
    hc.synchronize();
    expect(one).toBeGreaterThan(0);
    expect(three).toBe(3 * one);
  }
});
