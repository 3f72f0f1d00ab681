// Norms whose statistics come from one sample.
import { checkBoolean, checkFloat, checkInteger, checkNumber, checkOptions, checkShape } from '../core/checks.js';
import { fail, formatShape, named } from '../core/errors.js';
import { product, rowMajor, type Shape, sameNumbers } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { ones, zeros } from '../ops/creation.js';
import { standardise } from '../ops/standardise.js';
import { reshape } from '../ops/views.js';
import { parameter } from './members.js';
import { Module } from './module.js';

function affineParameters(shape: Shape, affine: unknown, what: string): [Tensor, Tensor] | [] {
  return checkBoolean(affine, what) ? [parameter(ones(shape)), parameter(zeros(shape))] : [];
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
      checkFloat(x, 'the input');
      if (x.shape[1] !== this.channels) {
        fail('SHAPE', `expected the input to be [N, ${this.channels}, ...], got ${formatShape(x.shape)}`);
      }
      const grouped = [this.groups, this.channels / this.groups];
      const [weight, bias] = [this.weight, this.bias].map((vector) => vector && reshape(vector, [...grouped, 1]));
      const input = reshape(x, [x.size(0), ...grouped, product(x.shape.slice(2))]);
      return reshape(standardise(input, [2, 3], this.eps, weight, bias), x.shape);
    });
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
    this.shape = named('LayerNorm', () => checkShape(typeof shape === 'number' ? [shape] : shape, 1));
    [this.weight, this.bias] = named('LayerNorm', () =>
      affineParameters(this.shape, elementwiseAffine, 'elementwiseAffine'),
    );
  }

  forward(x: Tensor): Tensor {
    return operation('LayerNorm', () => {
      checkFloat(x, 'the input');
      const first = Math.max(0, x.ndim - this.shape.length);
      if (!sameNumbers(x.shape.slice(first), this.shape)) {
        fail('SHAPE', `expected the input to be [..., ${this.shape.join(', ')}], got ${formatShape(x.shape)}`);
      }
      return standardise(x, rowMajor(x.ndim).slice(first), this.eps, this.weight, this.bias);
    });
  }
}
