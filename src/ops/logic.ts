import { checkTensor } from '../core/checks.js';
import { type DType, isFloat } from '../core/dtype.js';
import { map } from '../core/map.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { checkOperands, type Operand } from './operands.js';

/** Broadcasts. Integers are compared exactly, and anything with a float in float32. */
export type Comparison = (a: Operand<DType>, b: Operand<DType>) => Tensor<'bool'>;
export type Predicate = (x: AnyTensor) => Tensor<'bool'>;

function comparison(name: string, formula = name, swapped = false): Comparison {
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

export const eq: Comparison = comparison('eq');
export const ne: Comparison = comparison('ne');
export const lt: Comparison = comparison('lt');
export const le: Comparison = comparison('le');
export const gt: Comparison = comparison('gt', 'lt', true);
export const ge: Comparison = comparison('ge', 'le', true);
/** Anything but 0 counts as true. */
export const logicalAnd: Comparison = comparison('logicalAnd');
/** Anything but 0 counts as true. */
export const logicalOr: Comparison = comparison('logicalOr');
export const logicalNot: Predicate = predicate('logicalNot', (x) => map('eq', 'bool', [x, 0]));

const isNan: Predicate = predicate('isNaN', (x) => map('ne', 'bool', [x, x]));
const isFiniteValue: Predicate = predicate('isFinite', (x) =>
  isFloat(x.dtype) ? map('isFinite', 'bool', [x]) : map('eq', 'bool', [x, x]),
);

export { isFiniteValue as isFinite, isNan as isNaN };
