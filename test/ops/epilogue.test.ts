// A product's epilogue, and the parts of a norm that feed it, must give the bits of the launches that they replace.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { noEpilogue } from '../../dist/launch/families.js';
import { launch } from '../../dist/launch/launch.js';
import { plansFor, traceKernels, withPlan } from '../../dist/native/diagnostics.js';
import { roundoff } from '../reference/rounding.ts';
import { FLOATS, onCuda, quick } from '../support/device.ts';
import { expectSameBits, expectValues, relativeSlack } from '../support/expect.ts';
import type { AnyTensor } from '../support/tensors.ts';

const activationOf = (kind: string) => ({ kind, slope: 0.125 });
const none = activationOf('none');
const maskFor = (rows: number, channels: number) => hc.ones([rows, Math.ceil(channels / 8)], { dtype: 'uint8' });

function mapped(formula: string, dtype: string, ...inputs: (AnyTensor | number)[]): AnyTensor {
  const out = hc.ones(inputs[0].shape, { dtype });
  const [a, b, c] = inputs.map((input) => (typeof input === 'number' ? input : input.expand(out.shape)));
  const coefficients = { alpha: none.slope, beta: 0 };
  launch('map', { formula, integer: false, coefficients, extents: out.shape }, { out, a, b, c });
  return out;
}

function runningNorm(channels: number, hasBias = true) {
  const [weight, bias, fixedMean] = [0, 1, 2].map(() => hc.randn([channels]));
  return { weight, bias: hasBias ? bias : undefined, fixedMean, fixedVar: hc.rand([channels]).add(0.5) };
}

/** Returns the statistics. */
function normForward(
  statistics: string,
  [rows, channels]: readonly number[],
  activation: object,
  operands: object,
  roundsSteps = false,
) {
  const [mean, invStd, scale] = [0, 1, 2].map(() => hc.ones([channels]));
  const scalars = { statistics, rows, channels, parts: 1, momentum: 0.1, eps: 1e-3, activation, roundsSteps };
  launch('normForward', scalars, { mean, invStd, scale, ...operands });
  return { mean, invStd, scale };
}

test('a norm merges more given parts than one block of a GPU takes, some of them empty', () => {
  const [parts, channels] = [1100, 11];
  // Part p is p % 3 rows, each of which holds p plus the channel.
  const values = Array.from({ length: parts }, (_, part) => Array(part % 3).fill(part)).flat();
  const lineOf = (valueAt: (channel: number) => number) => Array.from({ length: channels }, (_, at) => valueAt(at));
  const moments = hc.tensor(
    Array.from({ length: parts }, (_, part) => [lineOf(() => part % 3), lineOf((at) => part + at), lineOf(() => 0)]),
  );
  const [mean, invStd] = [hc.ones([channels]), hc.ones([channels])];
  const scalars = { rows: values.length, channels, parts, momentum: 0, eps: 0, activation: none, roundsSteps: false };
  launch('normForward', { statistics: 'given', ...scalars }, { moments, mean, invStd });

  const average = (terms: number[]) => terms.reduce((sum, term) => sum + term) / terms.length;
  const centre = average(values);
  const variance = average(values.map((value) => (value - centre) ** 2));
  const slack = relativeSlack(4 * Math.log2(parts) * roundoff('float32'));
  expectValues(
    mean,
    lineOf((at) => centre + at),
    slack,
  );
  expectValues(
    invStd,
    lineOf(() => variance ** -0.5),
    slack,
  );
});

