import { inspect } from 'node:util';
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { mean, variance } from '../reference/reductions.ts';
import { device, FLOATS, HALVES } from '../support/device.ts';
import { expectError, expectSameBits, expectValues, float32Slack } from '../support/expect.ts';
import { float16, int32, leaf, values, variable } from '../support/tensors.ts';

const DTYPES = [...FLOATS, 'int32', 'int64', 'uint8', 'bool'];

describe('tensor', () => {
  test.each([
    [1.5, 'float32', [], Float32Array.of(1.5)],
    [true, 'bool', [], Uint8Array.of(1)],
    [[[1], [2]], 'float32', [2, 1], Float32Array.of(1, 2)],
    [[[], []], 'float32', [2, 0], Float32Array.of()],
    [[true, false], 'bool', [2], Uint8Array.of(1, 0)],
    [Float64Array.of(0.1), 'float32', [1], Float32Array.of(0.1)],
    [Float32Array.of(1, 2, 3).subarray(1), 'float32', [2], Float32Array.of(2, 3)],
    [Int32Array.of(-7), 'int32', [1], Int32Array.of(-7)],
    [Buffer.from([255]), 'uint8', [1], Uint8Array.of(255)],
    [BigInt64Array.of(2n ** 60n), 'int64', [1], BigInt64Array.of(2n ** 60n)],
  ])('of %o is %s', (data, dtype, shape, read) => {
    const x = hc.tensor(data);
    expect([x.dtype, x.shape, x.ndim, x.numel]).toEqual([dtype, shape, shape.length, read.length]);
    expect([x.device, x.requiresGrad, x.grad]).toEqual([device, false, null]);
    expect(x.data()).toStrictEqual(read);
  });

  test('copies on the way in and on the way out', () => {
    const source = Float32Array.of(1, 2);
    const x = hc.tensor(source);
    source.fill(9);
    x.data().fill(9);
    expectValues(x, [1, 2]);
  });

  test.each([
    ['ragged rows', 'SHAPE', () => hc.tensor([[1, 2], [3]])],
    ['a shape of another size', 'SHAPE', () => hc.tensor([1, 2, 3], { shape: [2, 2] })],
    ['an unknown dtype', undefined, () => hc.tensor([1], { dtype: 'float64' })],
    ['an unknown option', 'ARGUMENT', () => hc.tensor([1], { type: 'float16' })],
    ['an unknown device', undefined, () => hc.tensor([1], { device: 'tpu' })],
    ['booleans mixed with numbers', 'DTYPE', () => hc.tensor([true, 2])],
    ['bigints mixed with numbers', 'DTYPE', () => hc.tensor([1n, 2.5])],
    ['text', undefined, () => hc.tensor(['1'])],
    ['integers that want a gradient', undefined, () => int32([1], { requiresGrad: true })],
  ])('refuses %s', (_, code, make) => expectError(make, code));
});

describe.each(DTYPES)('in %s', (dtype) => {
  test('zeros, ones, full and their likes', () => {
    const made = [hc.zeros([2, 3], { dtype }), hc.ones([2, 3], { dtype }), hc.full([2, 3], 1, { dtype })];
    made.push(hc.zerosLike(made[1]), hc.onesLike(made[0]));
    for (const [n, value] of [0, 1, 1, 0, 1].entries()) {
      expect([made[n].dtype, made[n].shape]).toEqual([dtype, [2, 3]]);
      expectValues(made[n], Array(6).fill(value));
    }
  });

  test('casts to every dtype, and moves between devices', () => {
    const data = dtype === 'bool' ? [0, 1, 1] : [0, 1, 200];
    const x = hc.tensor([0, 1, 200]).to(dtype);
    for (const target of DTYPES) {
      expect(x.to(target).dtype).toBe(target);
      expectValues(x.to(target), target === 'bool' ? [0, 1, 1] : data);
    }
    const host = x.flip([0]).slice(0, 0, 3, 2).to('cpu');
    expect([host.device, host.to(device).device]).toEqual(['cpu', device]);
    expectValues(host.to(device), [data[2], 0]);
  });
});

test('a cast to an integer truncates, and to bool tests for zero', () => {
  expectValues(hc.tensor([-1.9, 1.9, 0.5]).to('int32'), [-1, 1, 0]);
  expectValues(hc.tensor([-0, 0.25, NaN, 256]).to('bool'), [0, 1, 1, 1]);
  expectValues(int32([256, 0]).to('bool'), [1, 0]);
});

