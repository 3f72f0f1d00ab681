import { setTimeout as sleep } from 'node:timers/promises';
import * as hc from 'halfcore';
import { runPeakLoop, timeOnDevice } from '#diagnostics';
import { FLOAT_TYPES, nameOf, type Workload } from './workload.js';

/** Another library, in a process of its own. */
export interface Peer {
  readonly name: string;
  readonly version: string;
  /** Sets the work up. False if the peer does not do this kind. */
  prepare(workload: Workload): Promise<boolean>;
  /** Milliseconds a repetition, for each sample taken in about `milliseconds`. */
  sample(milliseconds: number): Promise<number[]>;
  close(): void;
}

export interface Peaks {
  readonly gflops: Record<hc.FloatType, number>;
  /** Bytes read and written by a copy that is too large for the caches. */
  readonly gbps: number;
}

export interface Row extends Pick<Workload, 'group' | 'shape' | 'dtype'> {
  readonly ms: number;
  readonly rate?: { readonly value: number; readonly unit: 'GFLOP/s' | 'GB/s'; readonly shareOfPeak: number };
  /** By the peer's name. */
  readonly peerMs: Record<string, number>;
}

const ROUNDS = 3;
const ROUND_MS = 20;
/** Short work is repeated until the clock's own cost is lost in a sample. */
const SHORTEST_SAMPLE_MS = 0.5;
/** Long enough for the other side's threads to stop spinning. */
const HANDOVER_MS = 8;
const CACHE_FLUSH_BYTES = 2 ** 28;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

/** The twin of `sample` in peers/pytorch_side.py. On a GPU, each sample is one repetition that starts with a cold L2. */
function sample(device: hc.Device, run: () => unknown, milliseconds: number): number[] {
  const time = (repetitions: number) => {
    if (device !== 'cpu') hc.zeros([CACHE_FLUSH_BYTES / 4]).dispose();
    return timeOnDevice(device, () => {
      for (let i = 0; i < repetitions; i++) hc.scope(() => void run());
    });
  };
  let repetitions = 1;
  while (time(repetitions) < SHORTEST_SAMPLE_MS && device === 'cpu') repetitions *= 2;
  const samples: number[] = [];
  const deadline = performance.now() + milliseconds;
  do samples.push(time(repetitions) / repetitions);
  while (performance.now() < deadline);
  return samples;
}

/** The best of many short runs. */
export function measurePeaks(device: hc.Device): Peaks {
  const gflopsOf = (dtype: hc.FloatType) => {
    const iterations = device === 'cpu' ? 200_000 : 20_000;
    const operations = runPeakLoop(device, dtype, iterations);
    return operations / 1e6 / Math.min(...sample(device, () => runPeakLoop(device, dtype, iterations), 150));
  };
  const count = 2 ** 26;
  const copyMs = hc.scope(() => {
    const source = hc.ones([count]);
    return Math.min(...sample(device, () => source.clone(), 100));
  });
  const gflops = Object.fromEntries(FLOAT_TYPES.map((dtype) => [dtype, gflopsOf(dtype)])) as Peaks['gflops'];
  return { gflops, gbps: (8 * count) / 1e6 / copyMs };
}

function rateOf({ work, dtype }: Workload, ms: number, peaks: Peaks): Row['rate'] {
  if (work === undefined) return undefined;
  const value = ('flops' in work ? work.flops : work.bytes) / 1e6 / ms;
  if ('flops' in work) return { value, unit: 'GFLOP/s', shareOfPeak: value / peaks.gflops[dtype] };
  return { value, unit: 'GB/s', shareOfPeak: value / peaks.gbps };
}

/** Checks the workload, and then times it and its peers in turn, so that a change in the machine's mood meets all. */
export async function measure(workload: Workload, device: hc.Device, peaks: Peaks, peers: Peer[]): Promise<Row> {
  hc.manualSeed(0);
  const { run, check } = workload.prepare();
  try {
    hc.scope(check);
  } catch (cause) {
    throw new Error(`${nameOf(workload)} failed its check`, { cause });
  }

  const ours: number[] = [];
  const theirs = new Map<Peer, number[]>();
  for (const peer of peers) if (await peer.prepare(workload)) theirs.set(peer, []);
  // A whole network takes longer than a round, and would give too few samples.
  const roundMs = workload.work === undefined ? 10 * ROUND_MS : ROUND_MS;
  for (let round = 0; round < ROUNDS; round++) {
    for (const [peer, samples] of theirs) {
      samples.push(...(await peer.sample(roundMs)));
      await sleep(HANDOVER_MS);
    }
    ours.push(...sample(device, run, roundMs));
  }
  const { group, shape, dtype } = workload;
  const ms = median(ours);
  const peerMs = Object.fromEntries([...theirs].map(([peer, samples]) => [peer.name, median(samples)]));
  return { group, shape, dtype, ms, rate: rateOf(workload, ms, peaks), peerMs };
}