describe.each(FLOATS)('a %s norm', (dtype) => {
  const shape = [75, 43];

  test.each(['running', 'batch', 'given'])('is its %s statistics and then maps', (statistics) => {
    hc.manualSeed(0);
    const [x, residual] = [0, 1].map(() => hc.randn(shape, { dtype }));
    const moments = hc.ones([1, 3, shape[1]]);
    launch('normMoments', { rows: shape[0], channels: shape[1] }, { x, moments });
    for (const kind of ['none', 'relu', 'leakyRelu', 'silu']) {
      const { weight, bias, fixedMean, fixedVar } = runningNorm(shape[1], kind !== 'relu');
      const [whole, alone] = [0, 1].map(() => ({
        weight: kind === 'silu' ? undefined : weight,
        ...(statistics === 'running'
          ? { fixedMean, fixedVar }
          : { runningMean: fixedMean.clone(), runningVar: fixedVar.clone() }),
        moments: statistics === 'given' ? moments : undefined,
      }));
      const y = hc.ones(shape, { dtype });
      const expected = normForward(statistics, shape, activationOf(kind), { ...whole, bias, x, residual, y });
      const found = normForward(statistics, shape, none, { ...alone, x: statistics === 'batch' ? x : undefined });
      for (const name of ['mean', 'invStd', 'scale']) expectSameBits(found[name], expected[name], name);
      for (const name of statistics === 'running' ? [] : ['runningMean', 'runningVar'])
        expectSameBits(alone[name], whole[name], name);

      const normalised = mapped('fma', 'float32', mapped('sub', 'float32', x, found.mean), found.scale, bias ?? 0);
      const sum = mapped('add', 'float32', normalised, residual);
      expectSameBits(mapped(kind === 'none' ? 'copy' : kind, dtype, sum), y, kind);
    }
  });

  test.each(['relu', 'leakyRelu', 'silu'])('that rounds its steps has the bits of an add and a %s apart', (kind) => {
    hc.manualSeed(0);
    const [x, residual, gradient] = [0, 1, 2].map(() => hc.randn(shape, { dtype }));
    x.slice(0, 0, 1).slice(1, 0, 1).assign(Number.NaN);
    const norm = runningNorm(shape[1]);
    // These round to zero in 16 bits, but keep their sign.
    for (const vector of [norm.weight, norm.bias]) vector.slice(0, 1, 2).assign(1e-9);
    const [y, alone, summed] = [0, 1, 2].map(() => hc.ones(shape, { dtype }));
    const { mean, invStd } = normForward('running', shape, none, { ...norm, x, y });
    normForward('running', shape, activationOf(kind), { ...norm, x, y: alone }, true);
    normForward('running', shape, activationOf(kind), { ...norm, x, residual, y: summed }, true);
    expect(alone.toArray()).toEqual(mapped(kind, dtype, y).toArray());
    expect(summed.toArray()).toEqual(mapped(kind, dtype, mapped('add', dtype, y, residual)).toArray());

    const backward = (activation: object, roundsSteps: boolean, upstream: AnyTensor) => {
      const [gradX, gradWeight, gradBias] = [hc.ones(shape, { dtype }), hc.ones([shape[1]]), hc.ones([shape[1]])];
      launch(
        'normBackward',
        { rows: shape[0], channels: shape[1], training: true, activation, roundsSteps },
        { x, gradient: upstream, weight: norm.weight, bias: norm.bias, mean, invStd, gradX, gradWeight, gradBias },
      );
      return [gradX, gradWeight, gradBias].map((result) => result.toArray());
    };
    const expected = backward(none, false, mapped(`${kind}Gradient`, dtype, gradient, y));
    expect(backward(activationOf(kind), true, gradient)).toEqual(expected);
  });

  test.each(['none', 'relu', 'leakyRelu'])('that is frozen, before %s, needs no input for its gradient', (kind) => {
    hc.manualSeed(0);
    const [x, residual, y, gradient] = [0, 1, 2, 3].map(() => hc.randn(shape, { dtype }));
    const [norm, activation] = [runningNorm(shape[1]), activationOf(kind)];
    const mask = kind === 'none' ? undefined : maskFor(...shape);
    const { mean, invStd } = normForward('running', shape, activation, { ...norm, x, residual, y, mask });
    const sums = { gradWeight: hc.ones([shape[1]]), gradBias: hc.ones([shape[1]]) };
    const [expected, ...others] = [{ x, ...sums }, { x }, {}].map((operands) => {
      const results = { gradX: hc.ones(shape, { dtype }), gradResidual: hc.ones(shape, { dtype }) };
      launch(
        'normBackward',
        { rows: shape[0], channels: shape[1], training: false, activation, roundsSteps: false },
        { gradient, mask, weight: norm.weight, bias: norm.bias, mean, invStd, ...results, ...operands },
      );
      return results;
    });
    for (const results of others) for (const name in results) expectSameBits(results[name], expected[name], name);
  });
});

interface Product {
  shape: [rows: number, channels: number];
  run(epilogue: object, operands: object): void;
}

function matmul(batch: number, m: number, n: number, k: number, { hasBias = true, transposed = false } = {}) {
  return (dtype: string): Product => {
    const a = transposed ? hc.randn([batch, k, m], { dtype }).transpose(1, 2) : hc.randn([batch, m, k], { dtype });
    const b = hc.randn([batch, k, n], { dtype });
    const bias = hasBias ? hc.randn([n]) : undefined;
    return {
      shape: [batch * m, n],
      run: (epilogue, operands) => launch('matmul', { batch, m, n, k, epilogue }, { a, b, bias, ...operands }),
    };
  };
}

const CONV = { side: 9, kernel: 3, stride: 1, groups: 1, activation: 'none', hasInfinity: false };

