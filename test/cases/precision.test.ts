import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { decodeHalf, roundTo, spacing } from '../reference/rounding.ts';
import { HALVES } from '../support/device.ts';
import { expectError, expectSameBits, expectValues, relativeSlack } from '../support/expect.ts';
import { float16, int32, leaf, parameter, values, variable } from '../support/tensors.ts';

const dtypesOf = (...tensors) => tensors.map((tensor) => tensor.dtype);

describe('16 bits is a storage format', () => {
  test.each(HALVES)('every %s value survives, and ties between neighbours round to even', (dtype) => {
    const every = range(2 ** 16).map((bits) => decodeHalf(bits, dtype));
    expectValues(hc.tensor(every, { dtype }).to('float32'), every);
    const finite = every.filter((value, bits) => Number.isFinite(value) && bits % 5 === 0);
    const between = (shares: number[]) =>
      finite.flatMap((value) => shares.map((share) => value + Math.sign(value) * share * spacing(value, dtype)));
    const inFloat32 = between([0.5 - 2 ** -12, 0.5, 0.5 + 2 ** -12]);
    expectValues(hc.tensor(inFloat32).to(dtype), inFloat32);
    const inFloat64 = between([0.5 - 2 ** -30, 0.5, 0.5 + 2 ** -30]);
    expectValues(hc.tensor(Float64Array.from(inFloat64), { dtype }), inFloat64);
  });

  test('a number that an op only selects rounds once too', () => {
    const [limit, zero] = [65519.999, float16([0])];
    const results = [
      hc.full([1], limit, { dtype: 'float16' }),
      hc.where(zero.eq(0), limit, zero),
      zero.maximum(limit),
      zero.clamp({ min: limit }),
      zero.max({ initial: limit, keepdim: true }),
      zero.pad([[1, -1]], { value: limit }),
      zero.gather(0, int32([-1]), { fill: limit }),
      zero.scatter(0, int32([0]), limit),
    ];
    expectValues(hc.cat(results, 0), Array(results.length).fill(65504));
  });

  test('casts overflow to infinity, and keep NaN and the sign of zero', () => {
    const wide = hc.tensor([65519, 65520, -1e30, NaN, -0, -1e-30, 3.4e38]);
    expect(values(wide.to('float16'))).toEqual([65504, Infinity, -Infinity, NaN, -0, -0, Infinity]);
    expect(values(wide.to('bfloat16').slice(0, 3, 5))).toEqual([NaN, -0]);
    const allBitsSet = hc.tensor(new Float32Array(Uint32Array.of(0x7fffffff, 0xff800001).buffer));
    for (const dtype of HALVES) expect(values(allBitsSet.to(dtype))).toEqual([NaN, NaN]);
  });

  test('nothing inside an op overflows', () => {
    const large = float16([60000, 60000]);
    expectValues(large.mean(), 60000);
    expectValues(float16([300, -300, 0, 0, 0]).variance(), 45000);
    expectValues(float16([60000, 60000, -60000]).cumsum(0), [60000, Infinity, 60000]);
    expectValues(large.reshape([1, 1, 1, 2]).avgPool2d([1, 2]), 60000);
    expectValues(hc.mseLoss(large, float16([-60000, -60000])), 1.44e10, relativeSlack(1e-6));
  });

  test('long sums do not drift', () => {
    const count = 400_000;
    // Summed one by one in float32, these are off by a third of a percent.
    expectValues(hc.full([count], 0.1).sum(), count * Math.fround(0.1), relativeSlack(1e-5));
    const columns = hc.full([count / 2, 2], 0.1).mean({ dim: 0 });
    expectValues(columns, [0.1, 0.1], relativeSlack(1e-5));
    expectValues(hc.ones([count], { dtype: 'bfloat16' }).sum(), count);
  });
});

