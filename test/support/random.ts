import { build, type Nd, range } from '../reference/array.ts';
import { roundTo } from '../reference/rounding.ts';

/** A repeatable stream of test data, seeded by any text. */
export class Random {
  #state = 0;

  constructor(seed: string) {
    for (const character of seed) this.#state = (Math.imul(this.#state, 31) + character.charCodeAt(0)) | 0;
  }

  uniform(low = 0, high = 1): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return low + ((high - low) * ((bits ^ (bits >>> 16)) >>> 0)) / 2 ** 32;
  }

  /** Both ends are included. */
  integer(low: number, high: number): number {
    return Math.floor(this.uniform(low, high + 1));
  }

  permutation(count: number): number[] {
    const keys = range(count).map(() => this.uniform());
    return range(count).sort((i, j) => keys[i] - keys[j]);
  }

  integers(shape: number[], low = -2, high = 2): Nd {
    return build(shape, () => this.integer(low, high));
  }

  /** Values that `dtype` holds exactly. */
  reals(shape: number[], dtype: string, low = -2, high = 2): Nd {
    return build(shape, () => roundTo(this.uniform(low, high), dtype));
  }
}
