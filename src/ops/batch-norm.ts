import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { arranged, floatVector } from '../core/arrange.js';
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
import { copyInto, filled } from '../core/map.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import { type FusedActivation, isRectifier } from '../launch/activations.js';
import type { FamilyOperands } from '../launch/families.js';
import { launch } from '../launch/launch.js';
import { type Activation, checkActivation } from './activations.js';
import { type Conv2dOptions, convolveWithMoments } from './conv.js';
import { checkWritable } from './convert.js';
import { type GatherRanks, gatherMoments, sumsAcrossRanks } from './synchronised-norm.js';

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

const normRule: Rule<Saved> = (upstream, saved, [forX, forWeight, forBias, forResidual]) => {
  const { x, gatherRanks, moments, activation, training, rows } = saved;
  const gradient = arranged(upstream, x.dtype, withDimLast(x.ndim, 1));
  const allocate = (want: Want | undefined): Tensor | undefined => want && empty(x.layout, want.dtype, x.device);
  const gradX = allocate(forX);
  const ownResidual = activation.kind === 'none' ? undefined : allocate(forResidual);
  const computeSums = training || forWeight !== undefined || forBias !== undefined;
  const { channels, residual, mask, weight, bias, mean, invStd } = saved;
  const differentiate = (outputs: Partial<FamilyOperands<'normBackward'>>): void => {
    if (rows === 0) return;
    launch(
      'normBackward',
      { rows, channels, training, activation, roundsSteps: false },
      { x, gradient, residual, mask, weight, bias, mean, invStd, ...outputs },
    );
  };

  const sums = computeSums ? { gradWeight: channelVector(x), gradBias: channelVector(x) } : undefined;
  if (rows === 0) for (const each of Object.values(sums ?? {})) copyInto(each, 0);
  if (gatherRanks && moments && forX && sums) {
    differentiate(sums);
    const totals = sumsAcrossRanks(gatherRanks, moments, sums, rows);
    differentiate({
      givenGradWeight: totals.gradWeight,
      givenGradBias: totals.gradBias,
      gradX,
      gradResidual: ownResidual,
    });
  } else {
    differentiate({ ...sums, gradX, gradResidual: ownResidual });
  }
  return [gradX, sums?.gradWeight, sums?.gradBias, ownResidual ?? gradient];
};

function checkNorm(x: Tensor, options: BatchNormOptions | undefined) {
  const names = ['weight', 'bias', 'runningMean', 'runningVar'] as const;
  const given = checkOptions(options, [...names, 'training', 'momentum', 'eps', 'residual', 'activation']);
  const { training = false, momentum = 0.1, eps = 1e-5, residual, runningMean, runningVar } = given;
  checkFloat(x, 'the input');
  if (x.ndim < 2 || x.sizes[1] === 0)
    fail('SHAPE', `expected the input to be [N, C, ...], got ${formatShape(x.shape)}`);
  for (const name of names) checkOptionalVector(given[name], name, x.size(1), x);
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
  const running = [given.runningMean, given.runningVar];
  const [runningMean, runningVar] = running.map((vector) => vector && arranged(vector, 'float32'));
  const moments = gatherRanks ? gatherMoments(gatherRanks, x, known) : known;
  const masks = residual !== undefined && isRectifier(activation.kind) && inputs.some(needsGrad);
  const mask = masks ? empty(Layout.dense([rows, Math.ceil(channels / 8)]), 'uint8', x.device) : undefined;
  const [weight, bias, mean, invStd] = [
    floatVector(given.weight),
    floatVector(given.bias),
    channelVector(x),
    channelVector(x),
  ];
  const y = empty(Layout.dense(x.sizes, order), x.dtype, x.device);

  const statistics = !training ? 'running' : moments ? 'given' : 'batch';
  const parts = moments?.size(0) ?? 0;
  const forward = (count: number, perRow: { x: Tensor; y: Tensor; residual?: Tensor; mask?: Tensor<'uint8'> }): void =>
    launch(
      'normForward',
      { statistics, rows: count, channels, parts, momentum, eps, activation, roundsSteps: false },
      {
        weight,
        bias,
        moments,
        mean,
        invStd,
        ...perRow,
        ...(training ? { runningMean, runningVar } : { fixedMean: runningMean, fixedVar: runningVar }),
      },
    );
  if (rows > 0) {
    forward(rows, { x, y, residual, mask });
  } else if (gatherRanks && parts > 0) {
    // A rank with no samples still follows the others' running statistics, so it normalises a row that nobody reads.
    const row = filled(Layout.dense([1, channels]), x.dtype, x.device, 0);
    forward(1, { x: row, y: empty(row.layout, x.dtype, x.device) });
  }
  for (const [index, updated] of (training ? [runningMean, runningVar] : []).entries()) {
    if (updated !== running[index]) copyInto(running[index] as Tensor, updated as Tensor);
  }

  return record(y, inputs, normRule, {
    rows,
    channels,
    activation,
    x,
    mask,
    weight,
    bias,
    mean,
    invStd,
    training,
    gatherRanks,
    moments: gatherRanks && moments,
    residual: masks || activation.kind === 'none' ? undefined : residual,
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

/** `batchNorm(conv2d(...))`, with the batch's statistics taken while the convolution writes its result. */
export function convBatchNorm(
  x: Tensor,
  weight: Tensor,
  convOptions?: Conv2dOptions,
  normOptions?: BatchNormOptions,
): Tensor {
  return operation('convBatchNorm', () => {
    const { output, moments } = convolveWithMoments(x, weight, convOptions, normOptions?.training === true);
    return normalise(output, normOptions, moments);
  });
}
