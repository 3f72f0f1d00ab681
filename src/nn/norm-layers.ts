// Norms whose statistics come from one sample.
import { checkBoolean, checkFloat, checkInteger, checkNumber, checkOptions, checkRank } from '../core/checks.js';
import { fail, formatShape, named } from '../core/errors.js';
import type { Shape } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { ones, zeros } from '../ops/creation.js';
import { checkNormalisedShape, groupNorm, instanceNorm, layerNorm } from '../ops/sample-norms.js';
import { type AxisCount, spellings } from '../ops/window.js';
import { parameter } from './members.js';
import { Module } from './module.js';

function affineParameters(shape: Shape, affine: unknown, what: string): [Tensor, Tensor] | [] {
  return checkBoolean(affine, what) ? [parameter(ones(shape)), parameter(zeros(shape))] : [];
}

function checkChannels(x: Tensor, channels: number): void {
  checkFloat(x, 'the input');
  if (x.shape[1] !== channels)
    fail('SHAPE', `expected the input to be [N, ${channels}, ...], got ${formatShape(x.shape)}`);
}

/** Normalises each sample of [N, C, ...] over groups of channels. */
export class GroupNorm extends Module {
  weight: Tensor | undefined;
  bias: Tensor | undefined;
  eps: number;

  constructor(
    readonly groups: number,
    readonly channels: number,
    options?: { eps?: number; affine?: boolean },
  ) {
    super();
    const { eps = 1e-5, affine = true } = named('GroupNorm', () => checkOptions(options, ['eps', 'affine']));
    this.eps = eps;
    [this.weight, this.bias] = named('GroupNorm', () => {
      checkNumber(eps, 'eps', 0);
      if (checkInteger(channels, 'the channel count', 1) % checkInteger(groups, 'the group count', 1) !== 0) {
        fail('ARGUMENT', `${groups} groups do not divide ${channels} channels`);
      }
      return affineParameters([channels], affine, 'affine');
    });
  }

  forward(x: Tensor): Tensor {
    return operation('GroupNorm', () => {
      checkChannels(x, this.channels);
      return groupNorm(x, this.groups, { weight: this.weight, bias: this.bias, eps: this.eps });
    });
  }
}

export interface InstanceNormOptions {
  /** Default 1e-5. */
  eps?: number;
  /** Whether there are a weight and a bias. Default false. */
  affine?: boolean;
}

/** Normalises each channel of each sample, in training and in eval mode alike. */
export abstract class InstanceNorm extends Module {
  weight: Tensor | undefined;
  bias: Tensor | undefined;
  eps: number;
  readonly #axes: AxisCount;

  protected constructor(
    axes: AxisCount,
    readonly channels: number,
    options?: InstanceNormOptions,
  ) {
    super();
    const name = `InstanceNorm${axes}d`;
    const { eps = 1e-5, affine = false } = named(name, () => checkOptions(options, ['eps', 'affine']));
    this.#axes = axes;
    this.eps = named(name, () => checkNumber(eps, 'eps', 0));
    [this.weight, this.bias] = named(name, () =>
      affineParameters([checkInteger(channels, 'the channel count', 1)], affine, 'affine'),
    );
  }

  forward(x: Tensor): Tensor {
    return operation(`InstanceNorm${this.#axes}d`, () => {
      checkChannels(x, this.channels);
      checkRank(x, 'the input', this.#axes + 2, spellings[this.#axes].input);
      return instanceNorm(x, { weight: this.weight, bias: this.bias, eps: this.eps });
    });
  }
}

/** Instance norm of [N, C, L]. */
export class InstanceNorm1d extends InstanceNorm {
  constructor(channels: number, options?: InstanceNormOptions) {
    super(1, channels, options);
  }
}

/** Instance norm of [N, C, H, W]. */
export class InstanceNorm2d extends InstanceNorm {
  constructor(channels: number, options?: InstanceNormOptions) {
    super(2, channels, options);
  }
}

/** Instance norm of [N, C, D, H, W]. */
export class InstanceNorm3d extends InstanceNorm {
  constructor(channels: number, options?: InstanceNormOptions) {
    super(3, channels, options);
  }
}

/** Normalises over the trailing dims, which have `shape`. */
export class LayerNorm extends Module {
  weight: Tensor | undefined;
  bias: Tensor | undefined;
  eps: number;
  readonly shape: readonly number[];

  constructor(shape: number | readonly number[], options?: { eps?: number; elementwiseAffine?: boolean }) {
    super();
    const given = named('LayerNorm', () => checkOptions(options, ['eps', 'elementwiseAffine']));
    const { eps = 1e-5, elementwiseAffine = true } = given;
    this.eps = named('LayerNorm', () => checkNumber(eps, 'eps', 0));
    this.shape = named('LayerNorm', () => checkNormalisedShape(shape));
    [this.weight, this.bias] = named('LayerNorm', () =>
      affineParameters(this.shape, elementwiseAffine, 'elementwiseAffine'),
    );
  }

  forward(x: Tensor): Tensor {
    return operation('LayerNorm', () =>
      layerNorm(x, this.shape, { weight: this.weight, bias: this.bias, eps: this.eps }),
    );
  }
}
