import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectError, expectValues } from '../support/expect.ts';
import { int32, parameter, variable } from '../support/tensors.ts';

describe('backward', () => {
  test('sums over every path, and accumulates over calls', () => {
    const x = variable([2, 3]);
    for (const expected of [
      [14, 29],
      [28, 58],
    ]) {
      const square = x.mul(x);
      square.mul(x).add(x).add(x).sum().backward();
      expectValues(x.grad, expected);
      expect(square.grad).toBeNull();
    }
  });

  test('gives each leaf a gradient that shares storage with nothing', () => {
    const [a, b, upstream] = [variable([1, 2]), variable([3, 4]), hc.ones([2])];
    for (let pass = 0; pass < 2; pass++) a.add(b).backward(upstream);
    a.grad.assign(hc.zeros([2]));
    expectValues(b.grad, [2, 2]);
    expectValues(upstream, [1, 1]);
  });

  test('gives a gradient that can be written to after a sum', () => {
    const x = variable([1, 2]);
    x.sum().backward();
    x.mul(x).sum().backward();
    expectValues(x.grad, [3, 5]);
  });

  test('works on a leaf, and on a few of the results of one op', () => {
    const x = variable([1, 2, 3]);
    x.backward(hc.ones([3]));
    const [first, , last] = x.split([1, 1, 1], 0);
    first.mul(last).sum().backward();
    expectValues(x.grad, [4, 1, 2]);
  });

  test('walks a graph deeper than the call stack', () => {
    const x = variable([1]);
    let y = x;
    for (let i = 0; i < 20_000; i++) y = y.reshape(i % 2 ? [1] : []);
    y.sum().backward();
    expectValues(x.grad, 1);
  });

  test('frees the graph unless it is retained', () => {
    const x = variable([3]);
    const y = x.mul(x).sum();
    y.backward(undefined, { retainGraph: true });
    y.backward();
    expectError(() => y.backward(), 'AUTOGRAD', 'retainGraph');
    expectValues(x.grad, 12);
  });

  test('refuses what has no graph, and a missing or misshapen gradient', () => {
    expectError(() => hc.ones([]).backward(), 'AUTOGRAD', 'backward');
    expectError(() => variable([1, 2]).neg().backward(), undefined, 'backward', '[2]');
    expectError(
      () =>
        variable([1, 2])
          .neg()
          .backward(hc.ones([3])),
      'SHAPE',
      'backward',
      '[2]',
      '[3]',
    );
    expectError(() => variable(1).backward(undefined, { retain: true }), 'ARGUMENT', 'retain');
  });

  test.each([
    ['the tensor itself', (w) => w.assign(hc.zeros([2]))],
    [
      'a view of it',
      (w) =>
        w
          .detach()
          .slice(0, 1)
          .assign(hc.zeros([1])),
    ],
    [
      'an optimizer',
      (w) => {
        w.grad = hc.ones([2]);
        new hc.optim.SGD([w], { lr: 1 }).step();
      },
    ],
  ])('throws when a tensor that it needs was overwritten through %s', (_, overwrite) => {
    const [w, x] = [parameter([1, 2]), variable([3, 4])];
    const [needsIt, doesNot] = [w.mul(x).sum(), w.add(x).sum()];
    overwrite(w);
    expectError(() => needsIt.backward(), 'AUTOGRAD', 'mul');
    doesNot.backward();
    expectValues(x.grad, [1, 1]);
  });

  test('still works after the tensors that it needs were disposed', () => {
    const [x, factor] = [variable([1, 2]), hc.tensor([3, 4])];
    const product = x.mul(factor);
    const loss = product.square().sum();
    hc.dispose([factor, product]);
    hc.full([2], 99);
    loss.backward();
    expectValues(x.grad, [18, 64]);
  });

  test('through two training passes of one batch norm, whose statistics changed in between', () => {
    const norm = new hc.nn.BatchNorm1d(1);
    const [a, b] = [variable([[1], [3]]), variable([[2], [8]])];
    norm.forward(a).add(norm.forward(b)).sum().backward();
    expectValues(norm.bias.grad, 4);
  });
});

describe('requiresGrad and grad', () => {
  test('can be set', () => {
    const x = hc.tensor([2]);
    x.requiresGrad = true;
    x.grad = hc.tensor([10]);
    x.square().sum().backward();
    expectValues(x.grad, 14);
    x.grad = null;
    x.requiresGrad = false;
    expect([x.grad, x.square().requiresGrad]).toEqual([null, false]);
  });

  test('refuse what makes no sense', () => {
    expectError(() => Object.assign(int32([1]), { requiresGrad: true }), undefined, 'int32');
    expectError(() => Object.assign(variable([1]), { grad: hc.ones([2]) }), 'SHAPE', 'grad');
    expectError(() => Object.assign(variable([1]), { grad: 3 }), undefined, 'grad');
  });
});