describe('mixing dtypes', () => {
  test('the wider dtype wins, and the two halves give float32', () => {
    const [half, brain, wide] = ['float16', 'bfloat16', 'float32'].map((dtype) => hc.ones([2], { dtype }));
    expect(dtypesOf(half.add(wide), wide.add(brain), half.add(brain))).toEqual(Array(3).fill('float32'));
  });

  test.each([
    ['a number', (value: number) => value],
    ['a 0-d tensor', (value: number) => hc.tensor(value)],
  ])('%s neither widens a half tensor nor is rounded first', (_, scalar) => {
    const results = [float16([2 ** -10]).mul(scalar(2 ** 20)), hc.mul(scalar(2 ** -30), float16([2 ** 15]))];
    expect(dtypesOf(...results)).toEqual(['float16', 'float16']);
    expect(results.flatMap(values)).toEqual([1024, 2 ** -15]);
    expectValues(float16([-1]).add(scalar(1 + 2 ** -14)), 2 ** -14);
    expectValues(float16([1]).lt(scalar(1 + 2 ** -14)), 1);
  });

  test('a 0-d tensor gets a gradient of its own dtype, which has not passed through 16 bits', () => {
    const gain = variable(2);
    float16([300, 300])
      .mul(gain)
      .backward(float16([300, 300]));
    expectValues(gain.grad, 180000);
  });
});

test('batch norm keeps float32 state, and returns the dtype of its input', () => {
  const norm = new hc.nn.BatchNorm2d(2).to('float16');
  expect(dtypesOf(...Object.values(norm.stateDict())).sort()).toEqual([...Array(4).fill('float32'), 'int64']);
  for (const dtype of [...HALVES, 'float32']) {
    const x = hc.randn([2, 2, 2, 2], { dtype });
    expect(
      dtypesOf(
        norm.forward(x),
        hc.amp.autocast('float16', () => norm.forward(x)),
      ),
    ).toEqual([dtype, dtype]);
  }
});

test('sum and scaler.scale return float32 for halves', () => {
  expectValues(float16([60000, 60000]).sum(), 120000);
  const scaled = new hc.amp.GradScaler({ initScale: 2 ** 20 }).scale(float16(3));
  expect([scaled.dtype, scaled.item()]).toEqual(['float32', 3 * 2 ** 20]);
});

describe('autocast', () => {
  test.each(HALVES)('rounds the operands of a product to %s', (dtype) => {
    const x = hc.tensor([[1 + 2 ** -12, -1]]);
    expectValues(
      hc.amp.autocast(dtype, () => hc.matmul(x, hc.ones([2, 1]))),
      0,
    );
    expectValues(hc.matmul(x, hc.ones([2, 1])), 2 ** -12);
  });

  test('returns float32 that has not passed through 16 bits', () => {
    hc.amp.autocast('float16', () => {
      expectValues(float16([20]).exp(), Math.exp(20), relativeSlack(1e-6));
      expectValues(float16([300]).pow(2), 90000, relativeSlack(1e-6));
    });
  });

  test("uses the weights' current values", () => {
    const [weight, x] = [parameter([[1, 2]]), hc.tensor([[3, 4]])];
    const optimizer = new hc.optim.SGD([weight], { lr: 1 });
    hc.amp.autocast('float16', () => {
      hc.linear(x, weight).sum().backward();
      optimizer.step();
      expectValues(hc.linear(x, weight), -14);
      weight.assign(hc.tensor([[1, 0]]));
      expectValues(hc.linear(x, weight), 3);
    });
  });
});

