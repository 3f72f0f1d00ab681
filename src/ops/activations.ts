import { passThrough, type Rule, record } from '../autograd/graph.js';
import { checkBoolean, checkChoice, checkFloat, checkNumber, checkOptions } from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import { Layout, type Shape } from '../core/layout.js';
import { type Formula, map } from '../core/map.js';
import { draw } from '../core/random.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
import { type FusedActivation, noActivation } from '../launch/activations.js';
import { gradientBy } from './operands.js';
import { formulaRule } from './unary.js';

function activation(
  name: 'relu' | 'relu6' | 'sigmoid' | 'hardsigmoid' | 'tanh' | 'silu' | 'hardswish' | 'mish' | 'softplus',
  savesOutput = false,
): (x: Tensor) => Tensor {
  const formula = `${name}Gradient` as const;
  return (x) =>
    operation(name, () => {
      checkFloat(x, 'the input');
      const output = map(name, x.dtype, [x]);
      return record(output, [x], formulaRule, { formula, x: savesOutput ? output : x });
    });
}

/** `max(x, 0)`. NaN stays NaN. */
export const relu = activation('relu', true); // The next layer saves the output anyway.
/** `1 / (1 + exp(-x))` */
export const sigmoid = activation('sigmoid');
/** The hyperbolic tangent. */
export const tanh = activation('tanh');
/** `x * sigmoid(x)` */
export const silu = activation('silu');
/** `min(max(x, 0), 6)` */
export const relu6 = activation('relu6');
/** `relu6(x + 3) / 6` */
export const hardsigmoid = activation('hardsigmoid');
/** `x * hardsigmoid(x)` */
export const hardswish = activation('hardswish');
/** `x * tanh(softplus(x))` */
export const mish = activation('mish');
/** `log(1 + exp(x))` */
export const softplus = activation('softplus');

export interface GeluOptions {
  /** Default 'none'. */
  approximate?: 'none' | 'tanh';
}

export function checkGelu(options: GeluOptions | undefined): 'gelu' | 'tanhGelu' {
  const { approximate = 'none' } = checkOptions(options, ['approximate']);
  return checkChoice(approximate, 'approximate', ['none', 'tanh']) === 'tanh' ? 'tanhGelu' : 'gelu';
}

/** `x * Φ(x)`, where Φ is the normal distribution. A number for the options is ignored, so `list.map(gelu)` works. */
export function gelu(x: Tensor, options?: GeluOptions | number): Tensor {
  return operation('gelu', () => {
    checkFloat(x, 'the input');
    const formula = checkGelu(typeof options === 'number' ? undefined : options);
    return record(map(formula, x.dtype, [x]), [x], formulaRule, { formula: `${formula}Gradient`, x });
  });
}

export interface LeakyReluOptions {
  /** Default 0.01. */
  slope?: number;
}

export function checkSlope(options: LeakyReluOptions | undefined): number {
  const { slope = 0.01 } = checkOptions(options, ['slope']);
  return checkNumber(slope, 'slope');
}

const scaledRule: Rule<{ formula: Formula; x: AnyTensor; alpha: number }> = (
  gradient,
  { formula, x, alpha },
  wants,
) => [gradientBy(formula, wants[0], [gradient, x], { alpha, beta: 0 })];

/** `x > 0 ? x : slope * x` */
export function leakyRelu(x: Tensor, options?: LeakyReluOptions): Tensor {
  return operation('leakyRelu', () => {
    checkFloat(x, 'the input');
    const alpha = checkSlope(options);
    const output = map('leakyRelu', x.dtype, [x], { alpha, beta: 0 });
    return record(output, [x], scaledRule, { formula: 'leakyReluGradient', x: alpha >= 0 ? output : x, alpha });
  });
}

export interface EluOptions {
  /** Default 1. */
  alpha?: number;
}

export function checkElu(options: EluOptions | undefined): number {
  const { alpha = 1 } = checkOptions(options, ['alpha']);
  return checkNumber(alpha, 'alpha');
}

/** `x > 0 ? x : alpha * (exp(x) - 1)` */
export function elu(x: Tensor, options?: EluOptions): Tensor {
  return operation('elu', () => {
    checkFloat(x, 'the input');
    const alpha = checkElu(options);
    return record(map('elu', x.dtype, [x], { alpha, beta: 0 }), [x], scaledRule, { formula: 'eluGradient', x, alpha });
  });
}

export interface DropoutOptions {
  /** The chance of zeroing an element. Default 0.5. */
  p?: number;
  /** Default true. If false, nothing is dropped. */
  training?: boolean;
}

/** Dropout whose mask has a shape that broadcasts to the input's. */
export function dropShared(x: Tensor, options: DropoutOptions | undefined, maskShape?: Shape): Tensor {
  checkFloat(x, 'the input');
  const { p = 0.5, training = true } = checkOptions(options, ['p', 'training']);
  checkNumber(p, 'p', 0, 1);
  if (!checkBoolean(training, 'training') || p === 0) return record(view(x), [x], passThrough, {});
  const mask = draw('bernoulli', maskShape ? Layout.dense(maskShape) : x.layout.compacted(), 'bool', x.device, 1 - p);
  const alpha = p === 1 ? 0 : 1 / (1 - p);
  const output = map('maskedScale', x.dtype, [x, mask], { alpha, beta: 0 });
  return record(output, [x], scaledRule, { formula: 'maskedScale', x: mask, alpha });
}

/** Zeroes each element with chance `p`, and scales the rest by `1 / (1 - p)`. */
export function dropout(x: Tensor, options?: DropoutOptions): Tensor {
  return operation('dropout', () => dropShared(x, options));
}

/** An activation that a convolution or batch norm applies before it rounds its result. */
export type Activation = 'relu' | 'silu' | 'relu6' | 'hardswish' | 'mish' | 'gelu' | { leakyRelu: number };

const namedActivations = ['relu', 'silu', 'relu6', 'hardswish', 'mish', 'gelu'] as const;

export function checkActivation(value: Activation | undefined): FusedActivation {
  if (value === undefined) return noActivation;
  if (typeof value === 'string' && namedActivations.includes(value)) return { kind: value, slope: 0 };
  if (typeof value !== 'object' || value === null || !('leakyRelu' in value)) {
    const names = namedActivations.map((name) => describe(name)).join(', ');
    fail('ARGUMENT', `expected activation to be ${names} or { leakyRelu: slope }, got ${describe(value)}`);
  }
  return { kind: 'leakyRelu', slope: checkNumber(checkOptions(value, ['leakyRelu']).leakyRelu, "leakyRelu's slope") };
}
