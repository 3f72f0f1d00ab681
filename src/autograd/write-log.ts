import { copyInto, map } from '../core/map.js';
import type { Storage } from '../core/storage.js';
import { type AnyTensor, untrackedView } from '../core/tensor.js';

export const copyOf = (tensor: AnyTensor): AnyTensor => map('copy', tensor.dtype, [tensor]);

/** Leaves the version alone, so it is only for values that will be put back. */
export function writeUnnoticed(place: AnyTensor, values: AnyTensor | number): void {
  copyInto(place, values);
  place.storage.dropDerived();
}

/** What a checkpointed function overwrote, so that its second run can start from the values that its first run found. */
export class WriteLog {
  /** One with an `update` holds what that update of a running statistic left. */
  #entries: { place: AnyTensor; before: AnyTensor; update: number | undefined }[] = [];
  #unreadUpdates: { place: AnyTensor; storage: Storage; update: number }[] = [];
  readonly #read = new Set<Storage>();
  #updates = 0;

  note(place: AnyTensor, update?: number): void {
    this.#entries.push({ place: untrackedView(place), before: untrackedView(copyOf(place)), update });
  }

  /** Few functions read their running statistics, so those are copied only around a read. */
  noteUpdate(place: AnyTensor): void {
    if (this.#read.has(place.storage)) this.note(place);
    this.#unreadUpdates.push({ place: untrackedView(place), storage: place.storage, update: this.#updates++ });
  }

  noteRead(storage: Storage): void {
    this.#read.add(storage);
    this.#unreadUpdates = this.#unreadUpdates.filter((unread) => {
      if (unread.storage !== storage) return true;
      this.note(unread.place, unread.update);
      unread.place.dispose();
      return false;
    });
  }

  /** In the second run: gives the next updated statistic the value that it got in the first, if that was read. */
  repeatUpdate(): void {
    const number = this.#updates++;
    const entry = this.#entries.find(({ update }) => update === number);
    if (entry) writeUnnoticed(entry.place, entry.before);
  }

  /** Ends the first run, or with no storages the log. */
  keepOnly(storages: ReadonlySet<Storage>): void {
    this.#read.clear();
    for (const { place } of this.#unreadUpdates.splice(0)) place.dispose();
    this.#entries = this.#entries.filter(({ place, before }) => {
      if (storages.has(place.storage)) return true;
      place.dispose();
      before.dispose();
      return false;
    });
  }

  /** Runs `body` with the writes undone, and then puts the present values back. Its copies join the current scope. */
  rewound(body: () => void): void {
    this.#updates = 0;
    const present = this.#entries.map(({ place }) => ({ place, values: copyOf(place) }));
    try {
      for (const { place, before } of this.#entries.toReversed()) writeUnnoticed(place, before);
      body();
    } finally {
      for (const { place, values } of present) writeUnnoticed(place, values);
    }
  }
}
