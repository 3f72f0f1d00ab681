// Each function fills a tensor in place, outside the graph, and returns it. Dim 0 counts outputs, and dim 1 inputs.
import { checkChoice, checkFloat, checkNumber, checkOptions } from '../core/checks.js';
import type { DType } from '../core/dtype.js';
import { fail, formatShape, named } from '../core/errors.js';
import { Layout, product } from '../core/layout.js';
import { filled, map } from '../core/map.js';
import { draw } from '../core/random.js';
import { item } from '../core/reading.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { add, clamp, div, mul, sub, where } from '../ops/binary.js';
import { assign } from '../ops/convert.js';
import { eq, isNaN as isNan, le, logicalAnd } from '../ops/logic.js';
import { any } from '../ops/reductions.js';
import { log, log1p, neg, square } from '../ops/unary.js';

/** Fills the tensor with `value`. Each initialiser works in place, and returns its tensor. */
export function constant<D extends DType>(tensor: Tensor<D>, value: number): Tensor<D> {
  return named('init.constant', () => assign(tensor, value));
}

/** Fills the tensor with 0. */
export function zeros<D extends DType>(tensor: Tensor<D>): Tensor<D> {
  return named('init.zeros', () => assign(tensor, 0));
}

/** Fills the tensor with 1. */
export function ones<D extends DType>(tensor: Tensor<D>): Tensor<D> {
  return named('init.ones', () => assign(tensor, 1));
}

function fillRandom(tensor: Tensor, kind: 'uniform' | 'normal', scale: number, offset: number): Tensor {
  checkFloat(tensor, 'the tensor');
  const drawn = draw(kind, Layout.dense(tensor.shape), 'float32', tensor.device);
  // Two steps, as only some devices would fuse them, and a seed gives the same weights on all.
  return assign(tensor, map('add', tensor.dtype, [map('mul', 'float32', [drawn, scale]), offset]));
}

/** Uniform from `a` (default 0) to `b` (default 1). */
export function uniform(tensor: Tensor, options?: { a?: number; b?: number }): Tensor {
  return operation('init.uniform', () => {
    const { a = 0, b = 1 } = checkOptions(options, ['a', 'b']);
    return fillRandom(tensor, 'uniform', checkNumber(b, 'b', checkNumber(a, 'a')) - a, a);
  });
}

/** Normal, with `mean` (default 0) and `std` (default 1). */
export function normal(tensor: Tensor, options?: { mean?: number; std?: number }): Tensor {
  return operation('init.normal', () => {
    const { mean = 0, std = 1 } = checkOptions(options, ['mean', 'std']);
    return fillRandom(tensor, 'normal', checkNumber(std, 'std', 0), checkNumber(mean, 'mean'));
  });
}

export interface TruncNormalOptions {
  /** Default 0. */
  mean?: number;
  /** Default 1. */
  std?: number;
  /** The least value, which is not in units of `std`. Default -2. */
  a?: number;
  /** The greatest value. Default 2. */
  b?: number;
}

/** Standard normal candidates for the range from `low` to `high`, and the logarithm of the chance of keeping each. */
function propose(like: Tensor, low: number, high: number): { values: Tensor; logChance: Tensor | number } {
  const drawn = (kind: 'uniform' | 'normal'): Tensor => draw(kind, Layout.dense(like.shape), 'float32', like.device);
  // Robert's three proposals (1995). Whatever the range, the chosen one keeps at least a third.
  const nearest = Math.max(low, 0);
  if (high ** 2 - nearest ** 2 <= 2) {
    const values = add(mul(drawn('uniform'), high - low), low);
    return { values, logChance: mul(sub(nearest ** 2, square(values)), 0.5) };
  }
  if (low <= 0) return { values: drawn('normal'), logChance: 0 };
  const rate = (low + Math.hypot(low, 2)) / 2;
  const values = sub(low, div(log1p(neg(drawn('uniform'))), rate));
  return { values, logChance: mul(square(sub(values, rate)), -0.5) };
}

