import { checkArray, checkNumber } from '../core/checks.js';
import { fail } from '../core/errors.js';
import { at } from '../core/layout.js';

/** An optimizer's `lr`, and each group's rate at that `lr`. */
export interface Rates {
  readonly lr: number;
  readonly groups: readonly number[];
}

export function mapRates({ lr, groups }: Rates, change: (rate: number, group: number) => number): Rates {
  return { lr: change(lr, 0), groups: groups.map((rate, group) => change(rate, group)) };
}

export function lowestRates(a: Rates, b: Rates): Rates {
  return { lr: Math.min(a.lr, b.lr), groups: a.groups.map((rate, index) => Math.min(rate, at(b.groups, index))) };
}

/** Every group keeps its ratio to `lr`. There is no ratio to 0, so then a group with a rate of its own keeps that. */
export function ratesAt(reference: Rates, lr: number): Rates {
  return { lr, groups: reference.groups.map((rate) => (reference.lr === 0 ? rate || lr : lr * (rate / reference.lr))) };
}

export function checkGroupRates(rates: unknown, what: string, groupCount: number): number[] {
  checkArray(rates, what);
  if (rates.length !== groupCount) {
    fail('ARGUMENT', `expected ${what} to have a rate for each of ${groupCount} groups, got ${rates.length}`);
  }
  return Array.from(rates, (rate) => checkNumber(rate, `each of ${what}`, 0));
}

/** A few roundings of a double. */
const roundingError = 2 ** -48;

/** An optimizer's rates. Each change makes a new one, so identity tells whether anything has set them since. */
export class RateSetting {
  constructor(
    readonly lr: number,
    /** The rates in the optimizer's options. */
    readonly configured: Rates,
    /** The rates that a schedule last set, if a floor has taken them out of the configured ratios. */
    readonly scheduled?: Rates,
    /** Whether these are the constructor's, which say nothing of how far a run has come. */
    readonly isInitial = false,
  ) {}

  get current(): Rates {
    return ratesAt(this.scheduled ?? this.configured, this.lr);
  }

  withLr(lr: number): RateSetting {
    return new RateSetting(checkNumber(lr, 'lr', 0), this.configured, this.scheduled);
  }

  withRates(rates: Rates): RateSetting {
    checkNumber(rates.lr, 'lr', 0);
    for (const rate of rates.groups) checkNumber(rate, "each group's lr", 0);
    const keepsRatios = ratesAt(this.configured, rates.lr).groups.every(
      (rate, index) => Math.abs(rate - at(rates.groups, index)) <= rate * roundingError,
    );
    return new RateSetting(rates.lr, this.configured, keepsRatios ? undefined : rates);
  }
}
