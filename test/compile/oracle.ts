// Eager mode says what a compiled function must do.
import * as hc from 'halfcore';
import { expect } from 'vitest';

function mapStructure(value, change) {
  if (value instanceof hc.Tensor) return change(value);
  if (Array.isArray(value)) return value.map((entry) => mapStructure(entry, change));
  if (value instanceof Map) return new Map(mapStructure([...value], change));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(mapStructure(Object.entries(value), change));
}

/** Zeros keep their sign. A NaN's payload is no part of the promise. */
export const snapshot = (structure) =>
  mapStructure(structure, (tensor) => ({
    dtype: tensor.dtype,
    shape: tensor.shape,
    values: Array.from(tensor.data()),
  }));

/** Stands in for `compile`. Its results are copies, which later writes do not reach. */
export function eagerly(fn) {
  const call = (...inputs) => mapStructure(fn(...inputs), (result) => result.detach().clone());
  return Object.assign(call, { async: async (...inputs) => call(...inputs), dispose() {} });
}

/**
 * Runs `scenario(compile)` eagerly and compiled, and checks that what it returns and the random stream have the same bits,
 * and that the last call of each compiled function was a replay. Returns the functions' stats.
 */
export async function expectEagerBits(scenario) {
  const outcomeWith = async (compile) => {
    hc.manualSeed(5);
    return snapshot([await scenario(compile), hc.rand([2])]);
  };
  const steps = [];
  const expected = await outcomeWith(eagerly);
  const found = await outcomeWith((fn) => {
    const entry = { replaysAtLastRun: 0 };
    entry.step = hc.compile((...inputs) => {
      entry.replaysAtLastRun = entry.step.stats.replays;
      return fn(...inputs);
    });
    steps.push(entry);
    return entry.step;
  });
  expect(found).toEqual(expected);
  return steps.map(({ step, replaysAtLastRun }) => {
    expect(step.stats.replays, 'the replays, which should go on after the last run').toBeGreaterThan(replaysAtLastRun);
    step.dispose();
    return step.stats;
  });
}

export const times = (count: number, work) => Array.from({ length: count }, (_, index) => work(index));

/** Enough calls for the last to be a replay. */
export const CALLS = 5;

export function warmedUp(fn, ...inputs) {
  const step = hc.compile(fn);
  while (step.stats.replays === 0) hc.scope(() => void step(...inputs));
  return step;
}
