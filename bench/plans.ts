// Times every plan of each matmul and convolution on a GPU, to show what the planner's choice loses to the best.
import * as hc from 'halfcore';
import { collectGarbage, describeDevice, isUnsuitedPlan, plansFor, withPlan } from '#diagnostics';
import { median, sample } from '#timing';
import { InputError, runProgram } from '../examples/common/errors.js';
import { flag, parseFlags } from '../examples/common/flags.js';
import { convWorkloads } from './conv.js';
import { matmulWorkloads } from './matmul.js';
import { nameOf, type Workload } from './workload.js';

const SUMMARY = `Checks, then times, every plan that suits each of the GPU's matmul and dense convolution rows.
For each row it prints the planner's own time, and then each plan's, in the planner's order and as a share of that.`;

const FLAGS = {
  rows: flag.pattern('only the rows whose names match', / float16$/),
  checkOnly: flag.toggle('scale the rows down and time nothing, which the simulator can do'),
};
const SAMPLE_MS = 5;

type Timer = (run: () => unknown) => number;

/** Prints the row, and returns the planner's time over the best plan's. */
function sweep(workload: Workload, time: Timer | undefined): number {
  hc.manualSeed(0);
  const { run, check } = workload.prepare();
  const measure = (name: string): number | undefined => {
    try {
      return withPlan({ name }, () => {
        hc.scope(check);
        return time?.(run) ?? Number.NaN;
      });
    } catch (cause) {
      // The phases of a strided data gradient are products of different sizes.
      if (isUnsuitedPlan(cause)) return undefined;
      throw new Error(`${nameOf(workload)} failed on ${name || "the planner's choice"}`, { cause });
    }
  };

  const own = measure('') ?? Number.NaN;
  console.log(nameOf(workload) + (time ? `: ${(1000 * own).toFixed(1)} µs` : ''));
  let best = own;
  for (const name of plansFor(() => hc.scope(() => void run()))) {
    const ms = measure(name);
    if (ms === undefined) continue;
    best = Math.min(best, ms);
    console.log(`  ${name.padEnd(42)}${time ? (ms / own).toFixed(3) : 'right'}`);
  }
  return own / best;
}

await runProgram(() => {
  const given = parseFlags(SUMMARY, FLAGS);
  const device = hc.defaultDevice();
  if (device === 'cpu') throw new InputError('Only a GPU has plans. `npx halfcore info` says why none is in use.');
  if (describeDevice(device).simulated && !given.checkOnly) {
    throw new InputError('The simulator says nothing about time. Add --check-only.');
  }
  const setting = { device, suite: 'gpu', scaledDown: given.checkOnly, hasFastBFloat16: true } as const;
  const workloads = [...matmulWorkloads(setting), ...convWorkloads(setting)].filter(
    (workload) => !workload.group.startsWith('depthwise') && given.rows.test(nameOf(workload)),
  );
  if (workloads.length === 0) throw new InputError(`No row's name matches ${given.rows}.`);

  const time: Timer | undefined = given.checkOnly ? undefined : (run) => median(sample(device, run, SAMPLE_MS));
  let logarithms = 0;
  for (const workload of workloads) {
    logarithms += Math.log(sweep(workload, time));
    collectGarbage();
  }
  if (!time) return;
  const loss = Math.exp(logarithms / workloads.length);
  console.log(
    `\nThe planner's choices take ${loss.toFixed(3)} times as long as the best plans, by the geometric mean.`,
  );
});
