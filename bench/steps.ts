// `npm run bench -- steps`: what the GPU's headline steps cost, eager and compiled, in figures that need no card's clock.
import * as hc from 'halfcore';
import { collectGarbage } from '#diagnostics';
import { median } from '#timing';
import { InputError, runProgram } from '../examples/common/errors.js';
import { flag, parseFlags } from '../examples/common/flags.js';
import { type Costs, HEADLINE_STEPS, type HeadlineStep } from './headline-steps.js';
import { requireFastGpu, SIMULATED_H100 } from './launch-only.js';
import { table } from './markdown.js';
import { untilReplayed } from './workload.js';

const SUMMARY = `Counts the launches and bytes of the GPU's headline steps, and times the host's share, eager and compiled.
Without a GPU: ${SIMULATED_H100} npm run bench -- steps`;
const SIMULATOR_NOTE = `Host times have the simulator in the driver's place. It runs no kernel and copies nothing to the device, and takes a
graph of any size in constant time. So they leave out a driver's cost for each launch and each graph.`;
const FLAGS = {
  rows: flag.pattern('only the steps whose names match', /./),
  only: flag.choice('which way to run them', ['both', 'eager', 'compiled'], 'both'),
  kernels: flag.toggle("also list each step's launches and bytes, by kernel and by op"),
};

/** The first of the two is for the JIT. */
const TIMED_MS = [300, 700] as const;
const FEWEST_STEPS = 7;

function cpuMilliseconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/**
 * Each step starts on an idle device, and its time ends when all its work is queued. The wall clock also counts other
 * programs' turns, and the process's clock its other threads, so the lesser of the two is taken.
 */
function hostMilliseconds(step: () => unknown, duration: number): number {
  const samples: number[] = [];
  const deadline = performance.now() + duration;
  while (samples.length < FEWEST_STEPS || performance.now() < deadline) {
    hc.synchronize();
    const [cpuStart, start] = [cpuMilliseconds(), performance.now()];
    hc.scope(() => void step());
    samples.push(Math.min(performance.now() - start, cpuMilliseconds() - cpuStart));
  }
  return median(samples);
}

/** What no upload can avoid: one copy of the pixels, into memory that the device can read. */
function copyMilliseconds(bytes: number): number {
  const [source, target] = [new Uint8Array(bytes).fill(1), new Uint8Array(bytes)];
  return hostMilliseconds(() => target.set(source), TIMED_MS[0]);
}

const gigabytesOf = (launches: readonly hc.ProfiledLaunch[]): number =>
  launches.reduce((sum, { bytes }) => sum + bytes, 0) / 1e9;

function breakdown(launches: readonly hc.ProfiledLaunch[], field: 'kernel' | 'op'): string {
  const groups = [...new Set(launches.map((launch) => launch[field]))].map((name) => {
    const members = launches.filter((launch) => launch[field] === name);
    return { name, count: members.length, gigabytes: gigabytesOf(members) };
  });
  const rows = groups
    .sort((a, b) => b.gigabytes - a.gigabytes)
    .map(({ name, count, gigabytes }) => [name, String(count), gigabytes.toFixed(3)]);
  return table([field, 'Launches', 'GB moved'], rows);
}

function measure({ name, prepare }: HeadlineStep, mode: 'eager' | 'compiled', listsKernels: boolean): Costs {
  process.env.HALFCORE_COMPILE = mode === 'eager' ? 'off' : 'on';
  hc.manualSeed(0);
  const { step, compiled } = prepare();
  if (mode === 'compiled') untilReplayed(compiled, () => void step());
  const { recordings } = compiled.stats;
  const [, hostMs = Number.NaN] = TIMED_MS.map((duration) => hostMilliseconds(step, duration));
  const { launches } = hc.profile(() => hc.scope(() => void step()));
  if (compiled.stats.recordings > recordings) throw new Error(`${name} was recorded again while it was measured`);
  compiled.dispose();
  if (listsKernels)
    console.log([`${name}, ${mode}`, breakdown(launches, 'kernel'), breakdown(launches, 'op'), ''].join('\n\n'));
  return { launches: launches.length, gigabytes: gigabytesOf(launches), hostMs };
}

function cellsOf(costs: Costs, targets: Partial<Costs>): string[] {
  return (['launches', 'gigabytes', 'hostMs'] as const).map((field) => {
    const [value, target] = [costs[field], targets[field]];
    const figure = field === 'launches' ? String(value) : value.toPrecision(3);
    return target === undefined ? figure : `${figure} (target ${target}: ${value <= target ? 'met' : 'MISSED'})`;
  });
}

await runProgram(() => {
  const { rows, only, kernels } = parseFlags(SUMMARY, FLAGS);
  const { name, simulated } = requireFastGpu();
  const steps = HEADLINE_STEPS.filter((step) => rows.test(step.name));
  if (steps.length === 0) throw new InputError(`No step's name matches ${rows}.`);

  const modes = only === 'both' ? (['eager', 'compiled'] as const) : [only];
  const lines = steps.flatMap((step) =>
    modes.map((mode) => {
      const costs = measure(step, mode, kernels);
      collectGarbage();
      hc.emptyCache();
      return [
        step.name,
        mode,
        ...cellsOf(costs, mode === 'compiled' ? step.targets : {}),
        copyMilliseconds(step.pixelBytes).toPrecision(3),
      ];
    }),
  );
  console.log(`Float16 on ${name}\n`);
  console.log(
    table(['Step', 'Run', 'Launches', 'GB moved', 'Host ms, with the upload', 'A bare copy of the pixels, ms'], lines),
  );
  if (simulated) console.log(`\n${SIMULATOR_NOTE}`);
});