test('arange', () => {
  expectValues(hc.arange(2, 5), [2, 3, 4]);
  expectValues(hc.arange(1, 0, { step: -0.25 }), [1, 0.75, 0.5, 0.25]);
  expectValues(hc.arange(0, 1, { step: 0.3 }), [0, 0.3, 0.6, 0.9], float32Slack());
  expectValues(hc.arange(2 ** 24, 2 ** 24 + 2, { dtype: 'int32' }), [2 ** 24, 2 ** 24 + 1]);
  expectValues(hc.arange(0, 3000, { dtype: 'float16' }), range(3000));
  expect(hc.arange(3, 3).shape).toEqual([0]);
  expectError(() => hc.arange(0, 1, { step: 0 }), 'ARGUMENT', 'arange');
});

test.each([[-1], [1.5], [NaN], Array(9).fill(1)].map((shape) => ({ shape })))('zeros refuses $shape', ({ shape }) => {
  expectError(() => hc.zeros(shape), 'SHAPE', 'zeros');
});

describe('random numbers', () => {
  const count = 20_000;
  const fiveErrors = 5 / Math.sqrt(count);

  test('rand is uniform and randn is normal', () => {
    hc.manualSeed(1);
    const [uniform, normal] = [values(hc.rand([count])), values(hc.randn([count]))];
    expect(Math.abs(mean(uniform) - 0.5)).toBeLessThan(fiveErrors * Math.sqrt(1 / 12));
    expect(Math.abs(12 * variance(uniform, 1) - 1)).toBeLessThan(fiveErrors);
    expect(Math.abs(mean(normal))).toBeLessThan(fiveErrors);
    expect(Math.abs(variance(normal, 1) - 1)).toBeLessThan(fiveErrors * Math.SQRT2);
    expect(Math.abs(mean(normal.map((x) => x ** 4)) - 3)).toBeLessThan(fiveErrors * Math.sqrt(96));
    expect(Math.abs(mean(normal.slice(1).map((x, i) => x * normal[i])))).toBeLessThan(fiveErrors);
  });

  test.each(HALVES)('rand in %s stays below 1', (dtype) => {
    hc.manualSeed(1);
    expect(values(hc.rand([count], { dtype })).filter((x) => !(x >= 0 && x < 1))).toEqual([]);
  });

  test('a seed gives one stream, the same on every device', () => {
    const draw = (seed: number, on: string) => {
      hc.manualSeed(seed);
      const options = { device: on };
      const dropped = hc.ones([99], options).dropout({ p: 0.5, training: true });
      return [
        hc.rand([99], options),
        hc.rand([99], options),
        hc.randperm(99, options),
        dropped,
        hc.randn([99], options),
      ];
    };
    const [here, host, other] = [draw(7, device), draw(7, 'cpu'), draw(2 ** 32 + 7, device)];
    for (const n of range(4)) expectSameBits(here[n], host[n]);
    expectValues(here[4], values(host[4]), float32Slack());
    expect(values(here[0])).not.toEqual(values(here[1]));
    expect(values(here[0])).not.toEqual(values(other[0]));
  });

  test('randperm is a permutation', () => {
    const order = hc.randperm(500);
    expect(order.dtype).toBe('int32');
    expect(values(order)).not.toEqual(range(500));
    expect(values(order).sort((a, b) => a - b)).toEqual(range(500));
  });

  test.each(FLOATS)('dropout in %s drops its share, rescales the rest, and reuses its mask in backward', (dtype) => {
    hc.manualSeed(2);
    const x = leaf(hc.full([100, count / 100], 3, { dtype }).transpose(0, 1));
    const y = x.dropout({ p: 0.25, training: true });
    y.backward(hc.full([count / 100, 100], 3, { dtype }));
    expect(new Set(values(y))).toEqual(new Set([0, 4]));
    expect(Math.abs(mean(values(y)) / 4 - 0.75)).toBeLessThan(fiveErrors / 2);
    expectSameBits(x.grad, y);
  });
});

