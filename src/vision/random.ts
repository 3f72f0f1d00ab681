function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

/** Random numbers that depend on their keys alone, so that any rank, or a resumed run, can draw them again. */
export class Random {
  #counter: number;

  constructor(...keys: number[]) {
    this.#counter = keys.reduce((hash, key) => mix(hash + mix(key + 1)), 1);
  }

  between(low: number, high: number): number {
    this.#counter = (this.#counter + 0x9e3779b9) >>> 0;
    return low + ((high - low) * mix(this.#counter)) / 2 ** 32;
  }

  below(count: number): number {
    return Math.floor(this.between(0, count));
  }
}