describe('grad', () => {
  test('returns gradients, of inner tensors too, and touches no leaf', () => {
    const [x, w] = [variable([2]), parameter([5], 'float16')];
    const inner = x.mul(w);
    const y = inner.square().sum();
    const [ofInner, ofX, ofW] = hc.grad(y, [inner, x, w], { retainGraph: true });
    expect([ofInner, ofX, ofW].map((gradient) => [gradient.dtype, gradient.item()])).toEqual(
      [20, 100, 40].map((value) => ['float32', value]),
    );
    expect([x.grad, w.grad]).toEqual([null, null]);
    expectValues(hc.grad(y, [x])[0], 100);
    expectError(() => hc.grad(y, [x]), 'AUTOGRAD');
  });

  test('refuses an input that the output does not depend on', () => {
    expectError(() => hc.grad(variable(1).neg(), [variable(1)]), 'AUTOGRAD', 'grad');
    expectError(() => hc.grad(variable(1).neg(), [hc.tensor(1)]), 'AUTOGRAD', 'grad');
  });
});

describe('noGrad', () => {
  test('nests, returns its result, and ends on a throw', () => {
    const x = variable([1]);
    const inside = hc.noGrad(() => [hc.noGrad(() => x.neg()), x.neg()]);
    expect(() => hc.noGrad(() => JSON.parse('{'))).toThrow(SyntaxError);
    expect([...inside, x.neg()].map((y) => y.requiresGrad)).toEqual([false, false, true]);
  });

  test('does not stop a backward pass of a graph made outside it', () => {
    const x = variable([3]);
    const y = x.square().sum();
    hc.noGrad(() => y.backward());
    expectValues(x.grad, 6);
  });
});

test.each([
  ['noGrad', hc.noGrad],
  ['scope', hc.scope],
  ['autocast', (work) => hc.amp.autocast('float16', work)],
])('%s refuses an asynchronous function, and is over afterwards', (name, enter) => {
  expectError(() => enter(async () => 1), 'ARGUMENT', name);
  const y = hc.matmul(variable([[1]]), hc.ones([1, 1]));
  expect([y.requiresGrad, y.dtype, y.item()]).toEqual([true, 'float32', 1]);
});

describe('customOp', () => {
  const scaledRound = hc.customOp('scaledRound', (x, scale) => ({
    output: x.mul(scale).round(),
    backward: (gradient) => [gradient.mul(scale), null],
  }));

  test('uses its own backward, and null for no gradient', () => {
    const [x, scale] = [variable([0.4, 1.2], 'float16'), variable([3, 3])];
    const y = scaledRound(x, scale);
    y.mul(2).sum().backward();
    expectValues(y, [1, 4]);
    expect([x.grad.dtype, scale.grad]).toEqual(['float16', null]);
    expectValues(x.grad, [6, 6]);
  });

  test('can return its input, which stays a leaf', () => {
    const reverse = hc.customOp('reverse', (x) => ({ output: x, backward: (gradient) => [gradient.neg()] }));
    const x = variable([1]);
    reverse(x).mul(3).add(x).sum().backward();
    expectValues(x.grad, -2);
  });

  test('keeps what its backward closes over, past the end of a scope', () => {
    const cube = hc.customOp('cube', (x) => {
      const square = x.square();
      return { output: square.mul(x), backward: (gradient) => [gradient.mul(square).mul(3)] };
    });
    const x = variable([2]);
    hc.scope(() => cube(x).sum()).backward();
    expectValues(x.grad, 12);
  });

  test.each([
    ['too few gradients', () => []],
    ['a gradient of the wrong shape', () => [hc.ones([3])]],
    ['a number', () => [1]],
  ])('is named when its backward returns %s', (_, backward) => {
    const faulty = hc.customOp('faulty', (x) => ({ output: x.neg(), backward }));
    expectError(
      () =>
        faulty(variable([1, 2]))
          .sum()
          .backward(),
      undefined,
      'faulty',
    );
  });

  test('leaves autograd working after its backward throws', () => {
    const failing = hc.customOp('failing', (x) => ({ output: x.neg(), backward: () => JSON.parse('{') }));
    const x = variable([2]);
    expect(() => failing(x).sum().backward()).toThrow(SyntaxError);
    x.square().sum().backward();
    expectValues(x.grad, 4);
  });
});
