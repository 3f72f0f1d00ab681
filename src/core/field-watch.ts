import { types } from 'node:util';
import type { StateWatch, Verdict } from './host-state.js';
import { entriesOf, isCollection, walk } from './tree.js';

/** A collection with more entries is data, such as annotations, and would cost more to check than a replay saves. */
const mostEntries = 256;
/** In place of a value that the recorded call itself changes, such as a count of calls. */
const anyValue = Symbol('any value');

type Fields = Record<string, unknown>;

function valuesOf(holder: object): unknown[] {
  if (Array.isArray(holder)) return [...holder];
  if (types.isMap(holder) || types.isSet(holder)) return [...holder.values()];
  const values: unknown[] = [];
  for (const key in holder) values.push((holder as Fields)[key]);
  return values;
}

function isSmall(collection: object): boolean {
  const size = Array.isArray(collection) ? collection.length : (collection as Partial<Set<unknown>>).size;
  return (size ?? Object.keys(collection).length) <= mostEntries;
}

/** An object that was replaced, such as a layer or a weight, is not expected back. */
function verdictOn(expected: unknown, found: unknown): Verdict {
  if (expected === anyValue || Object.is(expected, found)) return 'holds';
  return typeof expected === 'object' && expected !== null ? 'expired' : 'differs';
}

/** This runs for each layer before each replay. `for...in` reads an object's fields without lookups. */
function compare(holder: object, expected: readonly unknown[], isRecord: boolean): Verdict {
  let index = 0;
  let verdict: Verdict = 'holds';
  if (isRecord) {
    for (const key in holder) {
      const found = (holder as Fields)[key];
      const wanted = expected[index++];
      if (found !== wanted && verdict === 'holds') verdict = verdictOn(wanted, found);
    }
  } else {
    for (const found of (holder as unknown[]).values()) {
      const wanted = expected[index++];
      if (found !== wanted && verdict === 'holds') verdict = verdictOn(wanted, found);
    }
  }
  return verdict === 'holds' && index !== expected.length ? 'differs' : verdict;
}

/** Ties a recording to an object's public fields, and to the small collections in them. */
export class FieldWatch implements StateWatch {
  #holders: { holder: object; values: unknown[]; isRecord: boolean }[] = [];

  constructor(owner: object) {
    const seen = new Set<object>();
    walk(owner, ({ value }) => {
      if (seen.has(value) || (value !== owner && !(isCollection(value) && isSmall(value)))) return undefined;
      seen.add(value);
      const isRecord = !Array.isArray(value) && !types.isMap(value) && !types.isSet(value);
      if (!isRecord || !Object.isFrozen(value))
        this.#holders.push({ holder: value, values: valuesOf(value), isRecord });
      return entriesOf(value);
    });
  }

  close(): undefined {
    this.#holders = this.#holders.flatMap(({ holder, values, isRecord }) => {
      const final = valuesOf(holder);
      // A list that the call adds to is a log.
      if (!isRecord && final.length !== values.length) return [];
      const expected = final.map((value, index) => (Object.is(value, values[index]) ? value : anyValue));
      return [{ holder, values: expected, isRecord }];
    });
    return undefined;
  }

  check(): Verdict {
    for (const { holder, values, isRecord } of this.#holders) {
      const verdict = compare(holder, values, isRecord);
      if (verdict !== 'holds') return verdict;
    }
    return 'holds';
  }
}
