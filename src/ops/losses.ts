// Every loss is float32, whatever its inputs.
import { type Rule, record } from '../autograd/graph.js';
import { reshapeNoGrad } from '../core/arrange.js';
import {
  checkBoolean,
  checkBroadcastsTo,
  checkChoice,
  checkFloat,
  checkNumber,
  checkOptions,
  checkSameDevice,
  checkShapeOf,
  checkTensor,
} from '../core/checks.js';
import type { DType, FloatType } from '../core/dtype.js';
import { gatherNoGrad } from '../core/index-kernels.js';
import { type Coefficients, map, sequence } from '../core/map.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { softplus } from './activations.js';
import { add, div, maskedFill, mul, sub } from './binary.js';
import { to } from './convert.js';
import { eq } from './logic.js';
import { mean, sum } from './reductions.js';
import { exp, log, neg } from './unary.js';

export interface LossOptions {
  /** Default 'mean', which is 0 over no elements. */
  reduction?: 'mean' | 'sum' | 'none';
}

export function checkLoss<T extends LossOptions>(
  input: Tensor,
  target: AnyTensor,
  options?: T,
  ...extra: (keyof T & string)[]
): Partial<T> {
  const given = checkOptions(options, ['reduction', ...extra]);
  if (given.reduction !== undefined) checkChoice(given.reduction, 'reduction', ['mean', 'sum', 'none']);
  checkFloat(input, 'the input');
  checkTensor(target, 'the target');
  checkSameDevice(input, target);
  return given;
}

export function reduced(losses: Tensor, { reduction = 'mean' }: LossOptions): Tensor {
  if (reduction === 'none') return losses;
  return reduction === 'sum' || losses.numel === 0 ? sum(losses) : mean(losses);
}

interface Pointwise {
  formula: 'binaryCrossEntropy' | 'focalLoss' | 'smoothL1' | 'squaredError';
  coefficients?: Coefficients;
  input: Tensor;
  target: AnyTensor;
}

function targetGradient(
  gradient: Tensor,
  { formula, coefficients, input, target }: Pointwise,
  dtype: FloatType,
): Tensor {
  if (formula === 'binaryCrossEntropy') return map('subMul', dtype, [0, input, gradient]);
  if (formula === 'focalLoss') return map('focalTargetGradient', dtype, [gradient, input, target], coefficients);
  return map(`${formula}Gradient`, dtype, [gradient, target, input], coefficients);
}

const pointwiseRule: Rule<Pointwise> = (gradient, saved, [forInput, forTarget]) => [
  forInput &&
    map(`${saved.formula}Gradient`, forInput.dtype, [gradient, saved.input, saved.target], saved.coefficients),
  forTarget && targetGradient(gradient, saved, forTarget.dtype),
];

function pointwise(loss: Pointwise, options: LossOptions): Tensor {
  const { formula, coefficients, input, target } = loss;
  // Broadcasting here is nearly always a slip, such as [n, 1] against [n].
  checkShapeOf(target, 'the target', input.shape);
  return reduced(
    record(map(formula, 'float32', [input, target], coefficients), [input, target], pointwiseRule, loss),
    options,
  );
}

/** `(input - target)²` */
export function mseLoss(input: Tensor, target: Tensor<DType>, options?: LossOptions): Tensor {
  return operation('mseLoss', () =>
    pointwise({ formula: 'squaredError', input, target }, checkLoss(input, target, options)),
  );
}

export interface SmoothL1Options extends LossOptions {
  /** Where the loss turns from square to linear. Default 1; 0 gives the L1 loss. */
  beta?: number;
}

/** With d = |input - target|: `d < beta ? d² / (2 beta) : d - beta / 2`. */
export function smoothL1Loss(input: Tensor, target: Tensor<DType>, options?: SmoothL1Options): Tensor {
  return operation('smoothL1Loss', () => {
    const given = checkLoss(input, target, options, 'beta');
    const { beta = 1 } = given;
    return pointwise(
      { formula: 'smoothL1', coefficients: { alpha: 0, beta: checkNumber(beta, 'beta', 0) }, input, target },
      given,
    );
  });
}

/** `abs(input - target)` */
export function l1Loss(input: Tensor, target: Tensor<DType>, options?: LossOptions): Tensor {
  return operation('l1Loss', () => smoothL1Loss(input, target, { ...checkLoss(input, target, options), beta: 0 }));
}

export interface KlDivOptions {
  /** Default 'mean', over all elements. 'batchmean' divides the sum by the size of dim 0, which gives the divergence. */
  reduction?: LossOptions['reduction'] | 'batchmean';
  /** Whether the target holds logarithms too. Default false. */
  logTarget?: boolean;
}

