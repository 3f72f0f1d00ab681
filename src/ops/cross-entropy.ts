import { needsGrad, type Rule, record } from '../autograd/graph.js';
import { arranged, floatVector, reshapeNoGrad } from '../core/arrange.js';
import { checkInteger, checkNumber, checkOptionalVector, checkShapeOf } from '../core/checks.js';
import { type DType, type FloatType, isFloat } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { gatherNoGrad } from '../core/index-kernels.js';
import { Layout, replaced } from '../core/layout.js';
import { keptShape, linesOf, reduce } from '../core/lines.js';
import { map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import { launch } from '../launch/launch.js';
import { add, div, mul } from './binary.js';
import { to } from './convert.js';
import { checkLoss, type LossOptions, reduced } from './losses.js';
import { sum } from './reductions.js';
import { softmaxAs } from './softmax.js';
import { neg } from './unary.js';

export interface CrossEntropyOptions extends LossOptions {
  /** The share of each target that is spread over all classes. */
  labelSmoothing?: number;
  /** A label that gives no loss and does not count towards the mean. Default -100. */
  ignoreIndex?: number;
  /** One for each class. With class indices, the mean divides by the total of their weights. */
  weight?: Tensor;
}

interface Labelled {
  input: Tensor;
  target: AnyTensor;
  dim: number;
  ignoreIndex: number;
  smoothing: number;
  weights: Tensor | undefined;
}

/** The losses, or given their gradient, that of the input. */
function launchLabelled(loss: Labelled, dtype: FloatType, upstream?: Tensor): Tensor {
  const { input, target, dim, ignoreIndex, smoothing, weights } = loss;
  const { data, order, lines } = linesOf(input, [dim]);
  const kept = keptShape(input.shape, [dim]);
  const perLine = (x: AnyTensor): AnyTensor => arranged(reshapeNoGrad(x, kept), x.dtype, order);
  const [labels, gradient] = [perLine(target), upstream && perLine(upstream)];
  const out = empty(Layout.dense(upstream ? input.shape : kept, order), dtype, input.device);
  if (out.numel > 0)
    launch(
      'softmax',
      { kind: 'crossEntropy', lines, ignoreIndex, smoothing },
      { x: data, labels, weights, gradient, out },
    );
  return upstream ? out : reshapeNoGrad(out, target.shape);
}

const labelledRule: Rule<Labelled> = (gradient, saved, [want]) => [want && launchLabelled(saved, want.dtype, gradient)];

/** The count of the labels that are not ignored, or the total of their weights. 1 in place of 0. */
function divisorOf({ target, ignoreIndex, weights }: Labelled): Tensor<'int32' | FloatType> {
  const labels = reshapeNoGrad(target, [target.numel]);
  const isCounted = map('ne', 'bool', [labels, ignoreIndex]);
  if (weights === undefined)
    return map('maximum', 'int32', [reshapeNoGrad(reduce('sum', isCounted, [0], 'int32'), []), 1]);
  const shares = gatherNoGrad(
    weights,
    0,
    map('where', labels.dtype === 'int64' ? 'int64' : 'int32', [isCounted, labels, -1]),
    0,
  );
  const total = reshapeNoGrad(reduce('sum', shares, [0], 'float32'), []);
  return map('where', 'float32', [total, total, 1]);
}

/** For logits of [N, C, ...] or [C]. The target holds class indices, or floats of the input's shape: probabilities. */
export function crossEntropy(
  input: Tensor,
  target: Tensor<Exclude<DType, 'bool'>>,
  options?: CrossEntropyOptions,
): Tensor {
  return operation('crossEntropy', () => {
    const given = checkLoss(input, target, options, 'labelSmoothing', 'ignoreIndex', 'weight');
    const { labelSmoothing = 0, ignoreIndex = -100, reduction = 'mean' } = given;
    const smoothing = checkNumber(labelSmoothing, 'labelSmoothing', 0, 1);
    checkInteger(ignoreIndex, 'ignoreIndex');
    const dim = input.ndim > 1 ? 1 : 0;
    const classes = input.shape[dim];
    if (!classes) fail('SHAPE', `expected logits of [N, C, ...] or [C], got ${formatShape(input.shape)}`);
    checkOptionalVector(given.weight, 'the weight', classes, input);
    if (needsGrad(given.weight)) fail('AUTOGRAD', 'the weight gets no gradient; detach() it');
    const weights = floatVector(given.weight);

    if (isFloat(target.dtype) && target.ndim === input.ndim) {
      checkShapeOf(target, 'a target of probabilities', input.shape);
      const smoothed = add(mul(to(target, 'float32'), 1 - smoothing), smoothing / classes);
      const weighted = weights ? mul(smoothed, reshapeNoGrad(weights, input.sizes.slice(dim).fill(1, 1))) : smoothed;
      return reduced(neg(sum(mul(softmaxAs('logSoftmax', input, dim, 'float32'), weighted), { dim })), given);
    }
    if (isFloat(target.dtype) || (target.dtype as DType) === 'bool') {
      fail('DTYPE', `expected class indices to be int32, int64 or uint8, got ${target.dtype}`);
    }
    checkShapeOf(target, `the target, for logits of ${formatShape(input.shape)},`, replaced(input.shape, dim));
    const loss = { input, target, dim, ignoreIndex, smoothing, weights };
    const losses = record(launchLabelled(loss, 'float32'), [input], labelledRule, loss);
    return reduction === 'mean' ? div(sum(losses), divisorOf(loss)) : reduced(losses, given);
  });
}