function conv(pass: string, inChannels: number, outChannels: number, options: Partial<typeof CONV> = {}) {
  const { side, kernel, stride, groups, activation, hasInfinity } = { ...CONV, ...options };
  const output = Math.ceil(side / stride);
  const axis = { input: side, output, kernel, stride, padBefore: kernel >> 1, dilation: 1 };
  const geometry = { pass, batch: 2, inChannels, outChannels, groups, height: axis, width: axis };
  const shapes = [
    [2 * side * side, inChannels],
    [2 * output * output, outChannels],
  ];
  const [source, shape] = pass === 'data' ? shapes.toReversed() : shapes;
  return (dtype: string): Product => {
    const [a, b] = [source, [outChannels, kernel, kernel, inChannels / groups]].map((each) =>
      hc.randn(each, { dtype }),
    );
    if (hasInfinity)
      a.slice(0, 0, 1)
        .slice(1, 0, 1)
        .assign(hc.full([1, 1], Infinity, { dtype }));
    const bias = hc.randn([shape[1]]);
    const scalars = { ...geometry, activation: activationOf(activation) };
    return {
      shape,
      run: (epilogue, operands) => launch('conv', { ...scalars, epilogue }, { a, b, bias, ...operands }),
    };
  };
}

const PRODUCTS = {
  'a matmul': matmul(1, 45, 88, 40),
  'a batched matmul with an odd width': matmul(3, 13, 37, 9),
  'a matmul with a long sum': matmul(1, 7, 24, 6000),
  'a matmul of one column': matmul(2, 37, 1, 20, { hasBias: false }),
  'a matmul of a transposed matrix': matmul(1, 48, 24, 40, { transposed: true }),
  'a convolution with its own activation': conv('forward', 8, 24, { activation: 'relu' }),
  'a convolution of an infinity': conv('forward', 16, 16, { side: 16, hasInfinity: true }),
  ...Object.fromEntries(
    ['forward', 'data'].flatMap((pass) => [
      [`a pointwise ${pass} pass`, conv(pass, 72, 80, { kernel: 1 })],
      [`a 3x3 ${pass} pass`, conv(pass, 24, 72, { side: 15 })],
      [`a strided ${pass} pass`, conv(pass, 16, 72, { stride: 2 })],
      [`a strided pointwise ${pass} pass`, conv(pass, 16, 24, { kernel: 1, stride: 2 })],
      [`a grouped ${pass} pass`, conv(pass, 32, 48, { groups: 2 })],
      [`a ${pass} pass of narrow groups`, conv(pass, 24, 24, { groups: 4 })],
      [`a ${pass} pass of groups of 8`, conv(pass, 72, 72, { groups: 9 })],
      [`a strided ${pass} pass of groups of 4`, conv(pass, 32, 32, { groups: 8, stride: 2 })],
      [`a depthwise ${pass} pass`, conv(pass, 88, 88, { groups: 88 })],
      [`a strided depthwise ${pass} pass`, conv(pass, 19, 19, { groups: 19, kernel: 5, stride: 2 })],
    ]),
  ),
};

/** In each, a norm's own launch adds the residual and activates unless it `rounds`. */
const EPILOGUES = [
  { norm: true, residual: true, mask: true, activation: 'relu' },
  { norm: true, bias: false, activation: 'silu' },
  { norm: true, rounds: true, residual: true, activation: 'leakyRelu', gate: true },
  { rounds: true, residual: true, activation: 'none', gate: true },
  { rounds: true, activation: 'silu' },
];
const EVERY_STAGE = [{ norm: true, residual: true, mask: true, activation: 'silu', gate: true }];

function expectSameAsLaunches({ shape, run }: Product, dtype: string, epilogues: typeof EPILOGUES): void {
  const product = hc.ones(shape, { dtype });
  run(noEpilogue, { out: product });
  for (const stages of epilogues) {
    const [residual, gate] = [stages.residual, stages.gate].map((has) => has && hc.randn(shape, { dtype }));
    const [expectedMask, mask] = stages.mask && shape[1] % 8 === 0 ? [maskFor(...shape), maskFor(...shape)] : [];
    const [activation, rounds] = [activationOf(stages.activation), stages.rounds === true];
    let expected = product;
    let normOperands = {};
    if (stages.norm) {
      const norm = runningNorm(shape[1], stages.bias);
      expected = hc.ones(shape, { dtype });
      const operands = { ...norm, x: product, y: expected, ...(!rounds && { residual, mask: expectedMask }) };
      const { mean, scale } = normForward('running', shape, rounds ? none : activation, operands);
      normOperands = { normMean: mean, normScale: scale, normBias: norm.bias };
    }
    if (rounds && residual) expected = mapped('add', dtype, expected, residual);
    if (rounds && stages.activation !== 'none') expected = mapped(stages.activation, dtype, expected);
    if (gate) expected = mapped('reluGradient', dtype, expected, gate);

    const out = hc.ones(shape, { dtype });
    run({ roundsNorm: rounds, roundsSum: rounds, activation }, { out, ...normOperands, residual, gate, mask });
    expectSameBits(out, expected, JSON.stringify(stages));
    if (mask) expectSameBits(mask, expectedMask, 'the masks');
  }
}