describe("a parameter's gradient", () => {
  const image = (x) => x.reshape([1, 1, 1, 1]);
  const uses = {
    mul: (x, p) => x.mul(p),
    matmul: (x, p) => hc.matmul(x.reshape([1, 1]), p.reshape([1, 1])),
    'matmul with a transposed view': (x, p) => hc.matmul(x.reshape([1, 1]), p.reshape([1, 1]).transpose(0, 1)),
    linear: (x, p) => hc.linear(x, p.reshape([1, 1])),
    conv2d: (x, p) => hc.conv2d(image(x), image(p)),
    convTranspose2d: (x, p) => hc.convTranspose2d(image(x), image(p)),
  };

  test.each(Object.keys(uses))('does not pass through 16 bits in %s', (name) => {
    for (const dtype of ['float16', 'float32']) {
      const p = parameter([1], dtype);
      const y = hc.amp.autocast('float16', () => uses[name](float16([301]), p));
      y.backward(hc.full([...y.shape], 301, { dtype: y.dtype }));
      expect([p.grad.dtype, p.grad.item()]).toEqual(['float32', 90601]);
    }
  });

  test('is summed in float32 over broadcasts, uses and backward passes', () => {
    const p = parameter([1], 'float16');
    for (let pass = 0; pass < 2; pass++)
      float16([0, 0])
        .add(p)
        .add(p)
        .backward(float16([60000, 1]));
    expectValues(p.grad, 240004);
  });

  test('steps too small for 16 bits add up in the master copy, which follows an overwrite', () => {
    const p = parameter([1], 'float16');
    const optimizer = new hc.optim.SGD([p], { lr: 2 ** -14 });
    const steps = (count: number) => {
      p.grad = hc.tensor([1]);
      for (let i = 0; i < count; i++) optimizer.step();
    };
    steps(16);
    expectValues(p, 1 - 2 ** -10);
    p.assign(float16([0.5]));
    steps(8);
    expect([p.dtype, p.item()]).toEqual(['float16', roundTo(0.5 - 2 ** -11, 'float16')]);
  });

  test('other tensors get gradients of their own dtype', () => {
    const x = variable([1], 'bfloat16');
    x.mul(hc.ones([1]))
      .sum()
      .backward();
    expect(x.grad.dtype).toBe('bfloat16');
  });
});

test('the same seed gives the same bits', () => {
  const [first, second] = [0, 1].map(() => {
    hc.manualSeed(5);
    const x = leaf(hc.randn([40, 30], { dtype: 'float16' }));
    const y = new hc.nn.Linear(30, 20).forward(x).dropout({ p: 0.5, training: true });
    y.square().mean().backward();
    return [y, x.grad];
  });
  for (const n of [0, 1]) expectSameBits(first[n], second[n]);
});

describe('integers', () => {
  const big = 2 ** 24 + 1;

  test('are exact past 2^24', () => {
    const x = int32([big, -big]);
    expectValues(x.add(2), [big + 2, 2 - big]);
    expectValues(x.mul(int32([127])), [127 * big, -127 * big]);
    expectValues(x.floorDiv(2), [2 ** 23, -(2 ** 23) - 1]);
    expectValues(x.remainder(2), [1, 1]);
    expectValues(x.eq(big - 1), [0, 0]);
    expectValues(x.clamp({ max: big }), [big, -big]);
    expectValues(hc.where(x.gt(0), x, big + 2), [big, big + 2]);
    const close = int32([big - 1, big, 2]);
    expect([close.sum(), close.max(), close.argmax()].map((y) => y.item())).toEqual([2 * big + 1, big, 1]);
    expectValues(close.cumsum(0), [big - 1, 2 * big - 1, 2 * big + 1]);
    expectValues(close.sort({ descending: true }).indices, [1, 0, 2]);
  });

  test('int64 is stored, compared and indexed exactly, and has no arithmetic', () => {
    const data = BigInt64Array.of(2n ** 62n + 1n, 2n ** 62n, -5n);
    const x = hc.tensor(data);
    expect(x.indexSelect(0, int32([2, 1, 0])).data()).toEqual(data.toReversed());
    expectValues(x.gt(x.select(0, 1)), [1, 0, 0]);
    expectValues(x.slice(0, 2).to('int32'), -5);
    expectError(() => x.add(1), 'DTYPE', 'add', 'int64');
  });

  test('give a float with div, pow or any float tensor', () => {
    const x = int32([7]);
    expect(dtypesOf(x.div(2), x.pow(2), x.add(float16([1])), x.mul(hc.tensor(0.5)))).toEqual([
      'float32',
      'float32',
      'float16',
      'float32',
    ]);
    expectValues(x.div(2), 3.5);
  });

  test.each(['add', 'sub', 'mul', 'minimum', 'maximum', 'remainder', 'floorDiv'])('refuse a fraction in %s', (op) => {
    expectError(() => int32([1])[op](0.5), undefined, op, '0.5');
  });

  test('are not the default of arange, oneHot and where', () => {
    const made = [hc.arange(0, 3), hc.oneHot(int32([1]), 2), hc.where(hc.tensor([true]), 1, 0)];
    expect(dtypesOf(...made)).toEqual(Array(3).fill('float32'));
  });
});
