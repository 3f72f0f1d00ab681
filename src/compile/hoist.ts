// Takes out the steps that need not run in every call.
import { Dataflow } from './dataflow.js';
import { peakBytes } from './plan-memory.js';
import { type Slot, type Step, usesOf } from './steps.js';

export interface Hoisted {
  readonly hoisted: Step[];
  readonly rest: Step[];
}

/**
 * The largest set of `isCandidate` steps that can all run before the others. The rest must see a slot's final contents,
 * and may write it only as `isPatched` says.
 */
function hoist(
  steps: readonly Step[],
  isCandidate: (step: Step) => boolean,
  isFixed: (slot: Slot) => boolean,
  mayKeep: (slot: Slot, writer: Step) => boolean,
): Hoisted {
  const flow = new Dataflow(steps);
  const stays = new Set<number>();
  const isReady = (slot: Slot): boolean =>
    flow.writersOf(slot).length > 0 ? slot.kind === 'temporary' : isFixed(slot);
  steps.forEach((step, position) => {
    if (!isCandidate(step) || !usesOf(step).all.every(isReady)) stays.add(position);
  });
  const staying = new Set<Slot>();
  const keepInPlace = (slot: Slot): void => {
    if (staying.has(slot)) return;
    staying.add(slot);
    for (const user of [...flow.writersOf(slot), ...flow.readersOf(slot)]) stays.add(user);
  };
  /**
   * Whether a slot is filled, has some of its elements replaced, and only then is read, as the gradient of a slice is.
   * Each call replaces the same elements, so the others need filling only once.
   */
  const isPatched = (slot: Slot): boolean => {
    const writers = flow.writersOf(slot);
    const [first, patch] = [writers[0] as number, writers.at(-1) as number];
    if (slot.kind !== 'temporary' || writers.length !== 2 || flow.nextReader(slot, -1) <= patch) return false;
    const [fill, update] = [steps[first] as Step, steps[patch] as Step];
    const isFill = fill.family === 'map' && usesOf(fill).reads.length === 0;
    return isFill && !stays.has(first) && update.family === 'map' && mayKeep(slot, fill);
  };
  // The set grows as it is walked.
  for (const position of stays) {
    const { reads, writes } = usesOf(steps[position] as Step);
    for (const slot of writes) {
      if (isPatched(slot)) for (const reader of flow.readersOf(slot)) stays.add(reader);
      else keepInPlace(slot);
    }
    for (const slot of reads) {
      if (staying.has(slot) || flow.writersOf(slot).length === 0) continue;
      const last = flow.lastWriter(slot, Infinity);
      if (last > position || !mayKeep(slot, steps[last] as Step)) keepInPlace(slot);
    }
  }
  return {
    hoisted: steps.filter((_, position) => !stays.has(position)),
    rest: steps.filter((_, position) => stays.has(position)),
  };
}

/** A constant holds its memory all through the step, so a large one is better made again. */
const [alwaysKeptBytes, largestShareOfPeak] = [2 ** 16, 1 / 64];

/** The steps that depend on no tensor from outside, such as those that make anchors. They run once. */
export function hoistConstants(steps: readonly Step[]): Hoisted {
  const mostBytes = Math.max(alwaysKeptBytes, peakBytes(steps) * largestShareOfPeak);
  return hoist(
    steps,
    (step) => step.family !== 'host' || step.isConstant,
    () => false,
    (slot, writer) => slot.bytes <= mostBytes || writer.family === 'host',
  );
}

/** The casts of weights that no step writes, and fixed norms' statistics. They run when the weights have changed. */
export function hoistWeightCopies(steps: readonly Step[]): Hoisted {
  return hoist(
    steps,
    (step) => step.family !== 'host' && usesOf(step).writes.some((slot) => slot.isWeightCopy),
    (slot) => slot.kind === 'outside',
    () => true,
  );
}
