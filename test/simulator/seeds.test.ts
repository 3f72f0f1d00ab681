import { expect, test } from 'vitest';
import { runScript } from './programs.js';

// Hopper adds only its own matrix kernels, and Turing only another way to load their tiles.
test.each([
  { profile: 'sm_80', cases: '', least: 60 },
  { profile: 'sm_90', cases: '(matmul|passes).* float16|epilogue', least: 20 },
  { profile: 'sm_75', cases: 'split matmul.* float16|passes of 3x40', least: 2 },
])('on $profile, our kernels give the same bits under every seed, with no race', ({ profile, cases, least }) => {
  const [first, ...others] = ['1', '2', '3'].map((seed) => {
    const { status, stdout, stderr } = runScript('digests.js', [cases], profile, {
      HALFCORE_SIM_SEED: seed,
      HALFCORE_SIM_ALL_RACES: seed === '1' ? '1' : '0',
    });
    expect(status, stderr).toBe(0);
    return JSON.parse(stdout);
  });
  expect(new Set(Object.values(first)).size).toBeGreaterThanOrEqual(least);
  for (const digests of others) expect(digests).toEqual(first);
});
