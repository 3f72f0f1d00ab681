import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';
import { expect, onTestFinished, test } from 'vitest';
import { runProgram } from '../support/child.ts';
import { simulated } from '../support/device.ts';
import { expectError, expectValues } from '../support/expect.ts';
import { stripes, trainingObjects, trainStep } from '../support/network.js';

const program = (name: string) => new URL(`programs/${name}.js`, import.meta.url);
const MIB = 2 ** 20;

test('four workers train at once, and terminating one mid-step changes nothing for the rest', () => {
  const { together, alone, exit } = runProgram(program('training-workers'), [simulated ? '2' : '150']);
  expect(together).toEqual(alone);
  expect(new Set(alone).size).toBe(3);
  expect(exit).toBe(1);
});

test.each([
  ['return', 0],
  ['exit', 7],
  ['throw', 1],
])('a process that ends by %s with work in flight has status %i', (ending, expected) => {
  const args = [fileURLToPath(program('exit-in-flight')), ending];
  const { status, signal, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8', timeout: 120_000 });
  expect({ status, signal }, stderr).toEqual({ status: expected, signal: null });
  expect(stderr).toMatch(ending === 'throw' ? /planted/ : /^$/);
});

test('running out of memory anywhere in a step is an error with the sizes, and training goes on', () => {
  onTestFinished(() => hc.setMemoryLimit(Infinity));
  hc.manualSeed(0);
  const objects = trainingObjects();
  // Large enough that the convolution's scratch memory is not the peak of the step.
  const batch = stripes(8, 32);
  const step = () => hc.scope(() => trainStep(objects, batch).item());
  const firstLoss = step();
  const failingOps = new Set();
  for (let spare = 1024; ; spare *= 1.1) {
    hc.emptyCache();
    hc.setMemoryLimit(hc.memoryStats().liveBytes + spare);
    try {
      step();
      break;
    } catch (error) {
      expect(error).toMatchObject({ code: 'OUT_OF_MEMORY', message: expect.stringMatching(/\d+ bytes.*limit/) });
      failingOps.add(error.message.split(':')[0]);
    }
  }
  expect(failingOps.size).toBeGreaterThan(1);
  hc.setMemoryLimit(Infinity);
  for (let i = 0; i < 5; i++) step();
  expect(step()).toBeLessThan(firstLoss);
});

test('asking for more than the device has is an error too', () => {
  expectError(() => hc.zeros([2 ** 44]), 'OUT_OF_MEMORY', 'zeros', `${2 ** 46} bytes`);
  expectValues(hc.ones([2]).sum(), 2);
});

// These two count on the host's bookkeeping, and would take the simulator hours.
test.skipIf(simulated)('a graph 100,000 ops deep runs backward, and one that never does is freed', () => {
  const x = hc.ones([2], { requiresGrad: true });
  const chain = () => Array.from({ length: 100_000 }).reduce((y) => y.add(x), x);
  hc.scope(() => chain().sum().backward());
  expectValues(x.grad, [100_001, 100_001]);
  hc.emptyCache();
  const before = hc.memoryStats().liveBytes;
  hc.scope(() => void Array.from({ length: 100_000 }).reduce((y) => y.mul(x), x));
  expect(hc.memoryStats().liveBytes).toBeLessThanOrEqual(before);
});

test.skipIf(simulated)('10,000 steps with changing shapes hold resident memory flat', () => {
  const resident = runProgram(program('changing-shapes'));
  // Keeping 6 KiB of each step would exceed this.
  expect(Math.max(...resident.slice(6)) - Math.max(...resident.slice(0, 4))).toBeLessThan(32 * MIB);
});
