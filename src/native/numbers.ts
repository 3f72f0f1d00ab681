import { addon, type Handle } from './binding.js';

/** A tensor, as native code sees it. The offset and strides count elements. */
export interface Operand {
  readonly handle: Handle;
  readonly dtypeCode: number;
  readonly offset: number;
}

/** Writes a call's numbers in the order that the addon reads them. Far cheaper than passing objects. */
export class NumberWriter {
  #next = 0;

  constructor(readonly numbers: Float64Array) {}

  restart(): this {
    this.#next = 0;
    return this;
  }

  put(value: number): this {
    this.numbers[this.#next++] = value;
    return this;
  }

  flag(value: boolean): this {
    return this.put(value ? 1 : 0);
  }

  all(values: readonly number[]): this {
    for (let index = 0; index < values.length; index++) this.put(values[index] as number);
    return this;
  }

  extents(sizes: readonly number[]): this {
    return this.put(sizes.length).all(sizes);
  }

  /** Writes an operand's numbers, and returns the argument that goes with them. */
  dense(operand: Operand | undefined): Handle | undefined {
    if (operand === undefined) return undefined;
    this.put(operand.dtypeCode).put(operand.offset);
    return operand.handle;
  }

  strided(operand: Operand, strides: readonly number[]): Handle {
    this.put(operand.dtypeCode).put(operand.offset).all(strides);
    return operand.handle;
  }
}

const shared = new NumberWriter(addon.numbers);

/** Nothing else may call the addon between this and the call that it is for. */
export function beginCall(): NumberWriter {
  return shared.restart();
}
