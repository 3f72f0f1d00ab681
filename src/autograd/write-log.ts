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
  #entries: { place: AnyTensor; before: AnyTensor }[] = [];

  note(place: AnyTensor): void {
    this.#entries.push({ place: untrackedView(place), before: untrackedView(copyOf(place)) });
  }

  keepOnly(storages: ReadonlySet<Storage>): void {
    this.#entries = this.#entries.filter(({ place, before }) => {
      if (storages.has(place.storage)) return true;
      place.dispose();
      before.dispose();
      return false;
    });
  }

  /** Runs `body` with the writes undone, and then puts the present values back. Its copies join the current scope. */
  rewound(body: () => void): void {
    const present = this.#entries.map(({ place }) => ({ place, values: copyOf(place) }));
    try {
      for (const { place, before } of this.#entries.toReversed()) writeUnnoticed(place, before);
      body();
    } finally {
      for (const { place, values } of present) writeUnnoticed(place, values);
    }
  }
}
