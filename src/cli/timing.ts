// How this project times a device, for `halfcore bench` and for the benchmarks beside other libraries.
import * as hc from '../index.js';
import { runPeakLoop, timeOnDevice } from '../native/diagnostics.js';

export interface Peaks {
  readonly gflops: Record<hc.FloatType, number>;
  /** Bytes read and written by a copy that is too large for the caches. */
  readonly gbps: number;
}

export type Work = { readonly flops: number } | { readonly bytes: number };

export interface Rate {
  readonly value: number;
  readonly unit: 'GFLOP/s' | 'GB/s';
  readonly shareOfPeak: number;
}

/** Short work is repeated until the clock's own cost is lost in a sample. */
const SHORTEST_SAMPLE_MS = 0.5;
const CACHE_FLUSH_BYTES = 2 ** 28;
/** They keep a GPU busy until the host has queued the work, so that a short kernel's time is not the host's. */
const CACHE_FLUSHES = 4;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

/** Milliseconds a repetition, for each sample in about `milliseconds`. On a GPU, each is one repetition from a cold L2. */
export function sample(device: hc.Device, run: () => unknown, milliseconds: number): number[] {
  const time = (repetitions: number) => {
    for (let i = 0; i < CACHE_FLUSHES && device !== 'cpu'; i++) hc.zeros([CACHE_FLUSH_BYTES / 4]).dispose();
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
  const gflops = { float32: gflopsOf('float32'), float16: gflopsOf('float16'), bfloat16: gflopsOf('bfloat16') };
  return { gflops, gbps: (8 * count) / 1e6 / copyMs };
}

export function rateOf(work: Work, dtype: hc.FloatType, ms: number, peaks: Peaks): Rate {
  const value = ('flops' in work ? work.flops : work.bytes) / 1e6 / ms;
  if ('flops' in work) return { value, unit: 'GFLOP/s', shareOfPeak: value / peaks.gflops[dtype] };
  return { value, unit: 'GB/s', shareOfPeak: value / peaks.gbps };
}

export function formatPeaks({ gflops, gbps }: Peaks): string {
  const rates = Object.entries(gflops).map(([dtype, rate]) => `${rate.toFixed(0)} in ${dtype}`);
  return `Measured peaks: GFLOP/s ${rates.join(', ')}; ${gbps.toFixed(0)} GB/s copying from memory`;
}
