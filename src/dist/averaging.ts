// Averages gradients over the ranks while backward runs.
import { type PassWatcher, watchPasses } from '../autograd/backward.js';
import type { Leaf } from '../autograd/leaf.js';
import { context, within } from '../context.js';
import { runSynchronous } from '../core/checks.js';
import { fail, formatShape, warn } from '../core/errors.js';
import { effect, Setting } from '../core/host-state.js';
import { at } from '../core/layout.js';
import { type Bucket, fillBuckets } from './buckets.js';
import { connect, gatherIntegers } from './exchange.js';
import type { GradientShare, Share } from './shares.js';
import { requireWorld } from './world.js';

/** One call of `replicate`. Its shares are in the same order on every rank. */
interface Replica {
  readonly number: number;
  readonly shares: readonly Share[];
}

const replicated = new WeakMap<Leaf, { share: GradientShare; replica: Replica }>();
/** Sent and not yet received. A pass that throws leaves its own here, as other ranks may still be summing them. */
const inFlight: Bucket[] = [];
const replicaCount = new Setting(0);
let passCount = 0;
let isAveraging = false;
let hasWarned = false;

/**
 * All ranks must put the same gradients into the same buckets, but their graphs may reach different parameters, in
 * different orders. So each numbers its gradients in the order that they will be ready, the ranks exchange the numbers,
 * and all sort by the highest that any rank gave. One that no rank has is left out.
 */
function agreeOnOrder(replicas: readonly Replica[], arrivals: readonly Share[]): Share[] {
  const [never, atOnce] = [0, 1];
  const shares = replicas.flatMap((replica) => replica.shares);
  const arrivalTurns = new Map(arrivals.map((share, index) => [share, atOnce + 1 + index]));
  const own = Int32Array.from(shares, (share) => arrivalTurns.get(share) ?? (share.isDue ? atOnce : never));
  const label = `backward through replicated model ${replicas.map(({ number }) => number).join(' and ')}`;
  const turns = gatherIntegers(label, own).reduce((a, b) => a.map((turn, index) => Math.max(turn, at(b, index))));
  const due = [...shares.keys()].filter((index) => turns[index] !== never);
  return due.sort((a, b) => at(turns, a) - at(turns, b)).map((index) => at(shares, index));
}

class AveragingPass implements PassWatcher {
  readonly #shares: Share[];
  readonly #buckets: Bucket[];
  /** For each bucket, its shares that this rank has yet to compute. */
  readonly #missing: Set<Share>[];
  #number = 0;
  #sentCount = 0;

  constructor(replicas: readonly Replica[], arrivals: readonly Share[]) {
    this.#shares = agreeOnOrder(replicas, arrivals);
    effect('a pass that averages gradients', () => {
      this.#number = ++passCount;
    });
    this.#buckets = fillBuckets(this.#shares);
    const expected = new Set(arrivals);
    this.#missing = this.#buckets.map(({ shares }) => new Set(shares.filter((share) => expected.has(share))));
    for (const { device } of this.#buckets) connect(device);
    isAveraging = true;
  }

  arrive(leaf: Leaf): void {
    const share = replicated.get(leaf)?.share;
    if (share !== undefined) for (const missing of this.#missing) missing.delete(share);
    while (this.#missing[this.#sentCount]?.size === 0) this.#sendNext();
  }

  finish(): void {
    while (this.#sentCount < this.#buckets.length) this.#sendNext();
    // A custom op may have given no gradient. If it did so on every rank, the parameter must stay without one.
    const own = Int32Array.from(this.#shares, (share) => Number(share.value !== undefined));
    const flags = gatherIntegers('the end of backward', own);
    const present = new Set(this.#shares.filter((_, index) => flags.some((row) => row[index] === 1)));
    for (let bucket = inFlight.shift(); bucket !== undefined; bucket = inFlight.shift()) {
      const isOwn = this.#buckets.includes(bucket);
      bucket.receive((share) => isOwn && present.has(share));
    }
  }

  close(): void {
    isAveraging = false;
  }

  #sendNext(): void {
    const bucket = at(this.#buckets, this.#sentCount++);
    const name = `gradient bucket ${this.#sentCount} of ${this.#buckets.length}`;
    bucket.send(name, () => `in backward pass ${this.#number}`);
    inFlight.push(bucket);
  }
}

function warnOfStray(leaves: readonly Leaf[]): void {
  const stray = leaves.find((leaf) => leaf.isParameter && leaf.tensor.numel > 0 && !replicated.has(leaf));
  if (stray === undefined || requireWorld().worldSize === 1) return;
  hasWarned = true;
  warn(
    `backward reached a parameter that is not replicated (${stray.name ?? 'unnamed'}, of shape ` +
      `${formatShape(stray.tensor.shape)}), so each rank will train its own. Call dist.replicate on its module, also ` +
      'after adding a layer, or run this backward inside dist.noSync.',
  );
}

function beginPass(leaves: readonly Leaf[]): PassWatcher | undefined {
  // Reading it ties a recording to the models that are replicated so far.
  void replicaCount.value;
  const members = leaves.flatMap((leaf) => replicated.get(leaf) ?? []);
  if (isAveraging && members.length > 0) {
    fail('AUTOGRAD', 'a backward inside another cannot reach replicated parameters; use checkpoint or grad');
  }
  for (const { share } of members) share.hasChanged.value = true;
  if (!context.synchronizesGradients) return undefined;
  if (!hasWarned && members.length < leaves.length) warnOfStray(leaves);
  if (members.length === 0) return undefined;
  const replicas = [...new Set(members.map(({ replica }) => replica))].sort((a, b) => a.number - b.number);
  const arrivals = members.map(({ share }) => share);
  return new AveragingPass(replicas, arrivals);
}

export function startAveraging(): void {
  watchPasses(beginPass);
}

/** From now on, a backward pass that reaches any of `gradients` averages all of these shares that are due. */
export function addReplica(gradients: readonly GradientShare[], others: readonly Share[]): void {
  const replica = { number: ++replicaCount.value, shares: [...others, ...gradients] };
  for (const share of gradients) {
    // The parameter's earlier share is told of no more changes, and so is never due again.
    const earlier = replicated.get(share.leaf);
    if (earlier !== undefined) earlier.share.hasChanged.value = false;
    replicated.set(share.leaf, { share, replica });
  }
}

/** Runs `fn`, whose backward passes only accumulate on this rank. The next pass outside averages the total. */
export function noSync<T>(fn: () => T): T {
  return within({ synchronizesGradients: false }, () => runSynchronous('dist.noSync', fn));
}