describe('a tensor', () => {
  test('reads in logical order, whatever its strides', async () => {
    const x = float16([1, 2, 3, 4, 5, 6], { shape: [2, 3] }).transpose(0, 1);
    expect([x.strides, x.contiguous().strides, x.size(-1)]).toEqual([[1, 3], [2, 1], 2]);
    expect(x.data()).toStrictEqual(Float32Array.of(1, 4, 2, 5, 3, 6));
    expect(await x.read()).toStrictEqual(x.data());
    expect(JSON.stringify(x.toArray())).toBe('[[1,4],[2,5],[3,6]]');
    expect([hc.tensor(2).toArray(), hc.tensor([[2]]).item()]).toEqual([2, 2]);
    expectError(() => x.item(), 'SHAPE', 'item');
    expectError(() => x.size(2), 'SHAPE', 'size');
  });

  test('is read as of the call, even if it then changes or is freed', async () => {
    const x = hc.tensor([1, 2]);
    const pending = x.read();
    x.assign(hc.zeros([2]));
    x.dispose();
    hc.full([2], 9);
    expect([...(await pending)]).toEqual([1, 2]);
  });

  test('prints its values, briefly', () => {
    expect(inspect(float16([1.5, -2]))).toMatch(/1\.5.*-2/s);
    expect(inspect(float16([1.5, -2]))).toContain('float16');
    expect(inspect(hc.zeros([300, 300])).length).toBeLessThan(3000);
  });

  test('as checks and narrows without copying', () => {
    const x = float16([1]);
    expect([x.as('float') === x, x.as('float16') === x]).toEqual([true, true]);
    expectError(() => x.as('int32'), 'DTYPE', 'float16', 'int32');
    expectError(() => int32([1]).as('float'), 'DTYPE', 'int32');
  });

  test('shares storage with views and detach, but not with clone', () => {
    const x = float16([1, 2, 3, 4]);
    const [view, detached, clone] = [x.reshape([2, 2]), x.detach(), x.clone()];
    view.select(1, 0).assign(hc.tensor([0.1, 7]));
    expectValues(detached, [0.1, 2, 7, 4]);
    expectValues(clone, [1, 2, 3, 4]);
    expectError(() => x.assign(hc.ones([3])), 'SHAPE', 'assign');
  });

  test('can be assigned a view of itself', () => {
    const x = hc.arange(0, 4096).reshape([64, 64]);
    const transposed = values(x.transpose(0, 1));
    x.assign(x.transpose(0, 1));
    expectValues(x, transposed);
  });

  test('passes gradients through to, clone and contiguous, but not detach', () => {
    const x = variable([
      [1, 2],
      [3, 4],
    ]);
    x.to('float16').transpose(0, 1).contiguous().to('cpu').clone().to(device).add(x.detach()).sum().backward();
    expect([x.grad.dtype, x.grad.device]).toEqual(['float32', device]);
    expectValues(x.grad, [1, 1, 1, 1]);
  });

  test('broadcast views are valid inputs', () => {
    const x = hc.tensor([1, 2, 3]).expand([4, 3]);
    expectValues(hc.matmul(x.transpose(0, 1), x), [4, 8, 12, 8, 16, 24, 12, 24, 36]);
    expectValues(hc.conv2d(x.reshape([1, 1, 4, 3]), hc.tensor(1).expand([1, 1, 4, 2])), [12, 20]);
    expectValues(x.batchNorm({ training: true }), Array(12).fill(0));
    expectValues(x.cumsum(0).select(0, -1), [4, 8, 12]);
  });
});

describe('devices', () => {
  test('are listed, and the default can be changed', () => {
    expect(hc.devices()).toEqual(expect.arrayContaining(['cpu', device]));
    hc.setDefaultDevice('cpu');
    const made = hc.ones([1]);
    hc.setDefaultDevice(device);
    expect([made.device, hc.onesLike(made).device, hc.ones([1]).device]).toEqual(['cpu', 'cpu', device]);
  });

  test('a missing GPU is an error', () => {
    expectError(() => hc.ones([1], { device: 'cuda:99' }), 'DEVICE', 'cuda:99');
    expectError(() => hc.setDefaultDevice('cuda:99'), 'DEVICE', 'cuda:99');
    expect(hc.defaultDevice()).toBe(device);
  });

  test.each([0, -1, 1.5, '2'])('setNumThreads refuses %j', (count) => {
    expectError(() => hc.setNumThreads(count), 'ARGUMENT', 'setNumThreads');
  });
});

describe('a list of long typed arrays', () => {
  const rows = (Type) => [0, 1, 2].map((row) => Type.from({ length: 1030 }, (_, index) => (7 * index + row) % 251));

  test.each([
    [Uint8Array, undefined, 'uint8'],
    [Int32Array, undefined, 'int32'],
    [Float32Array, 'float16', 'float16'],
    [Float64Array, undefined, 'float32'],
    [Uint8Array, 'int32', 'int32'],
  ])('%o as %s gives its rows in order', (Type, dtype, expected) => {
    const x = hc.tensor(rows(Type), { dtype, shape: [3, 10, 103] });
    expect([x.dtype, ...x.data()]).toEqual([expected, ...rows(Type).flatMap((row) => [...row])]);
  });

  test('may mix kinds, but not lengths', () => {
    const [first, second] = rows(Uint8Array);
    expect([...hc.tensor([first, Int32Array.from(second)]).data()]).toEqual([...first, ...second]);
    expectError(() => hc.tensor([first, second.subarray(1)]), 'SHAPE', 'ragged');
  });
});
