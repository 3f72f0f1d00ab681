import { needsGrad, passThrough, type Rule, record } from '../autograd/graph.js';
import {
  checkBroadcastsTo,
  checkDtypeOf,
  checkNumber,
  checkNumeric,
  checkOptions,
  checkTensor,
} from '../core/checks.js';
import type { DType, FloatType, NumericType, Promoted } from '../core/dtype.js';
import { integerRange, isFloat } from '../core/dtype.js';
import { type Formula, type MapInput, map } from '../core/map.js';
import { sensitiveDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { checkFillFor, checkNumberFor, checkOperands, gradientBy, type Operand } from './operands.js';
import { zeroRule } from './unary.js';

/** Broadcasts. Integers and bools give int32, and wrap; any float tensor gives the widest float. */
export type Arithmetic = <A extends NumericType = 'int32', B extends NumericType = 'int32'>(
  a: Operand<A>,
  b: Operand<B>,
) => Tensor<NoInfer<Promoted<A, B>>>;

/** Broadcasts, and always gives a float. */
export type FloatArithmetic = (a: Operand<NumericType>, b: Operand<NumericType>) => Tensor;

interface Pair {
  a?: MapInput;
  b?: MapInput;
}

interface Definition {
  rule: Rule<Pair>;
  save(a: MapInput, b: MapInput): Pair;
  dtype?(promoted: FloatType | 'int32', a: MapInput, b: MapInput): FloatType;
  /** In place of the formula of the op's name. */
  compute?(dtype: FloatType | 'int32', a: MapInput, b: MapInput): AnyTensor;
}

const nothing: Pair = {};
const saveNothing = (): Pair => nothing;
const saveBoth = (a: MapInput, b: MapInput): Pair => ({ a, b });
const alwaysFloat = (promoted: FloatType | 'int32'): FloatType => (isFloat(promoted) ? promoted : 'float32');

function binary(name: Formula, { rule, save, dtype, compute }: Definition): (a: MapInput, b: MapInput) => never {
  return (a, b) =>
    operation(name, () => {
      const inputs = [a, b];
      const promoted = checkOperands(inputs);
      const resultType = dtype?.(promoted, a, b) ?? promoted;
      const output = compute?.(resultType, a, b) ?? map(name, resultType, inputs);
      return record(output, inputs, rule, save(a, b)) as never;
    });
}

/** `a + b` */
export const add: Arithmetic = binary('add', { rule: passThrough, save: saveNothing });

/** `a - b` */
export const sub: Arithmetic = binary('sub', {
  rule: (gradient, _saved, wants) => [gradient, gradientBy('neg', wants[1], [gradient])],
  save: saveNothing,
});

/** `a * b` */
export const mul: Arithmetic = binary('mul', {
  rule: (gradient, { a, b }, wants) => [
    gradientBy('mul', wants[0], [gradient, b]),
    gradientBy('mul', wants[1], [gradient, a]),
  ],
  save: (a, b) => ({ a: needsGrad(b) ? a : undefined, b: needsGrad(a) ? b : undefined }),
});

/** `a / b` */
export const div: FloatArithmetic = binary('div', {
  rule: (gradient, { a, b }, wants) => [
    gradientBy('div', wants[0], [gradient, b]),
    gradientBy('divisorGradient', wants[1], [gradient, a, b]),
  ],
  save: (a, b) => ({ a: needsGrad(b) ? a : undefined, b }),
  dtype: alwaysFloat,
});

/** The angle of the point (b, a), from -π to π. The gradient at the origin is 0. */
export const atan2: FloatArithmetic = binary('atan2', {
  rule: (gradient, { a, b }, wants) => [
    gradientBy('atan2Gradient', wants[0], [gradient, a, b], { alpha: 1, beta: 0 }),
    gradientBy('atan2Gradient', wants[1], [gradient, b, a], { alpha: -1, beta: 0 }),
  ],
  save: saveBoth,
  dtype: alwaysFloat,
});

/** `floor(a / b)`. An integer divided by 0 gives 0. */
export const floorDiv: Arithmetic = binary('floorDiv', { rule: zeroRule, save: saveNothing });

/** `a - floorDiv(a, b) * b`, which has the sign of `b`. An integer divided by 0 gives 0. */
export const remainder: Arithmetic = binary('remainder', {
  rule: (gradient, { a, b }, wants) => [gradient, gradientBy('modulusGradient', wants[1], [gradient, a, b])],
  save: (a, b) => (needsGrad(b) ? { a, b } : nothing),
});

/** `a ** b`. Float32 inside autocast. */
export const pow: FloatArithmetic = binary('pow', {
  rule: (gradient, { a, b }, wants) => [
    b === 2
      ? gradientBy('squareGradient', wants[0], [gradient, a])
      : gradientBy('baseGradient', wants[0], [gradient, a, b]),
    gradientBy('exponentGradient', wants[1], [gradient, a, b]),
  ],
  save: saveBoth,
  dtype: (_promoted, a, b) => sensitiveDtype(a, b),
  compute: (dtype, a, b) => (b === 2 ? map('square', dtype, [a]) : map('pow', dtype, [a, b])),
});

/** The lesser of each pair, or NaN if either is. A tie shares the gradient. */
export const minimum: Arithmetic = binary('minimum', {
  rule: (gradient, { a, b }, wants) => [
    gradientBy('greaterGradient', wants[0], [gradient, b, a]),
    gradientBy('greaterGradient', wants[1], [gradient, a, b]),
  ],
  save: saveBoth,
});

/** The greater of each pair, or NaN if either is. A tie shares the gradient. */
export const maximum: Arithmetic = binary('maximum', {
  rule: (gradient, { a, b }, wants) => [
    gradientBy('greaterGradient', wants[0], [gradient, a, b]),
    gradientBy('greaterGradient', wants[1], [gradient, b, a]),
  ],
  save: saveBoth,
});

export interface ClampOptions {
  min?: number;
  max?: number;
}

const clampRule: Rule<{ x: AnyTensor; min: number; max: number }> = (gradient, { x, min, max }, wants) => [
  gradientBy('clampGradient', wants[0], [gradient, x], { alpha: min, beta: max }),
];

/** `minimum(maximum(x, min), max)`. The gradient passes at the bounds too. */
export function clamp<D extends NumericType>(x: Tensor<D>, options: ClampOptions): Tensor<NoInfer<Promoted<D>>> {
  return operation('clamp', () => {
    checkNumeric(x, 'the input');
    const dtype = checkOperands([x]);
    const [lowest, highest] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
    const { min = lowest, max = highest } = checkOptions(options, ['min', 'max']);
    checkNumberFor(checkNumber(min, 'min', -Infinity, Infinity), dtype);
    checkNumberFor(checkNumber(max, 'max', -Infinity, Infinity), dtype);
    return record(map('clamp', dtype, [x, min, max]), [x], clampRule, { x, min, max }) as Tensor<Promoted<D>>;
  });
}

const whereRule: Rule<{ condition: AnyTensor }> = (gradient, { condition }, wants) => [
  wants[0] && map('where', gradient.dtype, [condition, gradient, 0]),
  wants[1] && map('where', gradient.dtype, [condition, 0, gradient]),
];

/** `condition ? a : b`, broadcast. Two numbers give float32. */
export function where(condition: Tensor<'bool'>, a: number, b: number): Tensor;
export function where(condition: Tensor<'bool'>, a: Tensor<'bool'>, b: Tensor<'bool'>): Tensor<'bool'>;
export function where(condition: Tensor<'bool'>, a: Tensor<'uint8'>, b: Tensor<'uint8'>): Tensor<'uint8'>;
export function where<A extends NumericType = 'int32', B extends NumericType = 'int32'>(
  condition: Tensor<'bool'>,
  a: Operand<A>,
  b: Operand<B>,
): Tensor<NoInfer<Promoted<A, B>>>;
export function where(condition: Tensor<'bool'>, a: MapInput, b: MapInput): AnyTensor {
  return operation('where', () => {
    checkDtypeOf(condition, 'the condition', ['bool']);
    const promoted = checkOperands([a, b]);
    const dtype = typeof a === 'object' && typeof b === 'object' && a.dtype === b.dtype ? a.dtype : promoted;
    return record(map('where', dtype, [condition, a, b]), [a, b], whereRule, { condition });
  });
}

/** A copy of `x` with `value` wherever the mask, which broadcasts to x's shape, is true. */
export function maskedFill<D extends DType>(x: Tensor<D>, mask: Tensor<'bool'>, value: number): Tensor<D> {
  return operation('maskedFill', () => {
    checkTensor(x, 'the input');
    checkDtypeOf(mask, 'the mask', ['bool']);
    checkBroadcastsTo(mask, 'the mask', x.sizes);
    const output = map('where', x.dtype, [mask, checkFillFor(value, 'the value', x.dtype), x]);
    return record(output, [value, x], whereRule, { condition: mask });
  });
}
