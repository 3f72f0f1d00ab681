// Joins maps, and the sums that they feed, into fused programs, so that intermediate values stay in registers.
import { product } from '../core/layout.js';
import type { Formula } from '../launch/formulas.js';
import { Dataflow } from './dataflow.js';
import { align, forward, isParallel, join, type Side } from './join-loops.js';
import { loopOf, stepOf } from './loop-steps.js';
import { type Access, isApply, isLoad, type Loop, loadsOf, sameAccess, termsOf } from './loops.js';
import { peakBytes } from './plan-memory.js';
import { elementBytes, jointOrigin, type Slot, type Step, usesOf } from './steps.js';

/** Formulas of an instruction or two. */
// biome-ignore format: a word list
const cheap = new Set<Formula>([
  'copy', 'add', 'sub', 'mul', 'minimum', 'maximum', 'clamp', 'where', 'mulAdd', 'fma', 'subMul', 'maskedScale', 'neg',
  'abs', 'square', 'eq', 'ne', 'lt', 'le', 'logicalAnd', 'logicalOr', 'relu', 'leakyRelu', 'reluGradient',
  'leakyReluGradient', 'clampGradient', 'squareGradient',
]);
/** In cheap formulas: what any other costs, and how much may be computed again to save a load. */
const [costlyFormula, cpuBudget, gpuBudget] = [8, 6, 14];
/** On the CPU, a loop with fewer points costs less than its launch. */
const fewPoints = 256;
/** How far back to look for a loop that loads the same elements. */
const siblingReach = 12;
/** A move may keep this much memory alive for longer. */
const [freeBytes, freeShareOfPeak] = [4096, 1 / 256];

const totalBytes = (slots: readonly Slot[]): number => slots.reduce((total, { bytes }) => total + bytes, 0);

/** A broadcast element counts once. */
function bytesOf(access: Access, { extents }: Loop): number {
  return product(extents.filter((_, dim) => access.strides[dim] !== 0)) * elementBytes(access);
}

class MapFusion {
  readonly flow: Dataflow;
  readonly #spareBytes: number;
  /** For each position, how many steps before it are not loops. */
  readonly #othersBefore: number[] = [];

  constructor(steps: readonly Step[]) {
    this.flow = new Dataflow(steps);
    this.#spareBytes = Math.max(freeBytes, peakBytes(steps) * freeShareOfPeak);
    let others = 0;
    for (const step of steps) this.#othersBefore.push(loopOf(step) ? others : others++);
  }

  /** Joins the loop at `position` with an earlier one, and returns where it then is. None if there is nothing to join. */
  grow(position: number): number | undefined {
    const loop = loopOf(this.flow.at(position));
    if (loop === undefined) return undefined;
    const loads = loadsOf(loop).toSorted((a, b) => bytesOf(b, loop) - bytesOf(a, loop));
    for (const access of loads) {
      const earlier = this.flow.lastWriter(access.slot, position);
      const producer = loopOf(this.flow.at(earlier));
      const store = producer?.stores.find(({ to }) => to.slot === access.slot);
      if (producer === undefined || store === undefined) continue;
      const sides = [earlier, { loop: producer, access: store.to }, position, { loop, access }] as const;
      const joined = this.#merge(...sides) ?? this.#recompute(...sides);
      if (joined !== undefined) return joined;
    }
    for (const access of loads) {
      const earlier = access.strides.includes(0) ? -1 : this.flow.lastReader(access.slot, position);
      const sibling = position - earlier <= siblingReach ? loopOf(this.flow.at(earlier)) : undefined;
      const theirs = sibling && loadsOf(sibling).find(({ slot }) => slot === access.slot);
      const joined = theirs && this.#merge(earlier, { loop: sibling, access: theirs }, position, { loop, access });
      if (joined !== undefined) return joined;
    }
    return undefined;
  }

  /** Runs both loops as one, at the position of either. */
  #merge(earlier: number, first: Side, later: number, second: Side): number | undefined {
    const position = this.#meetingPoint(earlier, later);
    if (position === undefined) return undefined;
    const firstLeads = first.loop.sum !== undefined;
    const aligned = firstLeads ? align(first, second) : align(second, first);
    if (!aligned?.isOneToOne) return undefined;
    const joined = firstLeads ? join(aligned.host, aligned.guest) : join(aligned.guest, aligned.host);
    if (joined === undefined) return undefined;