/** Normal, but only from `a` to `b`. Waits for the GPU. */
export function truncNormal(tensor: Tensor, options?: TruncNormalOptions): Tensor {
  return operation('init.truncNormal', () => {
    const { mean = 0, std = 1, a = -2, b = 2 } = checkOptions(options, ['mean', 'std', 'a', 'b']);
    checkFloat(tensor, 'the tensor');
    checkNumber(mean, 'mean');
    checkNumber(b, 'b', checkNumber(a, 'a', -Infinity), Infinity);
    const [below, above] = [(a - mean) / checkNumber(std, 'std', 0), (b - mean) / std];
    const standard = filled(Layout.dense(tensor.shape), 'float32', tensor.device, Number.NaN);
    // Mirrored if need be, so that the range reaches furthest on the right.
    const [sign, low, high] = -below > above ? [-1, -above, -below] : [1, below, above];
    // Past this, float32 cannot tell the values from the bound.
    if (std === 0 || low > 1000) return assign(tensor, Math.min(Math.max(mean, a), b));
    const fillSome = (): boolean => {
      const { values, logChance } = propose(tensor, low, high);
      const isLucky = le(log(draw('uniform', standard.layout, 'float32', tensor.device)), logChance);
      const isKept = logicalAnd(isLucky, eq(values, clamp(values, { min: low, max: high })));
      assign(standard, where(isKept, values, standard));
      return item(any(isNan(standard)));
    };
    while (operation('init.truncNormal', fillSome));
    return assign(tensor, clamp(add(mul(standard, sign * std), mean), { min: a, max: b }));
  });
}

function fansOf(tensor: Tensor): { fanIn: number; fanOut: number } {
  checkFloat(tensor, 'the tensor');
  if (tensor.ndim < 2) fail('SHAPE', `expected a weight of [out, in, ...], got ${formatShape(tensor.shape)}`);
  const taps = product(tensor.shape.slice(2));
  return { fanIn: tensor.size(1) * taps, fanOut: tensor.size(0) * taps };
}

function scaled<Options>(
  name: string,
  kind: 'uniform' | 'normal',
  deviation: (tensor: Tensor, options?: Options) => number,
) {
  return (tensor: Tensor, options?: Options): Tensor =>
    operation(`init.${name}`, () => {
      const std = deviation(tensor, options);
      return kind === 'normal'
        ? fillRandom(tensor, kind, std, 0)
        : fillRandom(tensor, kind, Math.sqrt(12) * std, -Math.sqrt(3) * std);
    });
}

export interface KaimingOptions {
  /** The slope of a leaky ReLU. Default 0. */
  a?: number;
  /** Default 'fanIn'. */
  mode?: 'fanIn' | 'fanOut';
  /** Default 'leakyRelu'. */
  nonlinearity?: 'linear' | 'sigmoid' | 'tanh' | 'relu' | 'leakyRelu';
}

function kaimingDeviation(tensor: Tensor, options?: KaimingOptions): number {
  const { a = 0, mode = 'fanIn', nonlinearity = 'leakyRelu' } = checkOptions(options, ['a', 'mode', 'nonlinearity']);
  const leakyRelu = Math.sqrt(2 / (1 + checkNumber(a, 'a') ** 2));
  const gains = { linear: 1, sigmoid: 1, tanh: 5 / 3, relu: Math.SQRT2, leakyRelu };
  checkChoice(mode, 'mode', ['fanIn', 'fanOut']);
  checkChoice(nonlinearity, 'nonlinearity', Object.keys(gains));
  return gains[nonlinearity] / Math.sqrt(fansOf(tensor)[mode]);
}

function xavierDeviation(tensor: Tensor, options?: { gain?: number }): number {
  const { gain = 1 } = checkOptions(options, ['gain']);
  const { fanIn, fanOut } = fansOf(tensor);
  return checkNumber(gain, 'gain', 0) * Math.sqrt(2 / (fanIn + fanOut));
}

/** With standard deviation `gain / sqrt(fan)`, where the nonlinearity sets the gain. */
export const kaimingNormal = scaled('kaimingNormal', 'normal', kaimingDeviation);
/** With standard deviation `gain / sqrt(fan)`, where the nonlinearity sets the gain. */
export const kaimingUniform = scaled('kaimingUniform', 'uniform', kaimingDeviation);
/** With standard deviation `gain * sqrt(2 / (fanIn + fanOut))`. */
export const xavierNormal = scaled('xavierNormal', 'normal', xavierDeviation);
/** With standard deviation `gain * sqrt(2 / (fanIn + fanOut))`. */
export const xavierUniform = scaled('xavierUniform', 'uniform', xavierDeviation);
