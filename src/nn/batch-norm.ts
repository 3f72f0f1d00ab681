import { checkBoolean, checkFloat, checkInteger, checkNumber, checkOptions } from '../core/checks.js';
import { fail, formatShape, named } from '../core/errors.js';
import { Setting } from '../core/host-state.js';
import { mapInto } from '../core/map.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { type Activation, checkActivation } from '../ops/activations.js';
import { type BatchNormOptions, normalise } from '../ops/batch-norm.js';
import { convolveWithMoments } from '../ops/conv.js';
import { ones, zeros } from '../ops/creation.js';
import type { GatherRanks } from '../ops/synchronised-norm.js';
import { asCallOf } from './calls.js';
import { Conv2d } from './conv-layers.js';
import { buffer, parameter, underStateKeys } from './members.js';
import { checkLayer, isPlain, type Layer, Module } from './module.js';

export interface BatchNormLayerOptions {
  /** Default 1e-5. */
  eps?: number;
  /** Default 0.1. */
  momentum?: number;
  /** Whether there are a weight and a bias. Default true. */
  affine?: boolean;
  activation?: Activation;
}

/** The dims that may follow [N, C]. */
const inputForms = { BatchNorm1d: [[], ['L']], BatchNorm2d: [['H', 'W']], BatchNorm3d: [['D', 'H', 'W']] };

/** Its parameters and statistics are float32, also after `to('float16')`. */
export abstract class BatchNorm extends Module {
  weight: Tensor | undefined;
  bias: Tensor | undefined;
  runningMean: Tensor;
  runningVar: Tensor;
  numBatchesTracked: Tensor<'int64'>;
  eps: number;
  momentum: number;
  readonly activation: Activation | undefined;
  /** @internal Set by `freezeBatchNorm`. */
  frozen = false;
  /** @internal Set when the statistics span the ranks' batches. */
  gatherRanks: GatherRanks | undefined;
  readonly #hasMoved = { runningMean: new Setting(false), runningVar: new Setting(false) };
  readonly #name: keyof typeof inputForms;

  protected constructor(name: keyof typeof inputForms, channels: number, options?: BatchNormLayerOptions) {
    super();
    const given = named(name, () => checkOptions(options, ['eps', 'momentum', 'affine', 'activation']));
    const { eps = 1e-5, momentum = 0.1, affine = true, activation } = given;
    named(name, () => {
      checkInteger(channels, 'the channel count', 1);
      checkNumber(eps, 'eps', 0);
      checkNumber(momentum, 'momentum', 0, 1);
      checkBoolean(affine, 'affine');
      checkActivation(activation);
    });
    this.#name = name;
    this.eps = eps;
    this.momentum = momentum;
    this.activation = activation;
    this.weight = affine ? parameter(ones([channels])) : undefined;
    this.bias = affine ? parameter(zeros([channels])) : undefined;
    this.runningMean = buffer(zeros([channels]));
    this.runningVar = buffer(ones([channels]));
    this.numBatchesTracked = buffer(zeros([], { dtype: 'int64' }));
    this.exemptFromConversion();
  }

  /** `activation(normalised + residual)` */
  forward(x: Tensor, residual?: Tensor): Tensor {
    return operation(this.#name, () => {
      checkFloat(x, 'the input');
      const [forms, channels] = [inputForms[this.#name], this.runningMean.numel];
      if (!forms.some((dims) => dims.length + 2 === x.ndim) || x.sizes[1] !== channels) {
        const expected = forms.map((dims) => `[${['N', channels, ...dims].join(', ')}]`).join(' or ');
        fail('SHAPE', `expected the input to be ${expected}, got ${formatShape(x.shape)}`);
      }
      return this.#counted(normalise(x, this.#options(residual), undefined, this.gatherRanks));
    });
  }

  /** @internal Runs neither module's `forward`. */
  protected fuseWith(conv: Conv2d, x: Tensor, residual: Tensor | undefined): Tensor {
    const convOptions = { bias: conv.bias, ...conv.options };
    return operation('conv2d with batchNorm', () => {
      const { output, moments } = asCallOf(conv, () => convolveWithMoments(x, conv.weight, convOptions, this.#learns));
      return asCallOf(this, () => this.#counted(normalise(output, this.#options(residual), moments, this.gatherRanks)));
    });
  }

  /** @internal Whether `forward` has moved a running statistic since the ranks last averaged it. */
  hasMoved(statistic: 'runningMean' | 'runningVar'): Setting<boolean> {
    return this.#hasMoved[statistic];
  }

  /** @internal */
  override fields(): [string, unknown][] {
    return underStateKeys(super.fields(), ['runningMean', 'runningVar', 'numBatchesTracked']);
  }

  /** @internal */
  override get isFixed(): boolean {
    return this.frozen;
  }

  get #learns(): boolean {
    return this.training && !this.frozen;
  }

  #options(residual?: Tensor): BatchNormOptions {
    const { weight, bias, runningMean, runningVar, momentum, eps, activation } = this;
    return { weight, bias, runningMean, runningVar, momentum, eps, activation, residual, training: this.#learns };
  }

  #counted(output: Tensor): Tensor {
    if (!this.#learns) return output;
    this.#hasMoved.runningMean.value = true;
    this.#hasMoved.runningVar.value = true;
    mapInto(this.numBatchesTracked, 'add', [this.numBatchesTracked, 1]);
    return output;
  }
}

/** Batch norm of [N, C] or [N, C, L]. */
export class BatchNorm1d extends BatchNorm {
  constructor(channels: number, options?: BatchNormLayerOptions) {
    super('BatchNorm1d', channels, options);
  }
}

/** Batch norm of [N, C, H, W]. */
export class BatchNorm2d extends BatchNorm {
  constructor(channels: number, options?: BatchNormLayerOptions) {
    super('BatchNorm2d', channels, options);
  }

  /**
   * `this.forward(layer.forward(x), residual)`. After a `Conv2d` it runs as `convBatchNorm`, which saves a pass over the
   * convolution's output, unless a hook watches either module or a subclass has replaced its `forward`.
   */
  forwardAfter(layer: Layer, x: Tensor, residual?: Tensor): Tensor {
    named('forwardAfter', () => checkLayer(layer, 'the layer'));
    if (layer instanceof Conv2d && isPlain(layer, Conv2d) && isPlain(this, BatchNorm2d)) {
      return this.fuseWith(layer, x, residual);
    }
    const output = layer.forward(x);
    return residual === undefined ? this.forward(output) : this.forward(output, residual);
  }
}

/** Batch norm of [N, C, D, H, W]. */
export class BatchNorm3d extends BatchNorm {
  constructor(channels: number, options?: BatchNormLayerOptions) {
    super('BatchNorm3d', channels, options);
  }
}