/** `target * (log(target) - input)`, for an input of log-probabilities. A target of 0 gives 0. */
export function klDiv(input: Tensor, target: Tensor, options?: KlDivOptions): Tensor {
  return operation('klDiv', () => {
    const { reduction = 'mean', logTarget = false } = checkOptions(options, ['reduction', 'logTarget']);
    checkChoice(reduction, 'reduction', ['mean', 'batchmean', 'sum', 'none']);
    checkLoss(input, target);
    checkFloat(target, 'the target');
    checkShapeOf(target, 'the target', input.shape);
    const given = to(target, 'float32');
    const shares = checkBoolean(logTarget, 'logTarget') ? exp(given) : given;
    const isAbsent = eq(shares, 0);
    const logShares = logTarget ? given : log(maskedFill(given, isAbsent, 1));
    const losses = mul(shares, maskedFill(sub(logShares, input), isAbsent, 0));
    return reduction === 'batchmean' ? div(sum(losses), input.sizes[0] || 1) : reduced(losses, { reduction });
  });
}

export interface BinaryCrossEntropyOptions extends LossOptions {
  /** Multiplies each loss, and broadcasts to the input. */
  weight?: Tensor;
  /** Multiplies the term of the positives, and broadcasts to the input. */
  posWeight?: Tensor;
}

/** `-target * log(sigmoid(input)) - (1 - target) * log(1 - sigmoid(input))`, accurate for saturated logits. */
export function binaryCrossEntropyWithLogits(
  input: Tensor,
  target: Tensor<DType>,
  options?: BinaryCrossEntropyOptions,
): Tensor {
  return operation('binaryCrossEntropyWithLogits', () => {
    const given = checkLoss(input, target, options, 'weight', 'posWeight');
    const { weight, posWeight } = given;
    for (const [name, factor] of Object.entries({ weight, posWeight })) {
      if (factor === undefined) continue;
      checkFloat(factor, name);
      checkBroadcastsTo(factor, name, input.sizes);
    }
    const losses = posWeight
      ? withWeightedPositives(input, target, posWeight)
      : pointwise({ formula: 'binaryCrossEntropy', input, target }, { reduction: 'none' });
    return reduced(weight ? mul(losses, to(weight, 'float32')) : losses, given);
  });
}

function withWeightedPositives(input: Tensor, target: AnyTensor, posWeight: Tensor): Tensor {
  checkShapeOf(target, 'the target', input.shape);
  const [logits, shares] = [to(input, 'float32'), to(target, 'float32')];
  const positives = mul(mul(shares, to(posWeight, 'float32')), softplus(neg(logits)));
  return add(positives, mul(sub(1, shares), softplus(logits)));
}

export interface FocalLossOptions extends LossOptions {
  /** The weight of positives; negatives get 1 - alpha. Default 0.25, and -1 weighs both by 1. */
  alpha?: number;
  /** Default 2. */
  gamma?: number;
}

/** A comparison, which `compile` fuses into the loss, so that the one-hot target is then never stored. */
function isOfClass(labels: AnyTensor, input: Tensor): Tensor<'bool'> {
  checkShapeOf(labels, 'a target of class indices', input.sizes.slice(0, -1));
  const classes = sequence(input.size(-1), 'int32', input.device);
  // This gather changes no label, but refuses one that is out of range.
  const checked = gatherNoGrad(classes, 0, reshapeNoGrad(labels, [labels.numel]), -1);
  return map('eq', 'bool', [reshapeNoGrad(checked, [...labels.sizes, 1]), classes]);
}

/**
 * Binary cross-entropy on logits, times `(1 - p)^gamma`, where p is the probability given to the target. That has the
 * input's shape or, without its last dim, holds class indices, with -1 for none.
 */
export function sigmoidFocalLoss(input: Tensor, target: Tensor<DType>, options?: FocalLossOptions): Tensor {
  return operation('sigmoidFocalLoss', () => {
    const given = checkLoss(input, target, options, 'alpha', 'gamma');
    const { alpha = 0.25, gamma = 2 } = given;
    if (alpha !== -1) checkNumber(alpha, 'alpha, unless it is -1,', 0, 1);
    const coefficients = { alpha, beta: checkNumber(gamma, 'gamma', 0) };
    const holdsIndices = target.ndim === input.ndim - 1 && (target.dtype === 'int32' || target.dtype === 'int64');
    return pointwise(
      { formula: 'focalLoss', coefficients, input, target: holdsIndices ? isOfClass(target, input) : target },
      given,
    );
  });
}
