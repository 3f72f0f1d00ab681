// Eager mode is an exact oracle for every pass.
import * as hc from 'halfcore';
import { afterEach, expect, test } from 'vitest';
import { passes } from '../../dist/compile/passes.js';
import { onCuda } from '../support/device.ts';
import { eagerly, snapshot } from './oracle.ts';
import { RandomProgram } from './random-program.ts';

const PROGRAMS = onCuda ? 24 : 100;
const CALLS = 6;
const ALL = new Map(passes);

function usePasses(chosen) {
  passes.clear();
  for (const [name, pass] of chosen) passes.set(name, pass);
}
afterEach(() => usePasses(ALL));

/** All that the calls leave behind. Results are read last, so that a later call must not have overwritten them. */
function history(program, wrap) {
  return hc.scope(() => {
    const world = program.makeWorld();
    const step = wrap((...inputs) => program.run(world, inputs));
    hc.manualSeed(1);
    const calls = Array.from({ length: CALLS }, (_, call) => {
      const inputs = program.makeArguments(call);
      return [...step(...inputs), ...inputs];
    });
    const { parameters, norm, state, counts } = world;
    const lasting = [...parameters, ...parameters.map(({ grad }) => grad), ...Object.values(norm), state, ...counts];
    step.dispose();
    return { stats: step.stats, tensors: snapshot([calls, lasting, hc.rand([2])]) };
  });
}

let cases: { program: RandomProgram; expected: unknown }[] | undefined;

test.each([['all the passes', [...ALL.keys()]], ['no pass', []], ...Array.from(ALL.keys(), (name) => [name, [name]])])(
  "random programs keep eager's bits under %s",
  (_, names) => {
    cases ??= Array.from({ length: PROGRAMS }, (_, seed) => {
      const program = new RandomProgram(`${process.env.HALFCORE_FUZZ_SEED ?? 'program'} ${seed}`);
      return { program, expected: history(program, eagerly).tensors };
    });
    const hadEffect = new Set();
    const noting = (name) => (schedule) => {
      const changed = ALL.get(name)(schedule);
      const [before, after] = [schedule.everyCall, changed.everyCall];
      if (before.length !== after.length || before.some((step, index) => step !== after[index])) hadEffect.add(name);
      return changed;
    };
    usePasses(names.map((name) => [name, noting(name)]));
    for (const { program, expected } of cases) {
      const { stats, tensors } = history(program, hc.compile);
      expect(tensors, `${program.seed}: ${program}`).toEqual(expected);
      expect(stats.replays, program.seed).toBeGreaterThanOrEqual(CALLS - 3);
    }
    expect([...hadEffect].sort()).toEqual(names.toSorted());
  },
);
