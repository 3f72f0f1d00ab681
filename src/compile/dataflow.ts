import { type Slot, type Step, usesOf } from './steps.js';

const nobody: ReadonlySet<number> = new Set();

/** Steps at fixed positions, which a pass may replace or empty, and which of them use each slot. */
export class Dataflow {
  readonly #steps: (Step | undefined)[] = [];
  readonly #readers = new Map<Slot, Set<number>>();
  readonly #writers = new Map<Slot, Set<number>>();

  constructor(steps: readonly (Step | undefined)[]) {
    for (const [position, step] of steps.entries()) this.set(position, step);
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
    const previous = this.#steps[position];
    this.#steps[position] = step;
    for (const [users, access] of [
      [this.#readers, 'reads'],
      [this.#writers, 'writes'],
    ] as const) {
      for (const slot of previous ? usesOf(previous)[access] : []) users.get(slot)?.delete(position);
      for (const slot of step ? usesOf(step)[access] : []) {
        if (!users.get(slot)?.add(position)) users.set(slot, new Set([position]));
      }
    }
  }

  /** In no order. */
  readersOf(slot: Slot): ReadonlySet<number> {
    return this.#readers.get(slot) ?? nobody;
  }

  writersOf(slot: Slot): ReadonlySet<number> {
    return this.#writers.get(slot) ?? nobody;
  }

  /** -1 if there is none. */
  lastWriter(slot: Slot, before: number): number {
    let last = -1;
    for (const position of this.writersOf(slot)) if (position < before && position > last) last = position;
    return last;
  }

  /** The last position at which the slot holds memory. */
  endOf(slot: Slot): number {
    if (slot.kind !== 'temporary') return Infinity;
    let end = -1;
    for (const position of this.readersOf(slot)) end = Math.max(end, position);
    return end;
  }

  /** The one step that reads a temporary, if it also has one writer. */
  soleReader(slot: Slot): number | undefined {
    const readers = this.readersOf(slot);
    const isPrivate = slot.kind === 'temporary' && readers.size === 1 && this.writersOf(slot).size === 1;
    return isPrivate ? readers.values().next().value : undefined;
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
}

function hasBetween(positions: ReadonlySet<number>, one: number, other: number): boolean {
  const [low, high] = one < other ? [one, other] : [other, one];
  if (high - low <= positions.size) {
    for (let position = low + 1; position < high; position++) if (positions.has(position)) return true;
    return false;
  }
  for (const position of positions) if (position > low && position < high) return true;
  return false;
}
