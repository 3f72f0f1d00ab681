import { type Slot, type Step, usesOf } from './steps.js';

/** Positions of steps, in ascending order. */
type Positions = readonly number[];

const nobody: Positions = [];

/** How many are below `position`. */
function rankOf(position: number, positions: Positions): number {
  let [low, high] = [0, positions.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((positions[middle] as number) < position) low = middle + 1;
    else high = middle;
  }
  return low;
}

const firstAfter = (position: number, positions: Positions): number =>
  positions[rankOf(position + 1, positions)] ?? Infinity;

function lastBefore(position: number, positions: Positions): number {
  const count = rankOf(position, positions);
  return count > 0 ? (positions[count - 1] as number) : -1;
}

const hasBetween = (positions: Positions, one: number, other: number): boolean =>
  firstAfter(Math.min(one, other), positions) < Math.max(one, other);

function addUser(users: Map<Slot, number[]>, slot: Slot, position: number): void {
  const positions = users.get(slot);
  if (positions === undefined) users.set(slot, [position]);
  else positions.splice(rankOf(position, positions), 0, position);
}

function removeUser(users: Map<Slot, number[]>, slot: Slot, position: number): void {
  const positions = users.get(slot) as number[];
  positions.splice(rankOf(position, positions), 1);
}

/** Steps at fixed positions, which a pass may replace or empty, and which of them use each slot. */
export class Dataflow {
  readonly #steps: (Step | undefined)[] = [];
  readonly #readers = new Map<Slot, number[]>();
  readonly #writers = new Map<Slot, number[]>();

  constructor(steps: readonly (Step | undefined)[]) {
    for (let position = 0; position < steps.length; position++) this.set(position, steps[position]);
  }

  get length(): number {
    return this.#steps.length;
  }

  get steps(): Step[] {
    return this.#steps.filter((step) => step !== undefined);
  }

  at(position: number): Step | undefined {
    return this.#steps[position];
  }

  set(position: number, step: Step | undefined): void {
    this.#changeUsers(position, removeUser);
    this.#steps[position] = step;
    this.#changeUsers(position, addUser);
  }

  readersOf(slot: Slot): Positions {
    return this.#readers.get(slot) ?? nobody;
  }

  writersOf(slot: Slot): Positions {
    return this.#writers.get(slot) ?? nobody;
  }

  /** -1 if there is none, as for `lastWriter`. */
  lastReader(slot: Slot, before: number): number {
    return lastBefore(before, this.readersOf(slot));
  }

  lastWriter(slot: Slot, before: number): number {
    return lastBefore(before, this.writersOf(slot));
  }

  /** Infinity if there is none, as for `nextWriter`. */
  nextReader(slot: Slot, after: number): number {
    return firstAfter(after, this.readersOf(slot));
  }

  nextWriter(slot: Slot, after: number): number {
    return firstAfter(after, this.writersOf(slot));
  }

  /** The last position at which the slot holds memory. */
  endOf(slot: Slot): number {
    return slot.kind === 'temporary' ? (this.readersOf(slot).at(-1) ?? -1) : Infinity;
  }

  /** The one step that reads a temporary, if it also has one writer. */
  soleReader(slot: Slot): number | undefined {
    const readers = this.readersOf(slot);
    const isPrivate = slot.kind === 'temporary' && readers.length === 1 && this.writersOf(slot).length === 1;
    return isPrivate ? readers[0] : undefined;
  }

  isWrittenBetween(slot: Slot, one: number, other: number): boolean {
    return hasBetween(this.writersOf(slot), one, other);
  }

  /** Whether the step at `from` could pass all those between it and `to`. */
  canMove(from: number, to: number): boolean {
    const { all, writes } = usesOf(this.#steps[from] as Step);
    return (
      !all.some((slot) => this.isWrittenBetween(slot, from, to)) &&
      !writes.some((slot) => hasBetween(this.readersOf(slot), from, to))
    );
  }

  #changeUsers(position: number, change: typeof addUser): void {
    const step = this.#steps[position];
    if (step === undefined) return;
    const { reads, writes } = usesOf(step);
    for (const slot of reads) change(this.#readers, slot, position);
    for (const slot of writes) change(this.#writers, slot, position);
  }
}
