import { describe, expect, test } from 'vitest';
import { buildProgram, casesOf, runProgram } from './programs.js';

// Turing's PTX spells bfloat16 and warp reductions differently from Ampere's.
const [arithmetic, execution] = await Promise.all([
  buildProgram('programs/arithmetic.cu', ['75', '80']),
  buildProgram('programs/execution.cu', ['75', '80']),
]);

describe.each(['sm_75', 'sm_80'])('on %s', (profile) => {
  for (const program of [arithmetic, execution]) {
    test.each(casesOf(program))('%s', (name) => {
      expect(runProgram(program, [name], profile).stdout).toMatch(/passed\n$/);
    });
  }
});

test('the seed decides the order of warps and blocks', () => {
  const order = (seed: number) => runProgram(execution, ['order'], 'sm_80', { HALFCORE_SIM_SEED: `${seed}` }).stdout;
  const orders = [1, 2, 3, 4].map(order);
  expect(order(1)).toBe(orders[0]);
  expect(new Set(orders).size).toBe(4);
  for (const text of orders) {
    const blocks = text.split(' ', 32).map((warp) => Math.floor(Number(warp) / 2));
    expect(blocks).not.toEqual([...blocks].sort((a, b) => a - b));
    // Four are resident, so block b starts only once b - 3 others have finished.
    for (const [position, block] of blocks.entries()) expect(position).toBeGreaterThanOrEqual(2 * (block - 3));
  }
});

test('a sum by float atomics changes its bits with the seed', () => {
  const sum = (seed: number) => runProgram(execution, ['atomic-sum'], 'sm_80', { HALFCORE_SIM_SEED: `${seed}` }).stdout;
  expect(new Set([1, 2, 3, 4].map(sum)).size).toBeGreaterThan(1);
});

test('a kernel can print', () => {
  expect(runProgram(execution, ['printf'], 'sm_80').stdout).toContain('thread 1 2.5 10000000000%\n');
});
