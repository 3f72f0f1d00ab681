// Launches on slots, as a program that native code replays. native/replay/program.cc reads the description.
import type { Device } from '../native/devices.js';
import { NativeProgram } from '../native/programs.js';
import { encode } from './encode.js';
import type { Launch } from './launch.js';
import { Storage } from './storage.js';

export interface ProgramSlot {
  readonly bytes: number;
}

export interface ProgramLaunch<S> {
  readonly launch: Launch<S>;
  /** native/core/graph.h explains these three. */
  readonly inputReadyAt: number;
  readonly weightsReadyAt: number;
  readonly resultNeededAt: number;
}

export interface ProgramLayout<S> {
  readonly arenaBytes: number;
  /** A slot that has none must be bound. */
  readonly offsets: ReadonlyMap<S, number>;
  /** All that the launches use, and any that only the host does. */
  readonly slots: readonly S[];
  readonly written: ReadonlySet<S>;
}

/** One device's part of a compiled step. */
export class Program<S extends ProgramSlot> {
  readonly native: NativeProgram;
  readonly #numbers: Map<S, number>;

  constructor(
    readonly device: Device,
    launches: readonly ProgramLaunch<S>[],
    { arenaBytes, offsets, slots, written }: ProgramLayout<S>,
  ) {
    this.#numbers = new Map(slots.map((slot, number) => [slot, number]));
    const description = [arenaBytes, slots.length];
    for (const slot of slots) description.push(offsets.get(slot) ?? -1, slot.bytes, Number(written.has(slot)));
    description.push(launches.length);
    const putAll = (numbers: readonly number[] | Float64Array): void => {
      description.push(numbers.length);
      for (const number of numbers) description.push(number);
    };
    for (const { launch, inputReadyAt, weightsReadyAt, resultNeededAt } of launches) {
      description.push(inputReadyAt, weightsReadyAt, resultNeededAt);
      putAll(launch.operands.flatMap((each) => (typeof each === 'object' ? [this.numberOf(each.storage)] : [])));
      putAll(encode(launch));
    }
    this.native = new NativeProgram(device, Float64Array.from(description));
  }

  numberOf(slot: S): number {
    return this.#numbers.get(slot) as number;
  }

  /** The slot's contents, as a storage with no reference yet. */
  window(slot: S): Storage {
    return Storage.around(this.device, slot.bytes, this.native.window(this.numberOf(slot)));
  }
}
