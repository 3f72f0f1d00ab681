import { expect, test } from 'vitest';
import { common, JOBS, runScenarios } from './mpirun.ts';

test("the examples' compiled trainer gives eager's bits on two ranks, of which one records while the other replays", () => {
  const { eager, compiled } = runScenarios(JOBS[0], 'examples');
  expect(compiled.map(({ replays }) => replays)).toEqual([7, 5]);
  expect(compiled[0].losses).not.toEqual(compiled[1].losses);
  expect(compiled.map(({ losses }) => losses)).toEqual(eager.map(({ losses }) => losses));
  expect(common(compiled.map(({ state }) => state))).toEqual(eager[0].state);
});
