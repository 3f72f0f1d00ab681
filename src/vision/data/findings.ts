import { InputError } from '../errors.js';
import { Progress } from '../progress.js';

const FILES_AT_ONCE = 8;
const SHOWN = 10;
/** Fewer files are checked too quickly for a progress bar to help. */
const FEWEST_FOR_PROGRESS = 2000;

function listed(heading: string, items: readonly string[]): string {
  const more = items.length > SHOWN ? [`and ${items.length - SHOWN} more`] : [];
  return [`${heading}:`, ...items.slice(0, SHOWN), ...more].join('\n  ');
}

/** Collects what is wrong or doubtful in a data set, so that one run names it all. */
export class Findings {
  readonly #faults: string[] = [];
  readonly #doubts = new Map<string, string[]>();

  constructor(readonly source: string) {}

  fault(fault: string): void {
    this.#faults.push(fault);
  }

  /** `kind` follows the data set's name, as in 'has boxes that are left out'. */
  warn(kind: string, example: string): void {
    const examples = this.#doubts.get(kind) ?? [];
    examples.push(example);
    this.#doubts.set(kind, examples);
  }

  /** Visits a few items at a time, and gives the results, in order, of those that had no fault. */
  async survey<Item, Result>(items: readonly Item[], visit: (item: Item) => Promise<Result>): Promise<Result[]> {
    const progress = items.length >= FEWEST_FOR_PROGRESS ? new Progress('Checking files', items.length) : undefined;
    const results: Result[] = [];
    for (let start = 0; start < items.length; start += FILES_AT_ONCE) {
      for (const outcome of await Promise.allSettled(items.slice(start, start + FILES_AT_ONCE).map(visit))) {
        if (outcome.status === 'fulfilled') results.push(outcome.value);
        else if (outcome.reason instanceof InputError) this.fault(outcome.reason.message);
        else throw outcome.reason;
      }
      progress?.update(Math.min(items.length, start + FILES_AT_ONCE));
    }
    return results;
  }

  get warnings(): string[] {
    return Array.from(this.#doubts, ([kind, examples]) => listed(`${this.source} ${kind}`, examples.toSorted()));
  }

  throwIfFaulty(): void {
    if (this.#faults.length > 0) throw new InputError(listed(`${this.source} cannot be used`, this.#faults));
  }
}
