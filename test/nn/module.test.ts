import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { device } from '../support/device.ts';
import { expectError, expectValues } from '../support/expect.ts';
import { SmallNet } from '../support/network.js';
import { float16, int32, parameter, values } from '../support/tensors.ts';

const { nn } = hc;
const namesOf = (named) => (Symbol.iterator in named ? [...named].map(([name]) => name) : Object.keys(named));
const snapshot = (model) => Object.values(model.stateDict()).map(values);

class Nested extends nn.Module {
  gain = parameter([2]);
  list = [new nn.Linear(1, 1, { bias: false }), [parameter([3])]];
  byName = { left: parameter([4]) };
  lookup = new Map([['right', parameter([5])]]);
  steps = nn.buffer(int32([0]));
  table = nn.buffer(hc.ones([1]), { persistent: false });
  unmarked = hc.ones([1]);
  #hidden = parameter([6]);

  forward(x) {
    return this.list[0].forward(x).mul(this.gain).mul(this.#hidden);
  }
}

describe('a module', () => {
  const names = ['gain', 'list.0.weight', 'list.1.0', 'byName.left', 'lookup.right'];

  test('finds what its fields hold, through arrays, objects and Maps', () => {
    const model = new Nested();
    expect(namesOf(model.namedParameters()).sort()).toEqual(names.toSorted());
    expect(model.parameters()).toHaveLength(5);
    expect(namesOf(model.namedModules())).toEqual(['', 'list.0']);
    expect(Object.keys(model.stateDict()).sort()).toEqual([...names, 'steps'].sort());
  });

  test('lists a shared parameter once, and survives cycles', () => {
    const model = new SmallNet();
    Object.assign(model, { again: model.head, itself: model });
    Object.assign(model.conv, { parent: { model } });
    expect(model.parameters()).toHaveLength(5);
  });

  test('sees fields that change later', () => {
    const model = new SmallNet();
    const before = model.parameters();
    model.head = new nn.Linear(8, 3, { bias: false });
    expect(model.parameters()).toHaveLength(before.length - 1);
    expect(model.parameters()).toContain(model.head.weight);
  });

  test('train and eval reach every child', () => {
    const model = new nn.Sequential(new nn.Sequential(new nn.Dropout({ p: 1 })));
    const outputs = [() => {}, () => model.eval(), () => model.train()].map((switchMode) => {
      switchMode();
      return model.forward(hc.ones([1])).item();
    });
    expect(outputs).toEqual([0, 1, 0]);
  });

  test('freeze and unfreeze', () => {
    const model = new SmallNet();
    model.conv.freeze();
    model
      .forward(hc.randn([2, 1, 4, 4]))
      .sum()
      .backward();
    expect(model.parameters().filter((p) => p.grad === null)).toEqual([model.conv.weight]);
    model.unfreeze();
    expect(model.conv.weight.requiresGrad).toBe(true);
  });

  test('to converts in place, so that an optimizer made earlier still works', () => {
    const model = new Nested();
    const { gain } = model;
    const optimizer = new hc.optim.SGD([gain], { lr: 0.5, momentum: 0.5 });
    const step = () => {
      optimizer.zeroGrad();
      gain.sum().backward();
      optimizer.step();
    };
    step();
    expect(model.to('float16')).toBe(model);
    expect([gain.dtype, model.table.dtype, model.steps.dtype]).toEqual(['float16', 'float16', 'int32']);
    step();
    model.to('cpu');
    expect([gain.device, model.steps.device, gain.grad.device]).toEqual(['cpu', 'cpu', 'cpu']);
    step();
    model.to(device).to('float32');
    step();
    expect(model.gain).toBe(gain);
    expectValues(gain, 2 - 0.5 * (1 + 1.5 + 1.75 + 1.875));
  });

  test('onForward fires on plain forward calls until it is removed', () => {
    const model = new Nested();
    const calls = [];
    const removers = [model, model.list[0]].map((module) => module.onForward((...args) => calls.push(args)));
    const x = hc.ones([1, 1]);
    const y = model.forward(x);
    for (const remove of removers) remove();
    model.forward(x);
    expect(calls.map(([module]) => module === model)).toEqual([false, true]);
    expect([calls[1][1].length, calls[1][1][0] === x, calls[1][2] === y]).toEqual([1, true, true]);
  });
});

describe('state', () => {
  const renamed = (state, prefix) => Object.fromEntries(Object.entries(state).map(([key, t]) => [prefix + key, t]));

  test("has PyTorch's keys and dtypes", () => {
    const model = new nn.Sequential(new nn.Conv2d(1, 2, 1), new nn.ReLU(), new nn.BatchNorm2d(2));
    model.forward(hc.randn([2, 1, 2, 2]));
    const state = model.stateDict();
    const ofNorm = ['weight', 'bias', 'running_mean', 'running_var', 'num_batches_tracked'];
    expect(Object.keys(state)).toEqual(['0.weight', '0.bias', ...ofNorm.map((key) => `2.${key}`)]);
    const count = state['2.num_batches_tracked'];
    expect([count.shape, count.data()]).toEqual([[], BigInt64Array.of(1n)]);
  });

  test("shares the module's storage, while loading copies and converts", () => {
    const model = new Nested();
    model.stateDict().gain.assign(hc.tensor([7]));
    expectValues(model.gain, 7);
    const source = float16([9], { device: 'cpu' });
    model.loadStateDict({ ...model.stateDict(), gain: source });
    source.assign(hc.zerosLike(source));
    expect([model.gain.item(), model.gain.dtype, model.gain.device]).toEqual([9, 'float32', device]);
  });

  test.each(['module.', '_orig_mod.'])('loads with the prefix %s and without num_batches_tracked', (prefix) => {
    const [source, model] = [new SmallNet(), new SmallNet()];
    const { 'norm.num_batches_tracked': _, ...state } = source.stateDict();
    expect(model.loadStateDict(renamed(state, prefix))).toEqual({ missing: [], unexpected: [] });
    expect(snapshot(model)).toEqual(snapshot(source));
  });

  test('loads into a model whose own field is named module', () => {
    const wrap = () => Object.assign(new nn.Identity(), { module: new nn.Linear(2, 2) });
    const [source, model] = [wrap(), wrap()];
    model.loadStateDict(source.stateDict());
    expect(snapshot(model)).toEqual(snapshot(source));
  });

  test('reports what is missing and unexpected when it is not strict', () => {
    const { 'head.bias': extra, ...state } = new SmallNet().stateDict();
    const report = new SmallNet().loadStateDict({ ...state, extra }, { strict: false });
    expect(report).toEqual({ missing: ['head.bias'], unexpected: ['extra'] });
  });

  test.each([
    ['a missing key', 'ARGUMENT', 'head.bias', ({ 'head.bias': _, ...state }) => state],
    ['an unexpected key', 'ARGUMENT', 'extra', (state) => ({ ...state, extra: hc.ones([1]) })],
    ['a wrong shape', 'SHAPE', 'head.bias', (state) => ({ ...state, 'head.bias': hc.ones([1]) })],
    ['a value that is no tensor', 'ARGUMENT', 'head.bias', (state) => ({ ...state, 'head.bias': [1, 2] })],
    ['a disposed tensor', 'DISPOSED', '', (state) => state['head.bias'].dispose() ?? state],
  ])('changes nothing when it refuses %s', (_, code, key, spoil) => {
    const model = new SmallNet();
    const before = snapshot(model);
    const spoilt = spoil(new SmallNet().stateDict());
    expectError(() => model.loadStateDict(spoilt), code, key);
    expect(snapshot(model)).toEqual(before);
  });
});

test('two tensors under one state key are an error, as a saved state would lose one', () => {
  const heads = new Map(
    [
      [8, 8],
      [4, 4],
    ].map((size) => [{ size }, new hc.nn.Linear(1, 1)]),
  );
  const model = Object.assign(new hc.nn.Module(), { heads });
  expectError(() => model.stateDict(), 'ARGUMENT', 'stateDict', 'heads.[object Object].weight');
});
