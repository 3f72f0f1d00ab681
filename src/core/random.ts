import { context, within } from '../context.js';
import type { FamilyScalars } from '../launch/families.js';
import { launch } from '../launch/launch.js';
import { checkInteger } from './checks.js';
import type { Device } from './device.js';
import type { DType } from './dtype.js';
import { named } from './errors.js';
import { effect } from './host-state.js';
import { Layout } from './layout.js';
import { empty, type Tensor, tensorOn } from './tensor.js';

/** A place in the one stream of random numbers. Each count gives four. */
export interface RandomState {
  readonly seed: bigint;
  readonly counter: number;
}

export interface RandomStream {
  seed: bigint;
  counter: number;
  /** Mixed into the seed of every draw. It is no part of the state, so a rank can resume from another's. */
  rankKey: bigint;
}

/** Gives this rank numbers of its own, whatever the seed. Rank 0 keeps those of a single process. */
export function separateStream(rank: number): void {
  context.random.rankKey = BigInt.asUintN(64, BigInt(rank) * 0x9e3779b97f4a7c15n);
}

/** Runs `body` on numbers that are the same on every rank, and leaves the stream as it was. */
export function withCommonStream<T>({ seed, counter }: RandomState, body: () => T): T {
  return within({ random: { seed, counter, rankKey: 0n } }, body);
}

/** Runs `body` on the stream's next numbers, and leaves the stream as it was. */
export function withForkedStream<T>(body: () => T): T {
  return within({ random: { ...context.random } }, body);
}

export function randomState(): RandomState {
  const { seed, counter } = context.random;
  return { seed, counter };
}

export function setRandomState({ seed, counter }: RandomState): void {
  effect(`the seed ${seed} at ${counter}`, () => void Object.assign(context.random, { seed, counter }));
}

/** Restarts the random stream, which is the same on every device. */
export function manualSeed(seed: number): void {
  setRandomState({
    seed: BigInt.asUintN(64, BigInt(named('manualSeed', () => checkInteger(seed, 'the seed')))),
    counter: 0,
  });
}

/** Takes `count` numbers from the stream. Returns where they start, as the words of `generate`'s `stream`. */
function advance(count: number): Int32Array {
  const { seed, counter, rankKey } = context.random;
  context.random.counter += Math.ceil(count / 4);
  return new Int32Array(BigUint64Array.of(seed ^ rankKey, BigInt(counter)).buffer);
}

const advancing = (count: number) => (): Int32Array => advance(count);

/** A new tensor of the stream's next numbers, in memory order. */
export function draw<D extends DType>(
  kind: Exclude<FamilyScalars<'generate'>['kind'], 'sequence'>,
  layout: Layout,
  dtype: D,
  device: Device,
  probability = 0,
): Tensor<D> {
  const out = empty(layout, dtype, device);
  const { random, recorder } = context;
  const count = out.numel;
  if (count === 0) return out;
  const scalars = { kind, count, seed: 0n, counter: 0, start: 0, step: 0, probability };
  if (recorder?.random === random) {
    const stream = tensorOn(recorder.variable(device, advancing(count)), Layout.dense([4]), 'int32');
    launch('generate', scalars, { stream, out });
    stream.dispose();
  } else {
    launch('generate', { ...scalars, seed: random.seed ^ random.rankKey, counter: random.counter }, { out });
    random.counter += Math.ceil(count / 4);
  }
  return out;
}