    const { flow } = this;
    const isNeeded = (slot: Slot): boolean =>
      slot.kind !== 'temporary' || flow.nextReader(slot, earlier) < later || flow.endOf(slot) > later;
    const stores = joined.stores.filter(({ to }) => isNeeded(to.slot));
    if (stores.length === 0 && joined.sum === undefined) return undefined;
    const origin = jointOrigin(...[earlier, later].map((each) => (flow.at(each) as Step).origin));
    const step = stepOf({ ...joined, stores }, origin);
    if (step === undefined) return undefined;
    flow.set(earlier, undefined);
    flow.set(later, undefined);
    flow.set(position, step);
    return position;
  }

  /** Where two steps can meet at the least cost in memory. */
  #meetingPoint(earlier: number, later: number): number | undefined {
    const { flow } = this;
    const [first, second] = [usesOf(flow.at(earlier) as Step), usesOf(flow.at(later) as Step)];
    const born = (slots: readonly Slot[], position: number): number =>
      totalBytes(slots.filter((slot) => slot.kind !== 'outside' && flow.lastWriter(slot, position) < 0));
    const dying = (slots: readonly Slot[], position: number): number =>
      totalBytes(slots.filter((slot) => flow.endOf(slot) === position));
    // The bytes that the steps between them would find alive, over what they do now.
    const options = [
      { from: earlier, to: later, extra: () => dying(first.reads, earlier) - born(first.writes, earlier) },
      { from: later, to: earlier, extra: () => born(second.writes, later) - dying(second.reads, later) },
    ]
      .filter(({ from, to }) => flow.canMove(from, to))
      .map(({ to, extra }) => ({ to, extra: extra() }))
      .sort((a, b) => a.extra - b.extra);
    const passesOnlyLoops = this.#othersBefore[earlier] === this.#othersBefore[later];
    return options.find(({ extra }) => passesOnlyLoops || extra <= this.#spareBytes)?.to;
  }

  /** Lets the later loop compute an input for itself. The earlier one stores it only while some step still loads it. */
  #recompute(earlier: number, first: Side, later: number, second: Side): number | undefined {
    const { flow } = this;
    const { slot } = first.access;
    const store = first.loop.stores.filter(({ to }) => to.slot === slot);
    const aligned = align(second, { loop: { extents: first.loop.extents, stores: store }, access: first.access });
    if (aligned === undefined || !this.#isWorthRecomputing(aligned.guest, aligned.host, first, later)) return undefined;
    const hasChanged = (load: Access): boolean => flow.isWrittenBetween(load.slot, earlier - 1, later);
    const loop = forward(aligned.guest, aligned.host);
    if (loadsOf(aligned.guest).some(hasChanged) || !isParallel(loop)) return undefined;
    const step = stepOf(loop, (flow.at(later) as Step).origin);
    if (step === undefined) return undefined;
    flow.set(later, step);
    this.#dropUnreadStores(earlier);
    return later;
  }

  #isWorthRecomputing(part: Loop, consumer: Loop, producer: Side, position: number): boolean {
    const { flow } = this;
    const { slot } = producer.access;
    const { to, value } = part.stores[0] as Loop['stores'][number];
    const terms = termsOf([value]);
    const loads = terms.filter(isLoad);
    if (loads.length === 0 && terms.length === 1) return true;

    const points = product(consumer.extents);
    const cost = terms.filter(isApply).reduce((sum, { formula }) => sum + (cheap.has(formula) ? 1 : costlyFormula), 0);
    const isRepeated = points > product(producer.loop.extents);
    const cpuBudgetHere = isRepeated ? 0 : cpuBudget;
    if (cost > (slot.device === 'cpu' && points > fewPoints ? cpuBudgetHere : gpuBudget)) return false;

    const own = loadsOf(consumer);
    const added = loads.filter((load) => !own.some((other) => sameAccess(load, other)));
    const addedBytes = added.reduce((total, load) => total + bytesOf(load, consumer), 0);
    const savedBytes = bytesOf(to, consumer);
    const readers = flow.readersOf(slot);
    const mayVanish = slot.kind === 'temporary' && readers.every((reader) => loopOf(flow.at(reader)));
    // Vectors that go with a tensor, such as a norm's, are allowed for.
    const slack = Math.max(savedBytes / 8, freeBytes);
    if (mayVanish ? addedBytes > savedBytes + slack : addedBytes >= savedBytes) return false;

    const keptAlive = totalBytes(
      [...new Set(added.map((load) => load.slot))].filter((each) => flow.endOf(each) < position),
    );
    return keptAlive <= slack + (mayVanish && readers.length === 1 ? slot.bytes : 0);
  }

  #dropUnreadStores(position: number): void {
    const { flow } = this;
    const step = flow.at(position);
    const loop = loopOf(step);
    if (step === undefined || loop === undefined) return;
    const stores = loop.stores.filter(({ to: { slot } }) => slot.kind !== 'temporary' || flow.endOf(slot) > position);
    if (stores.length === loop.stores.length) return;
    const isEmpty = stores.length === 0 && loop.sum === undefined;
    flow.set(position, isEmpty ? undefined : (stepOf({ ...loop, stores }, step.origin) ?? step));
  }
}

export function fuseMaps(steps: readonly Step[]): Step[] {
  const fusion = new MapFusion(steps);
  for (const start of steps.keys()) {
    let position: number | undefined = start;
    while (position !== undefined) position = fusion.grow(position);
  }
  return fusion.flow.steps;
}
