import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectError } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { parameter } from '../support/tensors.ts';

const { CosineAnnealingLR, LinearLR, ReduceLROnPlateau, SGD, StepLR } = hc.optim;
const folder = useFolder();
const sgd = (lr = 8) => new SGD([parameter([0])], { lr });
const near = (rates: number[]) => rates.map((rate) => expect.closeTo(rate, 12));

/** The rate in force at each step. `step` is called after each. */
function rates(optimizer, count: number, step: (n: number) => void): number[] {
  return Array.from({ length: count }, (_, n) => {
    const { lr } = optimizer;
    step(n);
    return lr;
  });
}

const CURVES = [
  ['a linear warm-up', (o) => new LinearLR(o, { startFactor: 0.25, totalIters: 3 }), [2, 4, 6, 8, 8]],
  ['a cosine', (o) => new CosineAnnealingLR(o, 3, { etaMin: 4 }), [8, 7, 5, 4, 4]],
  ['a cosine after a warm-up', (o) => new CosineAnnealingLR(o, 5, { warmupSteps: 2 }), [4, 8, 8, 6, 2, 0]],
  ['steps', (o) => new StepLR(o, 2, { gamma: 0.5 }), [8, 8, 4, 4, 2]],
  ['steps after a warm-up', (o) => new StepLR(o, 3, { gamma: 0.5, warmupSteps: 2 }), [4, 8, 8, 4]],
] as const;

test.each(CURVES)('%s, also across a saved state', (_, make, expected) => {
  const [first, second] = [sgd(), sgd(1)];
  const [early, late] = [make(first), make(second)];
  const seen = rates(first, 2, () => early.step());
  second.loadStateDict(first.stateDict());
  late.loadStateDict(early.stateDict());
  expect([...seen, ...rates(second, expected.length - 2, () => late.step())]).toEqual(near([...expected]));
});

test('a schedule made beside a warm-up takes over at the full rate', () => {
  const optimizer = sgd();
  const schedules = [new LinearLR(optimizer, { startFactor: 0.5, totalIters: 2 }), new CosineAnnealingLR(optimizer, 3)];
  expect(rates(optimizer, 6, (n) => schedules[n < 2 ? 0 : 1].step())).toEqual(near([4, 6, 8, 6, 2, 0]));
});

test('a schedule made later starts from the rate of that time', () => {
  const optimizer = sgd();
  new StepLR(optimizer, 1, { gamma: 0.5 }).step();
  const later = new StepLR(optimizer, 1, { gamma: 0.5 });
  expect(rates(optimizer, 2, () => later.step())).toEqual([4, 2]);
});

test.each([
  [{ patience: 1 }, [5, 4, 4, NaN, 4, 4, 3], [8, 8, 8, 8, 4, 4, 2]],
  [{ patience: 0, mode: 'max', threshold: 0.5 }, [2, 4, 5, 7], [8, 8, 8, 4]],
  [{ patience: 0, cooldown: 1, minLr: 3 }, [1, 1, 1, 1, 1, 1], [8, 8, 4, 4, 3, 3]],
])('a plateau with %j', (options, metrics, expected) => {
  const optimizer = sgd();
  const plateau = new ReduceLROnPlateau(optimizer, { factor: 0.5, ...options });
  expect(rates(optimizer, metrics.length, (n) => plateau.step(metrics[n]))).toEqual(expected);
});

test("loading a finished warm-up does not undo a plateau's cut", async () => {
  const [saved, resumed] = [sgd(), sgd()].map((optimizer) => ({
    optimizer,
    warmup: new LinearLR(optimizer, { totalIters: 1 }),
    plateau: new ReduceLROnPlateau(optimizer, { patience: 1, factor: 0.5 }),
  }));
  saved.warmup.step();
  for (const metric of [1, 1, 1, 1]) saved.plateau.step(metric);
  await hc.io.saveCheckpoint(folder.path('run'), saved);
  await hc.io.loadCheckpoint(folder.path('run'), resumed);
  expect(rates(resumed.optimizer, 2, () => resumed.plateau.step(1))).toEqual([4, 2]);
});

test.each([
  [() => new StepLR({}, 1), 'StepLR', 'optimizer'],
  [() => new StepLR(sgd(), 0), 'StepLR', 'stepSize'],
  [() => new CosineAnnealingLR(sgd(), 3, { warmupSteps: 3 }), 'CosineAnnealingLR', 'tMax'],
  [() => new LinearLR(sgd(), { steps: 3 }), 'LinearLR', 'totalIters'],
  [() => new ReduceLROnPlateau(sgd()).step(hc.tensor(1)), 'ReduceLROnPlateau', 'number'],
])('%s is refused', (misuse, ...mentions) => expectError(misuse, 'ARGUMENT', ...mentions));
