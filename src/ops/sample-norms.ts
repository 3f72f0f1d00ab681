// Norms whose statistics come from one sample. The statistics are float32, and the result is rounded once.
import { type Rule, record } from '../autograd/graph.js';
import { arranged, arrangedWeight } from '../core/arrange.js';
import {
  checkFloat,
  checkInteger,
  checkNumber,
  checkOptionalFloats,
  checkOptions,
  checkShape,
} from '../core/checks.js';
import { fail, formatShape } from '../core/errors.js';
import { Layout, type Order, product, rowMajor, type Shape, sameNumbers, withDimLast } from '../core/layout.js';
import { promoteFloats } from '../core/precision.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import type { FamilyScalars } from '../launch/families.js';
import { launch } from '../launch/launch.js';
import { standardise } from './standardise.js';
import { zeroRule } from './unary.js';

export interface SampleNormOptions {
  weight?: Tensor;
  bias?: Tensor;
  /** Default 1e-5. */
  eps?: number;
}

/** native/core/families/sample_norm.h says why. */
const longestRow = 4096;

type Problem = FamilyScalars<'layerNormBackward'> | FamilyScalars<'groupNormBackward'>;
type Checked = SampleNormOptions & { eps: number };

interface Saved {
  problem: Problem;
  order: Order;
  x: Tensor;
  weight: Tensor | undefined;
  mean: Tensor;
  invStd: Tensor;
}

const sampleNormRule: Rule<Saved> = (upstream, { problem, order, x, weight, mean, invStd }, wants) => {
  if (x.numel === 0) return zeroRule(upstream, {}, wants);
  const [forX, forWeight, forBias] = wants;
  const summed = forWeight ?? forBias;
  const [gradWeight, gradBias] = [0, 1].map(() => summed && empty(Layout.dense(summed.shape), 'float32', x.device));
  const gradX = empty(Layout.dense(x.sizes, order), forX?.dtype ?? x.dtype, x.device);
  const gradient = arranged(upstream, upstream.dtype, order);
  const operands = { x, gradient, weight, mean, invStd, gradX, gradWeight, gradBias };
  if ('rows' in problem) launch('layerNormBackward', problem, operands);
  else launch('groupNormBackward', problem, operands);
  return [gradX, gradWeight, gradBias];
};

function normalise(input: Tensor, problem: Problem, order: Order, options: Checked): Tensor {
  const inputs = [input, options.weight, options.bias];
  const x = arranged(input, input.dtype, order);
  const [weight, bias] = inputs.slice(1).map((each) => each && arrangedWeight(each, 'float32', rowMajor(each.ndim)));
  const y = empty(Layout.dense(x.sizes, order), promoteFloats(inputs) ?? x.dtype, x.device);
  const statistics = Layout.dense('rows' in problem ? [problem.rows] : x.sizes.slice(0, 2));
  const [mean, invStd] = [empty(statistics, 'float32', x.device), empty(statistics, 'float32', x.device)];
  const [operands, { eps }] = [{ x, weight, bias, y, mean, invStd }, options];
  if (y.numel > 0 && 'rows' in problem) launch('layerNorm', { ...problem, eps }, operands);
  if (y.numel > 0 && 'images' in problem) launch('groupNorm', { ...problem, eps }, operands);
  return record(y, inputs, sampleNormRule, { problem, order, x, weight, mean, invStd });
}

function checkNorm(x: Tensor, parameterShape: Shape, options: SampleNormOptions | undefined): Checked {
  const { weight, bias, eps = 1e-5 } = checkOptions(options, ['weight', 'bias', 'eps']);
  checkOptionalFloats(weight, 'the weight', parameterShape, x);
  checkOptionalFloats(bias, 'the bias', parameterShape, x);
  return { weight, bias, eps: checkNumber(eps, 'eps', 0) };
}

export function checkNormalisedShape(shape: number | readonly number[]): number[] {
  return checkShape(typeof shape === 'number' ? [shape] : shape, 1);
}

/** `(x - mean) / sqrt(variance + eps) * weight + bias` over the trailing dims, which have `shape`, as the parameters do. */
export function layerNorm(x: Tensor, shape: number | readonly number[], options?: SampleNormOptions): Tensor {
  return operation('layerNorm', () => {
    checkFloat(x, 'the input');
    const sizes = checkNormalisedShape(shape);
    const first = Math.max(0, x.ndim - sizes.length);
    if (!sameNumbers(x.sizes.slice(first), sizes)) {
      fail('SHAPE', `expected the input to be [..., ${sizes.join(', ')}], got ${formatShape(x.shape)}`);
    }
    const checked = checkNorm(x, sizes, options);
    const [dims, length] = [rowMajor(x.ndim).slice(first), product(sizes)];
    if (length > longestRow) return standardise(x, dims, checked.eps, checked.weight, checked.bias);
    const order = [...x.layout.order.filter((dim) => dim < first), ...dims];
    return normalise(x, { rows: x.numel / length, length }, order, checked);
  });
}

function normaliseGroups(x: Tensor, groups: number, options: SampleNormOptions | undefined): Tensor {
  const channels = x.size(1);
  const images = { batch: x.size(0), pixels: product(x.sizes.slice(2)), channels, groups };
  return normalise(x, { images }, withDimLast(x.ndim, 1), checkNorm(x, [channels], options));
}

/** Normalises each sample of [N, C, ...] over groups of channels. The parameters are [C], and the result channels-last. */
export function groupNorm(x: Tensor, groups: number, options?: SampleNormOptions): Tensor {
  return operation('groupNorm', () => {
    checkFloat(x, 'the input');
    if (x.ndim < 2) fail('SHAPE', `expected the input to be [N, C, ...], got ${formatShape(x.shape)}`);
    if (x.size(1) % checkInteger(groups, 'the group count', 1) !== 0)
      fail('SHAPE', `${groups} groups do not divide the channels of ${formatShape(x.shape)}`);
    return normaliseGroups(x, groups, options);
  });
}

/** `groupNorm` with a group for each channel. It keeps no running statistics. */
export function instanceNorm(x: Tensor, options?: SampleNormOptions): Tensor {
  return operation('instanceNorm', () => {
    checkFloat(x, 'the input');
    if (product(x.sizes.slice(2)) === 1)
      fail('SHAPE', `expected [N, C, ...] with more than one value a channel, got ${formatShape(x.shape)}`);
    return normaliseGroups(x, x.size(1), options);
  });
}
