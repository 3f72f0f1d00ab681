// What a replay could not repeat is an error while recording, with the remedy.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectError, expectValues } from '../support/expect.ts';
import { SmallNet, stripes, trainingObjects, trainStep } from '../support/network.js';
import { CALLS, times, warmedUp } from './oracle.ts';

const boxes = () => hc.tensor([[0, 0, 1, 1]]);

test.each([
  ['item', (x) => x.sum().item(), /^item: .*cannot read a tensor.*read it after the call/],
  ['toArray', (x) => x.toArray(), /cannot read a tensor/],
  ['nms', (x) => hc.nms(boxes(), x.slice(0, 0, 1)), /^nms: .*size that depends on the data.*nmsPadded/],
  ['nonzero', (x) => x.gt(0).nonzero(), /^nonzero: .*size that depends on the data/],
  ['getScale', (x, { scaler }) => scaler.getScale(scaler.scale(x)), /cannot read a tensor/],
  ['a schedule', (_, { schedule }) => schedule.step(), /cannot step a schedule; step it between calls/],
  ['a plateau', (_, { plateau }) => plateau.step(1), /cannot step a schedule; step it between calls/],
  ['the rate', (_, { optimizer }) => Object.assign(optimizer, { lr: 1 }) && 0, /set it between calls/],
  ['a state', (_, { optimizer }) => optimizer.loadStateDict(optimizer.stateDict()), /load it between calls/],
  ['a graph', (_, { model }) => model.forward(stripes(2, 4).images), /awaits its backward; call backward\(\)/],
  ['an instance', (x) => Object.assign(new (class Boxes {})(), { x: x.neg() }), /Boxes.*return a plain object/],
  ['a promise', async (x) => x.neg(), /expected a synchronous function/],
  [
    "part of a scaler's step",
    (_, { model, optimizer, scaler }) => {
      scaler.scale(model.forward(stripes(2, 4).images).sum()).backward();
      scaler.step(optimizer);
    },
    /all inside it, or all outside/,
  ],
])('%s', (_, fn, message) => {
  const objects = trainingObjects();
  objects.schedule = new hc.optim.StepLR(objects.optimizer, 1);
  objects.plateau = new hc.optim.ReduceLROnPlateau(objects.optimizer);
  const step = hc.compile((x) => fn(x, objects));
  expectError(() => step(hc.ones([2])), 'ARGUMENT', message);
  expect(objects.optimizer.lr).toBe(0.05);
  expect(step.stats).toEqual({ recordings: 0, replays: 0 });
});

test('read() rejects or throws, as it cannot be replayed either', async () => {
  let reading: Promise<unknown> | undefined;
  const step = hc.compile((x) => {
    reading = (async () => x.read())();
  });
  step(hc.ones([2]));
  await expect(reading).rejects.toThrow(/cannot read a tensor/);
});

test("a backward into an argument's graph", () => {
  const step = hc.compile((x) => x.sum().backward());
  expectError(() => step(hc.ones([2], { requiresGrad: true }).mul(2)), 'ARGUMENT', 'graph of an argument');
});

test('a backward into a graph that was made outside', () => {
  const weight = hc.nn.parameter(hc.ones([2]));
  const outside = weight.mul(2);
  const step = hc.compile((x) => x.mul(outside).sum().backward(null, { retainGraph: true }));
  times(CALLS, () => step(hc.ones([2])));
  expectValues(weight.grad, [2 * CALLS, 2 * CALLS]);
});

test('bad arguments', () => {
  expectError(() => hc.compile(3), 'ARGUMENT', 'compile: expected the argument to be a function');
  const step = warmedUp((x) => x.neg(), hc.ones([2]));
  const freed = hc.ones([2]);
  freed.dispose();
  expectError(() => step(freed), 'DISPOSED', 'compile');
  expectError(
    () => step(Object.assign(new (class Batch {})(), { x: hc.ones([2]) })),
    'ARGUMENT',
    /Batch.*plain object/,
  );
});

describe('recordings that differ name the op', () => {
  test.each([
    ['a counter', (x, call) => x.mul(call), /mul was given 1, and then 2/],
    ['new values', (x, call) => x.add(hc.tensor([call, 0])), /tensor was given other values/],
    [
      'a shape',
      (x, call) =>
        hc
          .ones([call + 2])
          .sum()
          .add(x),
      /ones had shape \[3\], and then \[4\]/,
    ],
    ['a branch', (x, call) => (call % 2 ? x.exp() : x.relu()), /relu ran where exp did before/],
    ['a slice', (x, call) => x.slice(0, call % 2, (call % 2) + 1).neg(), /neg used another part of a tensor/],
    ['a tensor from a list', (x, call, list) => x.sub(list[call]), /sub used another tensor/],
    ['a result', (x, call) => [x.neg(), call], /returned something else/],
    ['a seed', (x, call) => hc.manualSeed(call) ?? x.add(hc.rand([2])), /manualSeed|seed/],
  ])('%s', (_, fn, message) => {
    const list = times(CALLS, () => hc.ones([2]));
    let call = 0;
    const step = hc.compile((x) => fn(x, call++, list));
    expectError(() => times(CALLS, () => step(hc.ones([2]))), 'ARGUMENT', 'two recordings', message, 'assign()');
    expect(step.stats.replays).toBe(0);
  });

  test('a variable that the function gives a new tensor', () => {
    let total = hc.zeros([2]);
    const step = hc.compile((x) => {
      total = total.add(x);
    });
    expectError(() => times(CALLS, () => step(hc.ones([2]))), 'ARGUMENT', 'two recordings');
  });

  test('a tensor that the function hands out through a variable', () => {
    const log = [];
    const step = hc.compile((x) => log.push(x.mul(2)) && x.neg());
    times(CALLS, (call) => step(hc.tensor([call])));
    expect(log.map((each) => each.item())).toEqual([0, 2]);
  });
});

test('a first call may fill a cache', () => {
  let anchors: hc.Tensor | undefined;
  const step = hc.compile((x) => {
    anchors ??= hc.keep(hc.arange(0, 2));
    return x.add(anchors);
  });
  for (const result of times(CALLS, () => step(hc.ones([2])))) expectValues(result, [1, 2]);
  expect(step.stats).toEqual({ recordings: 3, replays: 2 });
});

test('a replay refuses a tensor that has been freed', () => {
  const bias = hc.ones([2]);
  const step = warmedUp((x) => x.add(bias), hc.ones([2]));
  bias.dispose();
  expectError(() => step(hc.ones([2])), 'DISPOSED', /^add/);
});

test("a replay's writes are seen by a graph that saved the tensor", () => {
  const objects = trainingObjects(new SmallNet());
  const step = warmedUp((data) => trainStep(objects, data), stripes(4, 4));
  const loss = objects.model.forward(stripes(4, 4).images).sum();
  step(stripes(4, 4));
  expectError(() => loss.backward(), 'AUTOGRAD');
});

test('an index that is out of range in a replay is reported', () => {
  const table = hc.arange(0, 3);
  const indices = (index) => hc.tensor([index], { dtype: 'int32' });
  const step = warmedUp((chosen) => table.indexSelect(0, chosen), indices(1));
  expectError(() => step(indices(7)).item(), 'ARGUMENT', /7/);
  expectValues(step(indices(2)), [2]);
});
