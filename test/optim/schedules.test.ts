import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectEagerBits, times } from '../compile/oracle.ts';
import { expectError } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { appliedRates, nearRates, optimizerWithGroups } from '../support/rates.ts';
import { parameter } from '../support/tensors.ts';

const { CosineAnnealingLR, LambdaLR, LinearLR, MultiStepLR, OneCycleLR, ReduceLROnPlateau, SGD, StepLR } = hc.optim;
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
  ['milestones', (o) => new MultiStepLR(o, [3, 1, 3], { gamma: 0.5 }), [8, 4, 4, 1, 1]],
  ['a function', (o) => new LambdaLR(o, (step) => 2 / (1 + step)), [16, 8, 16 / 3, 4]],
  [
    'one cycle',
    (o) => new OneCycleLR(o, 40, 6, { pctStart: 0.5, divFactor: 4, finalDivFactor: 10, annealStrategy: 'linear' }),
    [10, 25, 40, 27, 14, 1, 1],
  ],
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

describe.each([undefined, 0.1, 0])('groups at 0.1 and 0.01, with a shared lr of %s,', (lr) => {
  const make = () => optimizerWithGroups([0.1, 0.01], lr);
  const cosine = (optimizer) => new CosineAnnealingLR(optimizer, 2, { etaMin: 1e-3 });

  test.each([
    [
      'a cosine',
      cosine,
      [
        [0.1, 0.01],
        [0.0505, 0.0055],
        [1e-3, 1e-3],
        [1e-3, 1e-3],
      ],
    ],
    [
      'a cosine after a warm-up',
      (o) => new CosineAnnealingLR(o, 3, { etaMin: 1e-3, warmupSteps: 2 }),
      [
        [0.05, 0.005],
        [0.1, 0.01],
        [0.1, 0.01],
        [1e-3, 1e-3],
      ],
    ],
    [
      'a plateau',
      (o) => new ReduceLROnPlateau(o, { patience: 0, minLr: 4e-3 }),
      [
        [0.1, 0.01],
        [0.1, 0.01],
        [0.01, 4e-3],
        [4e-3, 4e-3],
      ],
    ],
    [
      'steps',
      (o) => new StepLR(o, 1),
      [
        [0.1, 0.01],
        [0.01, 1e-3],
        [1e-3, 1e-4],
      ],
    ],
    [
      'a warm-up from 0',
      (o) => new LinearLR(o, { startFactor: 0, totalIters: 2 }),
      [
        [0, 0],
        [0.05, 0.005],
        [0.1, 0.01],
      ],
    ],
  ])('each follow %s, with a save and a load at every step', (_, makeSchedule, expected) => {
    let optimizer = make();
    let schedule = makeSchedule(optimizer);
    for (const groups of expected) {
      const saved = [optimizer.stateDict(), schedule.stateDict()];
      optimizer = make();
      optimizer.loadStateDict(saved[0]);
      schedule = makeSchedule(optimizer);
      schedule.loadStateDict(saved[1]);
      expect(appliedRates(optimizer)).toEqual(nearRates(groups));
      schedule.step(1);
    }
  });

  test('start a later schedule from where a floor left them, also once it is loaded', () => {
    const [optimizer, resumed] = [make(), make()];
    cosine(optimizer).step();
    const [later, loaded] = [new StepLR(optimizer, 1), new StepLR(resumed, 1)];
    loaded.loadStateDict(later.stateDict());
    for (const schedule of [later, loaded]) schedule.step();
    expect([optimizer, resumed].map(appliedRates)).toEqual(Array(2).fill(nearRates([0.00505, 0.00055])));
  });
});

test('setting lr keeps the ratios that a floor left, even through 0', () => {
  const optimizer = optimizerWithGroups([8, 4], 8);
  new CosineAnnealingLR(optimizer, 1, { etaMin: 2 }).step();
  optimizer.lr = 0;
  optimizer.lr = 1;
  expect(appliedRates(optimizer)).toEqual([1, 1]);
});

