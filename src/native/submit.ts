import { addon, type Handle } from './binding.js';

/** More handles than this travel as one array, which is slower to read. native/addon/call.h has the same number. */
const mostArguments = 16;
/** The count of numbers, and the count of handles. */
const headerLength = 2;

/** The addon's number for each formula. */
export const formulaNumbers: Readonly<Record<string, number>> = Object.fromEntries(
  addon.formulas.map((name, index) => [name, index]),
);

/** A launch's numbers cross in one reused array, since reading them from objects would cost far more than the call. */
class Submission {
  #numbers = new Float64Array(256);
  #length = headerLength;

  constructor() {
    addon.useNumbers(this.#numbers);
  }

  /** No other launch may start between this and `submit`. */
  begin(): this {
    this.#length = headerLength;
    return this;
  }

  put(value: number): void {
    const at = this.#reserve(1);
    this.#numbers[at] = value;
  }

  putFour(first: number, second: number, third: number, fourth: number): void {
    const at = this.#reserve(4);
    const numbers = this.#numbers;
    numbers[at] = first;
    numbers[at + 1] = second;
    numbers[at + 2] = third;
    numbers[at + 3] = fourth;
  }

  /** Their count, and then each. */
  putAll(values: readonly number[]): void {
    const at = this.#reserve(1 + values.length);
    const numbers = this.#numbers;
    numbers[at] = values.length;
    for (let index = 0; index < values.length; index++) numbers[at + 1 + index] = values[index] as number;
  }

  /** The numbers since `begin`, until the next. */
  get written(): Float64Array {
    return this.#numbers.subarray(headerLength, this.#length);
  }

  /** Takes the first `count` of `handles`. */
  submit(handles: Handle[], count: number): void {
    this.#numbers[0] = this.#length - 1;
    this.#numbers[1] = count;
    // Spreading is slow, and most launches are short.
    if (count <= 4) addon.submit(handles[0], handles[1], handles[2], handles[3]);
    else if (count <= mostArguments) addon.submit(...handles.slice(0, count));
    else addon.submit(handles);
  }

  /** Returns where the next `count` numbers go. */
  #reserve(count: number): number {
    const start = this.#length;
    this.#length = start + count;
    if (this.#length > this.#numbers.length) this.#grow();
    return start;
  }

  #grow(): void {
    const larger = new Float64Array(2 * this.#length);
    larger.set(this.#numbers);
    addon.useNumbers(larger);
    this.#numbers = larger;
  }
}

export const submission = new Submission();
