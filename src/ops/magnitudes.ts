// Reductions that are built from others. Each works in float32, and rounds its result once.
import { within } from '../context.js';
import { checkFloat, checkNumber, checkNumeric, checkOptions, checkSameDevice } from '../core/checks.js';
import { isFloat, type NumericType, type Promoted } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { broadcastShapes, product, rowMajor } from '../core/layout.js';
import { sensitiveDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { add, clamp, div, maskedFill, mul, pow, sub } from './binary.js';
import { clone, detach, to } from './convert.js';
import { eq, isFinite as isFiniteValue, logicalNot } from './logic.js';
import { matmul } from './matmul.js';
import { cat } from './rearrange.js';
import { checkReduction, max, mean, type ReduceOptions, sum, type VarianceOptions, variance } from './reductions.js';
import { abs, sqrt, square } from './unary.js';
import { permute, reshape, split, transpose, unsqueeze } from './views.js';

/** Float32 for every float, and int32, which wraps, for the rest. 1 over no elements. */
export function prod<D extends NumericType>(x: Tensor<D>, options?: ReduceOptions): Tensor<NoInfer<Promoted<D>>> {
  return operation('prod', () => {
    checkNumeric(x, 'the input');
    const { dims, count, shape } = checkReduction(x, options);
    const wide: Tensor<NumericType> = to(x, isFloat(x.dtype) ? 'float32' : 'int32');
    if (count === 0) return add(sum(wide, options), 1);
    const others = rowMajor(x.ndim).filter((dim) => !dims.includes(dim));
    let factors = reshape(permute(wide, [...dims, ...others]), [count, product(shape)]);
    // By halves. The gradient then needs no division, which a zero would spoil.
    for (let left = count; left > 1; left = factors.size(0)) {
      const [first, second, odd] = split(factors, [Math.floor(left / 2), Math.floor(left / 2), left % 2]);
      factors = left % 2 === 0 ? mul(first, second) : cat([mul(first, second), odd]);
    }
    return reshape(count === 1 ? clone(factors) : factors, shape);
  }) as Tensor<Promoted<D>>;
}

/** At 0, where a root's slope is infinite, the gradient is 0. */
function root(total: Tensor, p: number): Tensor {
  const isZero = eq(total, 0);
  const safe = maskedFill(total, isZero, 1);
  return maskedFill(p === 2 ? sqrt(safe) : pow(safe, 1 / p), isZero, 0);
}

/** The square root of `variance`. Where it is 0, so is the gradient. Float32 inside autocast. */
export function std(x: Tensor<NumericType>, options?: VarianceOptions): Tensor {
  return operation('std', () => {
    checkNumeric(x, 'the input');
    return to(root(variance(to(x, 'float32'), options), 2), sensitiveDtype(x));
  });
}

export interface PowerOption {
  /** From 1 to Infinity. Default 2. */
  p?: number;
}

export interface NormOptions extends ReduceOptions, PowerOption {}

function checkPower(p: unknown = 2): number {
  return checkNumber(p, 'p', 1, Infinity);
}

function magnitude(x: Tensor, p: number, options: ReduceOptions): Tensor {
  if (p === Infinity) return max(abs(x), { ...options, initial: 0 });
  if (p === 1) return sum(abs(x), options);
  return root(sum(p === 2 ? square(x) : pow(abs(x), p), options), p);
}

/** `sum(abs(x) ** p) ** (1 / p)`. Where it is 0, so is the gradient. Float32 inside autocast. */
export function norm(x: Tensor, options?: NormOptions): Tensor {
  return operation('norm', () => {
    checkFloat(x, 'the input');
    const { p, ...reduction } = checkOptions(options, ['p', 'dim', 'keepdim']);
    return to(magnitude(to(x, 'float32'), checkPower(p), reduction), sensitiveDtype(x));
  });
}

export interface NormalizeOptions extends PowerOption {
  /** Default 1. */
  dim?: number | readonly number[];
  /** Default 1e-12. */
  eps?: number;
}

/** `x / max(norm(x), eps)` along `dim`, in x's dtype. */
export function normalize(x: Tensor, options?: NormalizeOptions): Tensor {
  return operation('normalize', () => {
    checkFloat(x, 'the input');
    const { p, dim = 1, eps = 1e-12 } = checkOptions(options, ['p', 'dim', 'eps']);
    const wide = to(x, 'float32');
    const length = magnitude(wide, checkPower(p), { dim, keepdim: true });
    return to(div(wide, clamp(length, { min: checkNumber(eps, 'eps', 0) })), x.dtype);
  });
}

/** Euclidean distances come from a matmul past both of these. */
const [mostDifferences, mostCoordinates] = [2 ** 24, 16];

/** |a|² + |b|² - 2 a·b, about the points' mean so that less cancels. */
function euclideanByProduct(a: Tensor, b: Tensor): Tensor {
  const middle = mean(detach(b), { dim: -2, keepdim: true });
  const centre = maskedFill(middle, logicalNot(isFiniteValue(middle)), 0);
  const [rows, columns] = [sub(a, centre), transpose(sub(b, centre), -2, -1)];
  const squares = add(sum(square(rows), { dim: -1, keepdim: true }), sum(square(columns), { dim: -2, keepdim: true }));
  const products = within({ autocast: undefined }, () => matmul(mul(rows, 2), columns));
  return root(clamp(sub(squares, products), { min: 0 }), 2);
}

/** The `norm` of each pair's difference: [..., n, d] and [..., m, d] give [..., n, m]. Float32 inside autocast. */
export function cdist(a: Tensor, b: Tensor, options?: PowerOption): Tensor {
  return operation('cdist', () => {
    checkFloat(a, 'the first points');
    checkFloat(b, 'the second points');
    checkSameDevice(a, b);
    const p = checkPower(checkOptions(options, ['p']).p);
    if (a.ndim < 2 || b.ndim < 2 || a.size(-1) !== b.size(-1))
      fail('SHAPE', `expected [..., n, d] and [..., m, d], got ${formatShape(a.shape)} and ${formatShape(b.shape)}`);
    const pairs = product(broadcastShapes(a.sizes.slice(0, -2), b.sizes.slice(0, -2))) * a.size(-2) * b.size(-2);
    const [rows, columns] = [to(a, 'float32'), to(b, 'float32')];
    const distances =
      p === 2 && a.size(-1) > mostCoordinates && pairs * a.size(-1) > mostDifferences
        ? euclideanByProduct(rows, columns)
        : magnitude(sub(unsqueeze(rows, -2), unsqueeze(columns, -3)), p, { dim: -1 });
    return to(distances, sensitiveDtype(a, b));
  });
}