describe.each([
  ['optimizer', 'make', 'schedules'],
  ['make', 'optimizer', 'schedules'],
  ['make', 'schedules', 'optimizer'],
  ['make', 'schedules'],
])('resuming in the order %s, %s, %s', (...order) => {
  function resume(saved, make, lr: number) {
    const optimizer = sgd(lr);
    const schedules = [];
    const actions = {
      optimizer: () => optimizer.loadStateDict(saved.optimizer.stateDict()),
      make: () => schedules.push(...make(optimizer)),
      schedules: () => schedules.map((schedule, n) => schedule.loadStateDict(saved.schedules[n].stateDict())),
    };
    for (const action of order) actions[action]();
    return { optimizer, schedules };
  }

  test('gives 0.09698 at step 20 of a cosine of 100 with 10 warm-up steps', () => {
    const make = (optimizer) => [new CosineAnnealingLR(optimizer, 100, { warmupSteps: 10 })];
    const optimizer = sgd(0.1);
    const schedules = make(optimizer);
    rates(optimizer, 20, () => schedules[0].step());
    expect(resume({ optimizer, schedules }, make, 0.1).optimizer.lr).toBeCloseTo(0.09698, 5);
  });

  test.each([0, 1, 2, 4])('continues a warm-up and its successor from step %d', (stop) => {
    const make = (o) => [new LinearLR(o, { startFactor: 0.5, totalIters: 2 }), new CosineAnnealingLR(o, 3)];
    const advance = ({ optimizer, schedules }, from: number, to: number) =>
      rates(optimizer, to - from, (n) => schedules[from + n < 2 ? 0 : 1].step());
    const optimizer = sgd();
    const saved = { optimizer, schedules: make(optimizer) };
    expect([...advance(saved, 0, stop), ...advance(resume(saved, make, 1), stop, 6)]).toEqual(near([4, 6, 8, 6, 2, 0]));
  });
});

test.each([2, 16])('a finished warm-up that is made after the optimizer is loaded keeps a later rate of %d', (lr) => {
  const [saved, resumed] = [sgd(), sgd()];
  const warmup = new LinearLR(saved, { totalIters: 1 });
  warmup.step();
  saved.lr = lr;
  resumed.loadStateDict(saved.stateDict());
  new LinearLR(resumed, { totalIters: 1 }).loadStateDict(warmup.stateDict());
  expect(resumed.lr).toBe(lr);
});

test('a schedule whose rate overflows stays where it was', () => {
  const optimizer = sgd();
  const schedule = new StepLR(optimizer, 1, { gamma: 1e308 });
  expectError(() => schedule.step(), 'ARGUMENT', 'StepLR.step', 'Infinity');
  expect([optimizer.lr, schedule.stateDict().steps]).toEqual([8, 0]);
});

test.each([
  [() => new StepLR(sgd(), 1).loadStateDict({ steps: 1, baseLr: 1, groupLrs: [1, 2] }), 'groupLrs', '1 groups'],
  [() => new StepLR({}, 1), 'StepLR', 'optimizer'],
  [() => new StepLR(sgd(), 0), 'StepLR', 'stepSize'],
  [() => new CosineAnnealingLR(sgd(), 3, { warmupSteps: 3 }), 'CosineAnnealingLR', 'tMax'],
  [() => new LinearLR(sgd(), { steps: 3 }), 'LinearLR', 'totalIters'],
  [() => new ReduceLROnPlateau(sgd()).step(hc.tensor(1)), 'ReduceLROnPlateau', 'number'],
])('%s is refused', (misuse, ...mentions) => expectError(misuse, 'ARGUMENT', ...mentions));

test('a function, or a peak, may be given for each group', () => {
  const optimizer = optimizerWithGroups([1, 2]);
  new LambdaLR(optimizer, [() => 0.5, () => 3]);
  expect(appliedRates(optimizer)).toEqual(nearRates([0.5, 6]));
  const cycled = optimizerWithGroups([1, 2]);
  new OneCycleLR(cycled, [50, 5], { totalSteps: 10, cycleMomentum: false });
  expect(appliedRates(cycled)).toEqual(nearRates([2, 0.2]));
  expectError(() => new OneCycleLR(sgd(), [1, 2], 10), 'ARGUMENT', 'each of 1 groups');
  expectError(() => new OneCycleLR(sgd(), 1, {}), 'ARGUMENT', 'totalSteps');
  expectError(() => new LambdaLR(sgd(), () => Number.NaN), 'ARGUMENT', 'lrLambda(0)');
});

test.each([SGD, hc.optim.AdamW])("one cycle moves %o's momentum, in replays and after resuming too", (Kind) =>
  expectEagerBits((compile) => {
    const train = (cycleMomentum: boolean, resumesAt = -1) => {
      const weight = parameter([1, -2]);
      const optimizer = new Kind([weight]);
      let schedule = new OneCycleLR(optimizer, 0.1, 14, { cycleMomentum });
      const step = compile(() => {
        optimizer.zeroGrad();
        weight.square().sum().backward();
        optimizer.step();
      });
      times(14, (call) => {
        if (call === resumesAt) {
          const states = [optimizer.stateDict(), schedule.stateDict()];
          optimizer.loadStateDict(states[0]);
          schedule = new OneCycleLR(optimizer, 0.1, 14);
          schedule.loadStateDict(states[1]);
        }
        step();
        schedule.step();
      });
      return weight.toArray();
    };
    const cycled = train(true);
    expect(train(true, 6)).toEqual(cycled);
    expect(train(false)).not.toEqual(cycled);
    return cycled;
  }),
);
