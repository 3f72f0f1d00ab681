import { type GenerateKind, generate } from '../native/general-kernels.js';
import { checkInteger } from './checks.js';
import type { Device } from './device.js';
import type { DType } from './dtype.js';
import { named } from './errors.js';
import type { Layout } from './layout.js';
import { empty, type Tensor } from './tensor.js';

/** A place in the one stream of random numbers. Each count gives four. */
export interface RandomState {
  readonly seed: bigint;
  readonly counter: number;
}

let state: RandomState = { seed: BigInt(Math.floor(Math.random() * 2 ** 53)), counter: 0 };

/** Mixed into the seed of every draw. It is no part of the state, so a rank can resume from another's. */
let rankKey = 0n;

/** Gives this rank numbers of its own, whatever the seed. Rank 0 keeps those of a single process. */
export function separateStream(rank: number): void {
  rankKey = BigInt.asUintN(64, BigInt(rank) * 0x9e3779b97f4a7c15n);
}

/** Runs `body` on numbers that are the same on every rank, and leaves the stream as it was. */
export function withCommonStream<T>(start: RandomState, body: () => T): T {
  const outer = { state, rankKey };
  [state, rankKey] = [start, 0n];
  try {
    return body();
  } finally {
    ({ state, rankKey } = outer);
  }
}

export function randomState(): RandomState {
  return state;
}

export function setRandomState(next: RandomState): void {
  state = next;
}

/** Restarts the random stream, which is the same on every device. */
export function manualSeed(seed: number): void {
  state = { seed: BigInt.asUintN(64, BigInt(named('manualSeed', () => checkInteger(seed, 'the seed')))), counter: 0 };
}

/** A new tensor of the stream's next numbers, in memory order. */
export function draw<D extends DType>(
  kind: Exclude<GenerateKind, 'sequence'>,
  layout: Layout,
  dtype: D,
  device: Device,
  probability = 0,
): Tensor<D> {
  const out = empty(layout, dtype, device);
  if (out.numel > 0)
    generate(kind, out, out.numel, { seed: state.seed ^ rankKey, counter: state.counter, probability });
  state = { seed: state.seed, counter: state.counter + Math.ceil(out.numel / 4) };
  return out;
}
