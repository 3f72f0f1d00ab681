import { expect, test } from 'vitest';
import { common, describeJobs, LARGEST_JOBS, useScenarios } from '../mpirun.ts';

describeJobs(LARGEST_JOBS, 'compiled steps on $ranks ranks through $route', (job) => {
  const results = useScenarios(job, 'compiled');

  test.each([
    'synchronised',
    'recomputed',
    'unsynchronised',
    'compiledOnOneRank',
    'overflowOnOneRank',
    'shortBatchOnOneRank',
    'accumulated',
  ])("%s: every rank has eager's bits", (scenario) => {
    for (const { eager, compiled, replays } of results[scenario]) {
      expect(compiled).toEqual(eager);
      expect(replays).toBeGreaterThan(0);
    }
    common(results[scenario].map(({ compiled }) => compiled.state));
  });

  test('a rank that changes what it trains ends the replays of the others with the remedy, before any takes a step', () => {
    const [first, second] = results.lastFrozenOnOneRank;
    expect(first.error).toEqual({ code: 'COMM', message: expect.stringContaining('Call dispose()') });
    expect(second.error.code).toBe('COMM');
    common(results.lastFrozenOnOneRank.map(({ head }) => head));
  });
});
