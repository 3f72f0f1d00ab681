import { expect, test } from 'vitest';
import { collectLog } from './log.js';
import { buildProgram, casesOf, runProgram } from './programs.js';

const program = await buildProgram('programs/graphs.cu', ['80']);

test.each(casesOf(program))('capture and graphs: %s', (name) => {
  expect(runProgram(program, [name], 'sm_80').stdout).toBe('passed\n');
});

test('a graph that outlives its memory faults', () => {
  const { stdout } = runProgram(program, ['freed-memory', 'faulty'], 'sm_80');
  expect(stdout).toMatch(/^cudaErrorIllegalAddress\n.*use after free/);
});

test.each(['0', '1'])('each launch of a graph logs it and its kernels, with launch-only mode %s', (mode) => {
  const { graphs, launches } = collectLog((log) =>
    runProgram(program, ['launch-twice'], 'sm_80', { ...log, HALFCORE_SIM_LAUNCH_ONLY: mode }),
  );
  expect(graphs).toEqual([{ event: 'graph' }, { event: 'graph' }]);
  // Counters start afresh in each run.
  expect(launches.map(({ counters }) => counters?.globalStoreBytes)).toEqual(
    Array(6).fill(mode === '0' ? 4 : undefined),
  );
});
