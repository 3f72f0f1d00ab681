// Gives slots offsets in one arena, so that two overlap only if they are never in use at the same time.
import { type Slot, type Step, usesOf } from './steps.js';

/** The first and the last step at which a slot holds memory. */
export interface Lifetime {
  readonly slot: Slot;
  readonly first: number;
  last: number;
}

export interface MemoryPlan {
  readonly arenaBytes: number;
  readonly offsets: ReadonlyMap<Slot, number>;
}

const alignment = 256;
/** Placing a slot looks at all that were placed before, so the many small ones are placed by a cheaper rule. */
const mostPlacedBySize = 2048;

const roomFor = ({ slot }: Lifetime): number => Math.ceil(slot.bytes / alignment) * alignment;

/** An input is there from the start, and a result, or an input that is written, to the end. */
export function lifetimesOf(steps: readonly Step[], isWanted: (slot: Slot) => boolean): Lifetime[] {
  const lifetimes = new Map<Slot, Lifetime>();
  steps.forEach((step, position) => {
    const { all, writes } = usesOf(step);
    for (const slot of all) {
      if (!isWanted(slot)) continue;
      const lifetime = lifetimes.get(slot) ?? { slot, first: slot.kind === 'input' ? 0 : position, last: position };
      const outlasts = slot.kind !== 'temporary' && writes.includes(slot);
      lifetime.last = Math.max(lifetime.last, outlasts ? steps.length : position);
      lifetimes.set(slot, lifetime);
    }
  });
  return [...lifetimes.values()];
}

/** The most that the steps' own slots hold at once. */
export function peakBytes(steps: readonly Step[]): number {
  const changes = new Float64Array(steps.length + 2);
  for (const { slot, first, last } of lifetimesOf(steps, ({ kind }) => kind === 'temporary' || kind === 'result')) {
    changes[first] = (changes[first] as number) + slot.bytes;
    changes[last + 1] = (changes[last + 1] as number) - slot.bytes;
  }
  let [live, peak] = [0, 0];
  for (const change of changes) {
    live += change;
    peak = Math.max(peak, live);
  }
  return peak;
}

/** "Greedy by size" (Pisarchyk and Lee, 2020): largest first, each in the tightest gap among those that it meets. */
function placeBySize(lifetimes: readonly Lifetime[], offsets: Map<Slot, number>): number {
  /** In order of offset. */
  const placed: { first: number; last: number; start: number; end: number }[] = [];
  let top = 0;
  for (const lifetime of lifetimes) {
    const { first, last } = lifetime;
    const room = roomFor(lifetime);
    let [reached, start, tightest] = [0, -1, Infinity];
    for (const other of placed) {
      if (other.last < first || other.first > last) continue;
      const gap = other.start - reached;
      if (gap >= room && gap < tightest) [start, tightest] = [reached, gap];
      reached = Math.max(reached, other.end);
    }
    if (start < 0) start = reached;
    const next = placed.findIndex((other) => other.start > start);
    placed.splice(next < 0 ? placed.length : next, 0, { first, last, start, end: start + room });
    offsets.set(lifetime.slot, start);
    top = Math.max(top, start + room);
  }
  return top;
}

/** In order of time, each in the place of an earlier slot of its size. Returns the new top. */
function placeByReuse(lifetimes: readonly Lifetime[], offsets: Map<Slot, number>, bottom: number): number {
  const byEnd = lifetimes.toSorted((a, b) => a.last - b.last);
  const vacant = new Map<number, number[]>();
  let [top, ended] = [bottom, 0];
  for (const lifetime of lifetimes.toSorted((a, b) => a.first - b.first)) {
    for (let old = byEnd[ended]; old !== undefined && old.last < lifetime.first; old = byEnd[++ended]) {
      const offset = offsets.get(old.slot) as number;
      if (!vacant.get(roomFor(old))?.push(offset)) vacant.set(roomFor(old), [offset]);
    }
    const reused = vacant.get(roomFor(lifetime))?.pop();
    offsets.set(lifetime.slot, reused ?? top);
    if (reused === undefined) top += roomFor(lifetime);
  }
  return top;
}

export function planMemory(lifetimes: readonly Lifetime[]): MemoryPlan {
  const bySize = lifetimes.toSorted((a, b) => roomFor(b) - roomFor(a) || b.last - b.first - (a.last - a.first));
  const offsets = new Map<Slot, number>();
  const top = placeBySize(bySize.slice(0, mostPlacedBySize), offsets);
  return { arenaBytes: placeByReuse(bySize.slice(mostPlacedBySize), offsets, top), offsets };
}
