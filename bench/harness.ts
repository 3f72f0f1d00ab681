import { setTimeout as sleep } from 'node:timers/promises';
import * as hc from 'halfcore';
import { median, type Peaks, type Rate, rateOf, sample } from '#timing';
import { nameOf, type Workload } from './workload.js';

/** Another library, in a process of its own. */
export interface Peer {
  readonly name: string;
  readonly version: string;
  /** Sets the work up. False if the peer does not do this kind. */
  prepare(workload: Workload): Promise<boolean>;
  /** Milliseconds a repetition, for each sample taken in about `milliseconds`. */
  sample(milliseconds: number, byWallClock: boolean): Promise<number[]>;
  close(): void;
}

export interface Row extends Pick<Workload, 'group' | 'shape' | 'dtype'> {
  readonly ms: number;
  readonly rate?: Rate;
  /** By the peer's name. */
  readonly peerMs: Record<string, number>;
}

/** Among a row's peers, halfcore itself without `compile`. */
export const EAGER = 'eager';

/** Rows that memory bounds, as it does the compiled steps, are few, and feel the machine's other tenants most. */
const [ROUNDS, MEMORY_BOUND_ROUNDS] = [3, 7];
const ROUND_MS = 20;
/** Work this short feels its calls, and is timed only after the JIT has had this long with it. */
const [SHORT_WORK_MS, WARM_UP_MS] = [1, 300];
/** Long enough for the other side's threads to stop spinning. */
const HANDOVER_MS = 8;

/** The work was wrong or could not run, which says nothing against the peers. */
export class FailedCheck extends Error {}

/** Each sample is one repetition, from an idle GPU to an idle GPU. */
function sampleByWallClock(run: () => unknown, milliseconds: number): number[] {
  const samples: number[] = [];
  hc.synchronize();
  const deadline = performance.now() + milliseconds;
  do {
    const start = performance.now();
    hc.scope(() => void run());
    hc.synchronize();
    samples.push(performance.now() - start);
  } while (performance.now() < deadline);
  return samples;
}

function warmUp(device: hc.Device, run: () => unknown): void {
  if (device === 'cpu' && median(sample(device, run, 0)) < SHORT_WORK_MS) sample(device, run, WARM_UP_MS);
}

/** Checks the workload, and then times it and its peers in turn, so that a change in the machine's mood meets all. */
export async function measure(
  workload: Workload,
  device: hc.Device,
  peaks: Peaks | undefined,
  peers: Peer[],
): Promise<Row> {
  hc.manualSeed(0);
  const { run, eager, check } = workload.prepare();
  try {
    hc.scope(check);
  } catch (cause) {
    throw new FailedCheck(`${nameOf(workload)} failed its check`, { cause });
  }

  warmUp(device, run);
  const byWallClock = device !== 'cpu' && workload.isNetwork === true;
  if (byWallClock) sampleByWallClock(run, WARM_UP_MS);
  const ours: number[] = [];
  const theirs = new Map<Pick<Peer, 'name' | 'sample'>, number[]>();
  if (eager) {
    warmUp(device, eager);
    theirs.set({ name: EAGER, sample: async (milliseconds) => sample(device, eager, milliseconds) }, []);
  }
  for (const peer of peers) if (await peer.prepare(workload)) theirs.set(peer, []);
  // A whole network takes longer than a round, and would give too few samples.
  const roundMs = workload.work === undefined && !workload.isBrief ? 10 * ROUND_MS : ROUND_MS;
  const rounds =
    eager || workload.isBrief || (workload.work && 'bytes' in workload.work) ? MEMORY_BOUND_ROUNDS : ROUNDS;
  for (let round = 0; round < rounds; round++) {
    for (const [peer, samples] of theirs) {
      samples.push(...(await peer.sample(roundMs, byWallClock)));
      await sleep(HANDOVER_MS);
    }
    ours.push(...(byWallClock ? sampleByWallClock(run, roundMs) : sample(device, run, roundMs)));
  }
  const { group, shape, dtype, work } = workload;
  const ms = median(ours);
  const peerMs = Object.fromEntries([...theirs].map(([peer, samples]) => [peer.name, median(samples)]));
  return { group, shape, dtype, ms, rate: work && peaks && rateOf(work, dtype, ms, peaks), peerMs };
}
