import { type Gradients, type Rule, record, type Wants } from '../autograd/graph.js';
import { checkNumeric } from '../core/checks.js';
import { type DType, isFloat, type NumericType, type Promoted } from '../core/dtype.js';
import { Layout } from '../core/layout.js';
import { type Formula, filled, map } from '../core/map.js';
import { sensitiveDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { gradientBy } from './operands.js';

/** Keeps a float's dtype, and gives int32 for the rest. */
export type ExactFunction = <D extends NumericType>(x: Tensor<D>) => Tensor<NoInfer<Promoted<D>>>;
/** Keeps a float's dtype, and gives float32 for the rest. */
export type FloatFunction = (x: Tensor<NumericType>) => Tensor;

export function zeroRule(_gradient: Tensor, _saved: object, wants: Wants): Gradients {
  return wants.map((want) => want && filled(Layout.dense(want.shape), want.dtype, want.device, 0));
}

/** A formula of the upstream gradient and the op's input. */
export const formulaRule: Rule<{ formula: Formula; x: AnyTensor }> = (gradient, { formula, x }, wants) => [
  // Only exp's takes a third input, a number to subtract from x.
  gradientBy(formula, wants[0], formula === 'expGradient' ? [gradient, x, 0] : [gradient, x]),
];

const negRule: Rule<object> = (gradient, _saved, wants) => [gradientBy('neg', wants[0], [gradient])];

const exact = (x: AnyTensor): DType => (isFloat(x.dtype) ? x.dtype : 'int32');
const float = (x: AnyTensor): DType => (isFloat(x.dtype) ? x.dtype : 'float32');

/** `gradient` is a formula for `formulaRule`, or a rule that needs nothing saved. */
function unary(name: Formula, dtypeFor: (x: AnyTensor) => DType, gradient: Formula | Rule<object>, onIntegers = name) {
  return (x: AnyTensor): never =>
    operation(name, () => {
      checkNumeric(x, 'the input');
      const output = map(isFloat(x.dtype) ? name : onIntegers, dtypeFor(x), [x]);
      if (typeof gradient !== 'string') return record(output, [x], gradient, {}) as never;
      return record(output, [x], formulaRule, { formula: gradient, x }) as never;
    });
}

/** `-x` */
export const neg: ExactFunction = unary('neg', exact, negRule);
/** `|x|`, whose gradient at 0 is 0. */
export const abs: ExactFunction = unary('abs', exact, 'absGradient');
/** -1, 0 or 1. NaN gives 0. */
export const sign: ExactFunction = unary('sign', exact, zeroRule);
/** `x * x` */
export const square: ExactFunction = unary('square', exact, 'squareGradient');
/** Rounds down. The gradient is 0. */
export const floor: ExactFunction = unary('floor', exact, zeroRule, 'copy');
/** Rounds up. The gradient is 0. */
export const ceil: ExactFunction = unary('ceil', exact, zeroRule, 'copy');
/** To the nearest whole number, and a half to the even one. */
export const round: ExactFunction = unary('round', exact, zeroRule, 'copy');
/** The square root, or NaN below 0. */
export const sqrt: FloatFunction = unary('sqrt', float, 'sqrtGradient');
/** `1 / sqrt(x)` */
export const rsqrt: FloatFunction = unary('rsqrt', float, 'rsqrtGradient');
/** Float32 inside autocast. */
export const exp: FloatFunction = unary('exp', sensitiveDtype, 'expGradient');
/** The natural logarithm. Float32 inside autocast. */
export const log: FloatFunction = unary('log', sensitiveDtype, 'div');
/** `log(1 + x)`, accurate near 0. */
export const log1p: FloatFunction = unary('log1p', float, 'log1pGradient');
/** The sine of radians. */
export const sin: FloatFunction = unary('sin', float, 'sinGradient');
/** The cosine of radians. */
export const cos: FloatFunction = unary('cos', float, 'cosGradient');
/** The arctangent, in radians. */
export const atan: FloatFunction = unary('atan', float, 'atanGradient');
/** The error function. */
export const erf: FloatFunction = unary('erf', float, 'erfGradient');
