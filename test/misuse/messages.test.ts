import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectError, expectValues } from '../support/expect.ts';
import { int32 } from '../support/tensors.ts';

const ones = (...shape: number[]) => hc.ones(shape);

test.each([
  [() => hc.add(ones(2, 3), ones(5)), ['add', '[2, 3]', '[5]']],
  [() => hc.matmul(ones(2, 3), ones(7, 5)), ['matmul', '[2, 3]', '[7, 5]']],
  [() => hc.conv2d(ones(1, 3, 8, 8), ones(4, 5, 1, 1)), ['conv2d', '3', '5']],
  [() => hc.conv2d(ones(1, 1, 2, 2), ones(1, 1, 1, 1), { stride: -7 }), ['conv2d', 'stride', '-7']],
  [() => hc.conv2d(ones(1, 1, 2, 2).gt(0), ones(1, 1, 1, 1)), ['conv2d', 'bool', 'float']],
  [() => hc.reshape(ones(2, 3), [7]), ['reshape', '[2, 3]', '[7]']],
  [() => hc.sum(ones(2, 3), { dim: 9 }), ['sum', '9']],
  [() => hc.sum(ones(2, 3), { axis: 0 }), ['sum', 'axis', 'dim']],
  [() => hc.mseLoss(ones(2), ones(2), { reduction: 'avg' }), ['mseLoss', 'avg', 'mean']],
  [() => hc.indexSelect(ones(3), 0, int32([41])).data(), ['indexSelect', '41', '3']],
])('the error of %s names the op and the values', (misuse, mentions) => expectError(misuse, undefined, ...mentions));

test('a HalfcoreError is an Error with its own name', () => {
  expect(() => ones(2).item()).toThrow(expect.objectContaining({ name: 'HalfcoreError', stack: expect.any(String) }));
  expect(hc.HalfcoreError.prototype).toBeInstanceOf(Error);
});

test('a bad index is reported once, and the device works afterwards', () => {
  expectError(() => hc.gather(ones(3), 0, int32([2 ** 31 - 1])).data(), 'ARGUMENT');
  expectValues(ones(3).sum(), 3);
});

test('changing an array after passing it, or one that a tensor gave out, cannot reach outside its storage', () => {
  const shape = [2];
  const x = hc.ones(shape);
  const view = x.reshape(shape);
  shape[0] = 2 ** 28;
  expectValues(view, [1, 1]);
  Reflect.set(x.strides, 0, 2 ** 28);
  try {
    expectValues(x.neg(), [-1, -1]);
  } catch (error) {
    expect(error).toBeInstanceOf(hc.HalfcoreError);
  }
});

test('an option that frees the input while it is being read is an error', () => {
  const x = ones(4, 4);
  const options = {
    get dim() {
      x.dispose();
      return 0;
    },
  };
  expectError(() => hc.sum(x, options), 'DISPOSED');
});

test('cyclic and endlessly nested data is an error', () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  expectError(() => hc.tensor(cycle), 'SHAPE');
});
