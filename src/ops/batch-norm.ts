import { checkUnread, computedOnce, isReplaying, noteUpdate } from '../autograd/checkpoint.js';
import { passSpansRanks } from '../autograd/engine.js';
import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { arranged, floatVector, narrowed, reshaped } from '../core/arrange.js';
import {
  checkBoolean,
  checkFloat,
  checkNumber,
  checkOptionalVector,
  checkOptions,
  checkSameDevice,
  checkShapeOf,
} from '../core/checks.js';
import { fail, formatShape } from '../core/errors.js';
import { Layout, withDimLast } from '../core/layout.js';
import { reduce } from '../core/lines.js';
import { copyInto, filled, map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import { type FusedActivation, normBackward, normForward, normMoments } from '../native/network-kernels.js';
import { type Activation, checkActivation } from './activations.js';
import { type Conv2dOptions, convolveWithMoments } from './conv.js';
import { checkWritable } from './convert.js';

export interface BatchNormOptions {
  weight?: Tensor;
  bias?: Tensor;
  runningMean?: Tensor;
  runningVar?: Tensor;
  /** Default false, which normalises by the running statistics. */
  training?: boolean;
  /** Default 0.1. */
  momentum?: number;
  /** Default 1e-5. */
  eps?: number;
  /** Added before the activation. */
  residual?: Tensor;
  activation?: Activation;
}

/**
 * Stacks every rank's [1, ...] float32 tensor along dim 0, so that statistics can span the ranks' batches. Forward also
 * says how many `values` a channel has on this rank, and gets an empty stack if no rank has any.
 */
export type GatherRanks = (local: Tensor, values?: number) => Tensor;

interface Saved {
  rows: number;
  channels: number;
  training: boolean;
  activation: FusedActivation;
  x: Tensor;
  residual: Tensor | undefined;
  mask: Tensor<'uint8'> | undefined;
  weight: Tensor | undefined;
  bias: Tensor | undefined;
  mean: Tensor;
  invStd: Tensor;
  gatherRanks: GatherRanks | undefined;
  /** Every rank's moments. */
  moments: Tensor | undefined;
}

function channelVector(x: Tensor): Tensor {
  return empty(Layout.dense([x.size(1)]), 'float32', x.device);
}

/**
 * The two sums over all ranks, scaled for a kernel that divides by this rank's rows. Under `grad`, the other ranks' sums
 * are zero, as their outputs are no part of what is being differentiated.
 */
function sumsAcrossRanks(gatherRanks: GatherRanks, moments: Tensor, local: Tensor[], rows: number): Tensor[] {
  const channels = moments.size(2);
  const both = empty(Layout.dense([1, 2, channels]), 'float32', moments.device);
  for (const [index, sums] of local.entries()) copyInto(narrowed(both, 1, index, 1), sums);
  const totals = reduce('sum', passSpansRanks() ? gatherRanks(both) : both, [0], 'float32', { scale: rows });
  const count = reduce('sum', narrowed(moments, 1, 0, 1), [0], 'float32');
  return [0, 1].map((index) => reshaped(map('div', 'float32', [narrowed(totals, 1, index, 1), count]), [channels]));
}

const normRule: Rule<Saved> = (upstream, saved, [forX, forWeight, forBias, forResidual]) => {
  const { x, gatherRanks, moments, activation, training, rows } = saved;
  const gradient = arranged(upstream, x.dtype, withDimLast(x.ndim, 1));
  const allocate = (want: Want | undefined): Tensor | undefined => want && empty(x.layout, want.dtype, x.device);
  const gradX = allocate(forX);
  const ownResidual = activation.kind === 'none' ? undefined : allocate(forResidual);
  const [gradWeight, gradBias] = [channelVector(x), channelVector(x)];
  const computeSums = training || forWeight !== undefined || forBias !== undefined;
  const call = { training, computeSums, gradient, gradWeight, gradBias, gradX, gradResidual: ownResidual };

  if (rows === 0) for (const sums of [gradWeight, gradBias]) copyInto(sums, 0);
  if (gatherRanks && moments && forX) {
    if (rows > 0) normBackward(saved, { ...call, gradX: undefined, gradResidual: undefined });
    const [allWeight, allBias] = sumsAcrossRanks(gatherRanks, moments, [gradWeight, gradBias], rows) as [
      Tensor,
      Tensor,
    ];
    if (rows > 0) normBackward(saved, { ...call, gradWeight: allWeight, gradBias: allBias, computeSums: false });
  } else if (rows > 0) {
    normBackward(saved, call);
  }
  return [gradX, gradWeight, gradBias, ownResidual ?? gradient];
};

function checkNorm(x: Tensor, options: BatchNormOptions | undefined) {
  const names = ['weight', 'bias', 'runningMean', 'runningVar'] as const;
  const given = checkOptions(options, [...names, 'training', 'momentum', 'eps', 'residual', 'activation']);
  const { training = false, momentum = 0.1, eps = 1e-5, residual, runningMean, runningVar } = given;
  checkFloat(x, 'the input');
  if (x.ndim < 2 || x.sizes[1] === 0)
    fail('SHAPE', `expected the input to be [N, C, ...], got ${formatShape(x.shape)}`);
  for (const name of names) {
    const check = () => checkOptionalVector(given[name], name, x.size(1), x);
    if (training === true && name.startsWith('running')) checkUnread(check);
    else check();
  }
  if (residual !== undefined) {
    checkFloat(residual, 'the residual');
    checkShapeOf(residual, 'the residual', x.sizes);
    checkSameDevice(x, residual);
  }
  if ((runningMean === undefined) !== (runningVar === undefined))
    fail('ARGUMENT', 'runningMean and runningVar go together');
  if (!checkBoolean(training, 'training') && runningMean === undefined) {
    fail('ARGUMENT', 'expected runningMean and runningVar, or { training: true }');
  }
  if (training)
    for (const running of [runningMean, runningVar]) if (running) checkWritable(running, 'a running statistic');
  checkNumber(momentum, 'momentum', 0, 1);
  checkNumber(eps, 'eps', 0);
  return { given, training, momentum, eps, activation: checkActivation(given.activation) };
}

function localMoments(x: Tensor): Tensor {
  const layout = Layout.dense([1, 3, x.size(1)]);
  if (x.numel === 0) return filled(layout, 'float32', x.device, 0);
  const moments = empty(layout, 'float32', x.device);
  normMoments(x.numel / x.size(1), x.size(1), x, moments);
  return moments;
}

/** `batchNorm`, with this batch's moments if they are already known, and across ranks if there is a way to reach them. */
export function normalise(
  input: Tensor,
  options: BatchNormOptions | undefined,
  known?: Tensor,
  ranks?: GatherRanks,
): Tensor {
  const { given, training, momentum, eps, activation } = checkNorm(input, options);
  const gatherRanks = training ? ranks : undefined;
  const channels = input.size(1);
  const rows = input.numel / channels;
  if (training && rows === 1 && gatherRanks === undefined) {
    fail('SHAPE', `training needs more than one value a channel, got shape ${formatShape(input.shape)}`);
  }

  const order = withDimLast(input.ndim, 1);
  const x = arranged(input, input.dtype, order);
  const residual = given.residual && arranged(given.residual, given.residual.dtype, order);
  const inputs = [input, given.weight, given.bias, given.residual];
  for (const statistic of [given.runningMean, given.runningVar]) if (training && statistic) noteUpdate(statistic);
  const running = training && isReplaying() ? [] : [given.runningMean, given.runningVar];
  const [runningMean, runningVar] = running.map((vector) => vector && arranged(vector, 'float32'));
  const moments = gatherRanks ? computedOnce(() => gatherRanks(known ?? localMoments(x), rows)) : known;
  // One bit an element is all that a ReLU's backward needs of the residual.
  const masks =
    residual !== undefined && activation.kind !== 'none' && activation.kind !== 'silu' && inputs.some(needsGrad);
  const mask = masks ? empty(Layout.dense([rows, Math.ceil(channels / 8)]), 'uint8', x.device) : undefined;
  const [weight, bias, mean, invStd] = [
    floatVector(given.weight),
    floatVector(given.bias),
    channelVector(x),
    channelVector(x),
  ];
  const y = empty(Layout.dense(x.sizes, order), x.dtype, x.device);

  const statistics = !training ? 'running' : moments ? 'given' : 'batch';
  const norm = {
    rows,
    channels,
    activation,
    x,
    residual,
    mask,
    weight,
    bias,
    mean,
    invStd,
    training,
    gatherRanks,
    moments,
  };
  const call = {
    statistics,
    momentum,
    eps,
    runningMean,
    runningVar,
    moments,
    parts: moments?.size(0) ?? 0,
    y,
  } as const;
  if (rows > 0) {
    normForward(norm, call);
  } else if (gatherRanks && call.parts > 0) {
    // A rank with no samples still follows the others' running statistics, so it normalises a row that nobody reads.
    const row = filled(Layout.dense([1, channels]), x.dtype, x.device, 0);
    const unread = empty(row.layout, x.dtype, x.device);
    normForward({ ...norm, rows: 1, x: row, residual: undefined, mask: undefined }, { ...call, y: unread });
  }
  for (const [index, updated] of (training ? [runningMean, runningVar] : []).entries()) {
    if (updated !== running[index]) copyInto(running[index] as Tensor, updated as Tensor);
    running[index]?.storage.markWritten();
  }

  return record(y, inputs, normRule, {
    ...norm,
    moments: gatherRanks && moments,
    residual: activation.kind === 'silu' ? residual : undefined,
  });
}

/**
 * `activation((x - mean) / sqrt(variance + eps) * weight + bias + residual)` for x of [N, C, ...], in x's dtype, with
 * float32 statistics. Training updates the running statistics in place, except those of a channel whose batch
 * statistics are not finite. Backward follows the mode that forward ran in.
 */
export function batchNorm(x: Tensor, options?: BatchNormOptions): Tensor {
  return operation('batchNorm', () => normalise(x, options));
}

export function convolveAndNormalise(
  x: Tensor,
  weight: Tensor,
  convOptions: Conv2dOptions | undefined,
  normOptions: BatchNormOptions | undefined,
  ranks?: GatherRanks,
): Tensor {
  const { output, moments } = convolveWithMoments(x, weight, convOptions, normOptions?.training === true);
  return normalise(output, normOptions, moments, ranks);
}

/** `batchNorm(conv2d(...))`, with the batch's statistics taken while the convolution writes its result. */
export function convBatchNorm(
  x: Tensor,
  weight: Tensor,
  convOptions?: Conv2dOptions,
  normOptions?: BatchNormOptions,
): Tensor {
  return operation('convBatchNorm', () => convolveAndNormalise(x, weight, convOptions, normOptions));
}
