import { checkBoolean, checkNumber, checkOptions, checkTensor } from '../core/checks.js';
import { type DType, isFloat } from '../core/dtype.js';
import { rowMajor } from '../core/layout.js';
import { reduce } from '../core/lines.js';
import { type Formula, map, scalar } from '../core/map.js';
import { item } from '../core/reading.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { checkOperands, type Operand } from './operands.js';

/** Broadcasts. Integers are compared exactly, and anything with a float in float32. */
export type Comparison = (a: Operand<DType>, b: Operand<DType>) => Tensor<'bool'>;
export type Predicate = (x: AnyTensor) => Tensor<'bool'>;

function comparison(name: string, formula: Formula, swapped = false): Comparison {
  return (a, b) =>
    operation(name, () => {
      checkOperands([a, b], true);
      return map(formula, 'bool', swapped ? [b, a] : [a, b]);
    });
}

function predicate(name: string, test: Predicate): Predicate {
  return (x) =>
    operation(name, () => {
      checkTensor(x, 'the input');
      return test(x);
    });
}

/** `a === b`, so false for NaN. */
export const eq: Comparison = comparison('eq', 'eq');
/** `a !== b`, so true for NaN. */
export const ne: Comparison = comparison('ne', 'ne');
/** `a < b` */
export const lt: Comparison = comparison('lt', 'lt');
/** `a <= b` */
export const le: Comparison = comparison('le', 'le');
/** `a > b` */
export const gt: Comparison = comparison('gt', 'lt', true);
/** `a >= b` */
export const ge: Comparison = comparison('ge', 'le', true);
/** Anything but 0 counts as true. */
export const logicalAnd: Comparison = comparison('logicalAnd', 'logicalAnd');
/** Anything but 0 counts as true. */
export const logicalOr: Comparison = comparison('logicalOr', 'logicalOr');
/** True where `x` is 0. */
export const logicalNot: Predicate = predicate('logicalNot', (x) => map('eq', 'bool', [x, 0]));

/** True where `x` is NaN. */
const isNan: Predicate = predicate('isNaN', (x) => map('ne', 'bool', [x, x]));
/** True where `x` is neither infinite nor NaN. */
const isFiniteValue: Predicate = predicate('isFinite', (x) =>
  isFloat(x.dtype) ? map('isFinite', 'bool', [x]) : map('eq', 'bool', [x, x]),
);

export { isFiniteValue as isFinite, isNan as isNaN };

export interface CloseOptions {
  /** Default 1e-5. */
  rtol?: number;
  /** Default 1e-8. */
  atol?: number;
  /** Whether NaN is close to NaN. Default false. */
  equalNan?: boolean;
}

/** Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere, after broadcasting. Waits for the GPU. */
export function allclose(a: AnyTensor, b: Operand<DType>, options?: CloseOptions): boolean {
  return operation('allclose', () => {
    const { rtol = 1e-5, atol = 1e-8, equalNan = false } = checkOptions(options, ['rtol', 'atol', 'equalNan']);
    checkTensor(a, 'the first input');
    // Large integers that differ may be one float.
    const difference = map('sub', checkOperands([a, b], true) === 'int32' ? 'int64' : 'float32', [a, b]);
    const other = typeof b === 'number' ? scalar(b, 'float32', a.device) : b;
    const bound = [map('abs', 'float32', [other]), checkNumber(rtol, 'rtol', 0), checkNumber(atol, 'atol', 0)];
    const isNear = le(map('abs', 'float32', [difference]), map('mulAdd', 'float32', bound));
    let isClose = logicalOr(eq(a, b), logicalAnd(isNear, isFiniteValue(difference)));
    if (checkBoolean(equalNan, 'equalNan')) isClose = logicalOr(isClose, logicalAnd(isNan(a), isNan(other)));
    return isClose.numel === 0 || item(reduce('min', isClose, rowMajor(isClose.ndim), 'bool'));
  });
}
