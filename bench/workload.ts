import * as hc from 'halfcore';
import type { Work } from '#timing';

export const FLOAT_TYPES = ['float32', 'float16', 'bfloat16'] as const;

export interface Setting {
  readonly device: hc.Device;
  /** Which device's shapes and targets to use. */
  readonly suite: 'cpu' | 'gpu';
  /** The GPU's rows on a CPU, shrunk until they only prove that both sides run. */
  readonly scaledDown: boolean;
  /** Whether the device has bfloat16 arithmetic. */
  readonly hasFastBFloat16: boolean;
}

/** What a peer needs to do the same work. bench/peers/pytorch_side.py has a function for each kind. */
export interface PeerSpec {
  readonly kind: string;
  readonly dtype: hc.FloatType;
  readonly [argument: string]: unknown;
}

export interface Prepared {
  /** One repetition, which the harness calls inside `scope`. */
  run(): unknown;
  /** The same work without `compile`, to be timed in turn with `run`. */
  eager?(): unknown;
  /** Throws unless the work gives the right result. */
  check(): void;
}

/** One row of the benchmark. */
export interface Workload {
  /** Rows of one group share a target. */
  readonly group: string;
  readonly shape: string;
  readonly dtype: hc.FloatType;
  readonly work: Work | undefined;
  /** A whole model's step. On a GPU the host may bound it, so it is timed by the host's clock. */
  readonly isNetwork?: boolean;
  /** One op with no count of its work, which is timed as those that memory bounds are. */
  readonly isBrief?: boolean;
  peer(): PeerSpec;
  prepare(): Prepared;
}

export const nameOf = ({ group, shape, dtype }: Pick<Workload, 'group' | 'shape' | 'dtype'>): string =>
  `${group} ${shape} ${dtype}`;

export const bytesOf = (dtype: hc.FloatType): number => (dtype === 'float32' ? 4 : 2);

export function dtypesOf(setting: Setting): readonly hc.FloatType[] {
  return setting.suite === 'gpu' ? ['float16', 'bfloat16'] : FLOAT_TYPES;
}

/** PyTorch multiplies so slowly in a half dtype that a CPU has no arithmetic for, that ours is held to its float32. */
export function peerDtype(setting: Setting, dtype: hc.FloatType): hc.FloatType {
  const isFast = dtype === 'bfloat16' ? setting.hasFastBFloat16 : setting.suite === 'gpu';
  return isFast ? dtype : 'float32';
}

/** Normal numbers of logical shape NCHW that lie channels-last, as they do inside a network. */
export function randomImages(n: number, c: number, h: number, w: number, dtype: hc.FloatType): hc.Tensor {
  return hc.randn([n, h, w, c], { dtype }).permute([0, 3, 1, 2]);
}

/** Runs the backward pass of `output` again, into fresh gradients. */
export function backwardAgain(output: hc.Tensor, upstream: hc.Tensor, leaves: readonly hc.Tensor[]): void {
  for (const leaf of leaves) leaf.grad = null;
  output.backward(upstream, { retainGraph: true });
}

export function gradientOf(leaf: hc.Tensor): hc.Tensor {
  if (leaf.grad === null) throw new Error('backward left no gradient');
  return leaf.grad;
}

/** Throws unless three steps on one batch lower the loss. */
export function checkFallingLoss(step: () => hc.Tensor): void {
  const [first = 0, , last = 0] = [0, 1, 2].map(() => hc.scope(() => step().item()));
  if (!(last < first)) throw new Error(`the loss went from ${first} to ${last}`);
}

const MOST_RECORDINGS = 8;

/** Makes `call`, which calls the compiled function, up to its next replay. Returns each call's result. */
export function untilReplayed<T>(compiled: Pick<hc.Compiled<[], unknown>, 'stats'>, call: () => T): T[] {
  const { replays } = compiled.stats;
  const results: T[] = [];
  while (compiled.stats.replays === replays) {
    if (results.length > MOST_RECORDINGS) throw new Error(`none of ${results.length} calls was a replay`);
    results.push(hc.scope(call));
  }
  return results;
}

/** Compiles a step on one batch. The check is that the loss falls, and that a replay's update moves it. */
export function compiledTraining(step: () => hc.Tensor): Prepared {
  const run = hc.compile(step);
  const check = () => {
    const losses = [0, 1].flatMap(() => untilReplayed(run, () => run().item()));
    const [first = 0, replayed, last = 0] = [losses[0], ...losses.slice(-2)];
    if (!(last < first) || last === replayed) throw new Error(`the losses were ${losses.join(', ')}`);
  };
  return { run, check };
}
