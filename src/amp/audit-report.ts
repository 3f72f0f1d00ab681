import { inspect } from 'node:util';
import { rowMajor } from '../core/layout.js';
import { reduce } from '../core/lines.js';
import { map } from '../core/map.js';
import { item } from '../core/reading.js';
import type { AnyTensor } from '../core/tensor.js';

/** How one module's outputs fared, over all its calls. */
export interface LayerAudit {
  name: string;
  /** The greatest magnitude in float32. */
  maxAbs: number;
  /** The L2 norm of the difference over that of the float32 values, where both are finite. */
  relativeError: number;
  /** The share of the values that are finite only in float32. */
  overflowed: number;
  /** The share of float32's non-zero values that became zero. */
  flushed: number;
}

/** What `audit` found. It prints as a table. */
export class AuditReport {
  /** The name of the first module to finish with an overflow, over half its values flushed, or an error above 0.1. */
  readonly firstFault: string | null;

  /** The layers are in the order in which they first finished. */
  constructor(
    readonly layers: readonly LayerAudit[],
    firstFault: string | null,
  ) {
    this.firstFault = firstFault;
  }

  toString(): string {
    const percent = (share: number): string => (share > 0 && share < 1e-4 ? '<0.01%' : `${(100 * share).toFixed(2)}%`);
    const rows = [
      ['layer', 'max |x|', 'error', 'overflowed', 'flushed', ''],
      ...this.layers.map(({ name, maxAbs, relativeError, overflowed, flushed }) => [
        name || '(model)',
        maxAbs.toPrecision(3),
        relativeError.toExponential(1),
        percent(overflowed),
        percent(flushed),
        name === this.firstFault ? '<- first fault' : '',
      ]),
    ];
    const width = Math.max(...rows.map(([name = '']) => name.length));
    return rows
      .map(([name = '', ...cells]) =>
        [name.padEnd(width), ...cells.map((cell) => cell.padStart(10))].join('  ').trimEnd(),
      )
      .join('\n');
  }

  /** @internal */
  [inspect.custom](): string {
    return this.toString();
  }
}

export const isFault = ({ overflowed, flushed, relativeError }: LayerAudit): boolean =>
  overflowed > 0 || flushed > 0.5 || relativeError > 0.1;

/** Compares half outputs with their float32 twins. */
export class Tally {
  #values = 0;
  #nonZero = 0;
  #overflowed = 0;
  #flushed = 0;
  #maxAbs = 0;
  #norm = 0;
  #errorNorm = 0;

  add(exact: AnyTensor, half: AnyTensor): void {
    const dims = rowMajor(exact.ndim);
    const total = (x: AnyTensor): number => item(reduce('sum', x, dims, 'float32'));
    const largest = (x: AnyTensor): number => item(reduce('max', map('abs', 'float32', [x]), dims, 'float32'));
    // Scaled first, as the squares of the very values at fault may leave float32's range.
    const norm = (x: AnyTensor, scale = largest(x)): number =>
      scale && scale * Math.sqrt(total(map('square', 'float32', [map('div', 'float32', [x, scale])])));
    const isExactFinite = map('isFinite', 'bool', [exact]);
    const areFinite = map('logicalAnd', 'bool', [isExactFinite, map('isFinite', 'bool', [half])]);
    const masked = (x: AnyTensor, mask = areFinite): AnyTensor => map('where', 'float32', [mask, x, 0]);
    this.#values += exact.numel;
    this.#nonZero += total(map('ne', 'bool', [exact, 0]));
    this.#overflowed += total(map('ne', 'bool', [isExactFinite, areFinite]));
    this.#flushed += total(map('logicalAnd', 'bool', [exact, map('eq', 'bool', [half, 0])]));
    this.#maxAbs = Math.max(this.#maxAbs, largest(masked(exact, isExactFinite)));
    this.#norm = Math.hypot(this.#norm, norm(masked(exact)));
    this.#errorNorm = Math.hypot(this.#errorNorm, norm(masked(map('sub', 'float32', [half, exact]))));
  }

  merge(other: Tally): void {
    this.#values += other.#values;
    this.#nonZero += other.#nonZero;
    this.#overflowed += other.#overflowed;
    this.#flushed += other.#flushed;
    this.#maxAbs = Math.max(this.#maxAbs, other.#maxAbs);
    this.#norm = Math.hypot(this.#norm, other.#norm);
    this.#errorNorm = Math.hypot(this.#errorNorm, other.#errorNorm);
  }

  summary(name: string): LayerAudit {
    return {
      name,
      maxAbs: this.#maxAbs,
      relativeError: this.#errorNorm && this.#errorNorm / this.#norm,
      overflowed: this.#overflowed && this.#overflowed / this.#values,
      flushed: this.#flushed && this.#flushed / this.#nonZero,
    };
  }
}
