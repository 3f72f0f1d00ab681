import { batchMaps } from './batch.js';
import { fuseEpilogues } from './fuse-epilogues.js';
import { fuseMaps } from './fuse-maps.js';
import { hoistConstants, hoistWeightCopies } from './hoist.js';
import { forgetFrozenInputs, lowerNorms } from './norms.js';
import { prune } from './prune.js';
import { raiseActivations } from './raise-activations.js';
import type { Step } from './steps.js';

export interface Schedule {
  /** Run before the first replay. */
  readonly constants: readonly Step[];
  /** Run before a replay if the weights that they read have changed. */
  readonly weightCopies: readonly Step[];
  readonly everyCall: readonly Step[];
}

type Pass = (schedule: Schedule) => Schedule;

const onEveryCall =
  (pass: (steps: readonly Step[]) => Step[]): Pass =>
  (schedule) => ({ ...schedule, everyCall: pass(schedule.everyCall) });

/** In order. Each keeps every bit, whichever of the others have run; tests hold that by taking some out. */
export const passes = new Map<string, Pass>(
  Object.entries({
    hoistConstants(schedule: Schedule) {
      const { hoisted, rest } = hoistConstants(schedule.everyCall);
      return { ...schedule, constants: hoisted, everyCall: rest };
    },
    forgetFrozenInputs: onEveryCall(forgetFrozenInputs),
    raiseActivations: onEveryCall(raiseActivations),
    fuseEpilogues: onEveryCall(fuseEpilogues),
    lowerNorms: onEveryCall(lowerNorms),
    hoistWeightCopies(schedule: Schedule) {
      const { hoisted, rest } = hoistWeightCopies(schedule.everyCall);
      return { ...schedule, weightCopies: batchMaps(hoisted), everyCall: rest };
    },
    fuseMaps: onEveryCall((steps) => prune(fuseMaps(steps))),
    batchMaps: onEveryCall(batchMaps),
  }),
);

export function optimise(recorded: readonly Step[]): Schedule {
  let schedule: Schedule = { constants: [], weightCopies: [], everyCall: recorded };
  for (const pass of passes.values()) schedule = pass(schedule);
  return schedule;
}
