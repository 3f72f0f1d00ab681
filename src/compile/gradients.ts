// The gradients that a replay leaves. Making a buffer for each costs more than the rest of a call, so where nothing else
// shows those of the last replay, they are filled again.
import type { AnyTensor } from '../core/tensor.js';
import type { Storage } from '../launch/storage.js';
import type { LeafRecord } from './leaves.js';
import type { Slot } from './steps.js';

interface Entry {
  readonly record: LeafRecord;
  /** The window of the arena that the last replay gave the leaf. It holds a reference only while `isTaken`. */
  window: Storage | undefined;
  isTaken: boolean;
}

export class LeftGradients {
  readonly #entries: readonly Entry[];

  constructor(records: readonly LeafRecord[]) {
    this.#entries = records
      .filter((record) => record.hasEffect)
      .map((record) => ({ record, window: undefined, isTaken: false }));
  }

  /** Drops the gradients that the call replaces unread. Returns the slots whose windows were then free to take. */
  clear(tensors: readonly AnyTensor[]): Slot[] {
    const slots: Slot[] = [];
    for (const entry of this.#entries) {
      const { record, window } = entry;
      if (record.firstUse !== 'replace') continue;
      const held = window !== undefined && window.references > 0 ? window.retain() : undefined;
      record.leafIn(tensors)?.install(undefined);
      entry.isTaken = held?.references === 1;
      if (entry.isTaken) slots.push(record.leftSlot as Slot);
      else held?.release();
    }
    return slots;
  }

  /** After the launches. `storageOf` is for the slots whose windows are not taken. */
  install(tensors: readonly AnyTensor[], storageOf: (slot: Slot) => Storage, areWindows: boolean): void {
    for (const entry of this.#entries) {
      const slot = entry.record.leftSlot;
      const storage = entry.isTaken ? entry.window : slot && storageOf(slot);
      if (entry.isTaken && storage !== undefined) {
        storage.endWrite();
        // Another recording may have used it as the old gradient's.
        storage.generation++;
      }
      entry.record.apply(tensors, storage);
      entry.window = areWindows && storage?.bytes ? storage : undefined;
    }
  }

  releaseTaken(): void {
    for (const entry of this.#entries) {
      if (entry.isTaken) entry.window?.release();
      entry.isTaken = false;
    }
  }
}