function expectSameAsFrozenBackward({ shape, run }: Product, dtype: string): void {
  const [rows, channels] = shape;
  const [product, gradX, gradResidual, out, unscaled] = [0, 1, 2, 3, 4].map(() => hc.ones(shape, { dtype }));
  run(noEpilogue, { out: product });
  const [residual, weight, invStd] = [hc.randn(shape, { dtype }), hc.randn([channels]), hc.rand([channels])];
  const bytes = hc.rand([rows, Math.ceil(channels / 8)]).mul(256);
  const mask = channels % 8 === 0 ? bytes.to('uint8') : undefined;
  launch(
    'normBackward',
    { rows, channels, training: false, activation: activationOf(mask ? 'relu' : 'none'), roundsSteps: false },
    { gradient: mapped('add', dtype, product, residual), mask, weight, mean: invStd, invStd, gradX, gradResidual },
  );
  const operands = { residual, gateMask: mask, gradientScale: invStd.mul(weight), unscaled, out };
  run({ ...noEpilogue, roundsSum: true }, operands);
  expectSameBits(out, gradX, "the input's gradients");
  expectSameBits(unscaled, gradResidual, "the residual's gradients");
}

describe('an epilogue has the bits of the launches after', () => {
  test.each(Object.entries(PRODUCTS))('%s', (_, productOf) => {
    hc.manualSeed(0);
    for (const dtype of FLOATS) expectSameAsLaunches(productOf(dtype), dtype, quick ? EVERY_STAGE : EPILOGUES);
    expectSameAsLaunches(productOf('float16'), 'float32', quick ? EVERY_STAGE : EPILOGUES);
    for (const dtype of ['float16', 'float32']) expectSameAsFrozenBackward(productOf(dtype), dtype);
  });
});

describe.runIf(onCuda)('on a GPU', () => {
  // On the smallest card each block takes several tiles. A tail needs one with workers to spare.
  test.each(['float16', 'float32'])('every %s plan applies an epilogue in its own kernels', (dtype) => {
    hc.manualSeed(0);
    const product = matmul(1, 264, 136, 840)(dtype);
    const plain = () => product.run(noEpilogue, { out: hc.ones(product.shape, { dtype }) });
    const plans = new Map([30, 22, 14, 10, 2].flatMap((size) => plansFor(plain, size).map((name) => [name, size])));
    expect(plans.size).toBeGreaterThan(1);
    for (const [name, multiprocessors] of plans) {
      const notes = traceKernels(() =>
        withPlan({ name, multiprocessors }, () => {
          expectSameAsLaunches(product, dtype, EVERY_STAGE);
          expectSameAsFrozenBackward(product, dtype);
        }),
      );
      expect(notes).toContain(`matmul.${name}`);
      expect(notes).not.toContain('epilogue.separate');
    }
  });

  test('only channels that are not whole vectors, and transposed rows, take a kernel for the epilogue', () => {
    const takesKernel = (productOf: (dtype: string) => Product) => {
      const { shape, run } = productOf('float16');
      const [out, residual] = [0, 1].map(() => hc.ones(shape, { dtype: 'float16' }));
      return traceKernels(() => run(noEpilogue, { out, residual })).includes('epilogue.separate');
    };
    expect(Object.keys(PRODUCTS).filter((name) => takesKernel(PRODUCTS[name]))).toEqual([
      'a batched matmul with an odd width',
      'a matmul of one column',
      'a matmul of a transposed matrix',
      ...['forward', 'data'].flatMap((pass) => [`a ${pass} pass of narrow groups`, `a strided depthwise ${pass} pass`]),
    ]);
  });

  test("a norm's vectors may start anywhere", () => {
    hc.manualSeed(0);
    const { shape, run } = matmul(1, 45, 88, 40)('float16');
    const vectors = [0, 1, 2].map(() => hc.randn([shape[1] + 1]).slice(0, 1));
    const [shifted, aligned] = [vectors, vectors.map((vector) => vector.clone())].map(
      ([normMean, normScale, normBias]) => {
        const out = hc.ones(shape, { dtype: 'float16' });
        run(noEpilogue, { out, normMean, normScale, normBias });
        return out;
      },
    );
    expectSameBits(shifted, aligned, 'the results');
  });
});
