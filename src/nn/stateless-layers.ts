// Layers that hold nothing but their op's options.
import { checkFloat, checkInteger, checkNumber, checkOptions, checkRank } from '../core/checks.js';
import { named } from '../core/errors.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { checkSlope, dropout, dropShared, type LeakyReluOptions, leakyRelu, relu, silu } from '../ops/activations.js';
import {
  adaptiveAvgPool2d,
  avgPool2d,
  checkInterpolation,
  checkPooling,
  type InterpolateOptions,
  interpolate,
  maxPool2d,
  type PoolOptions,
} from '../ops/resample.js';
import { flatten } from '../ops/views.js';
import { checkPair, type Size2d } from '../ops/window.js';
import { Module } from './module.js';

/** Returns its input. */
export class Identity extends Module {
  forward(x: Tensor): Tensor {
    return x;
  }
}

/** `relu` as a layer. */
export class ReLU extends Module {
  forward(x: Tensor): Tensor {
    return relu(x);
  }
}

/** `silu` as a layer. */
export class SiLU extends Module {
  forward(x: Tensor): Tensor {
    return silu(x);
  }
}

/** `leakyRelu` as a layer. */
export class LeakyReLU extends Module {
  readonly slope: number;

  constructor(options?: LeakyReluOptions) {
    super();
    this.slope = named('LeakyReLU', () => checkSlope(options));
  }

  forward(x: Tensor): Tensor {
    return leakyRelu(x, { slope: this.slope });
  }
}

/** Merges the dims from `start` on. By default it keeps the batch. */
export class Flatten extends Module {
  constructor(readonly start = 1) {
    super();
    named('Flatten', () => checkInteger(start, 'start'));
  }

  forward(x: Tensor): Tensor {
    return flatten(x, this.start);
  }
}

function checkDropChance(name: string, options: { p?: number } | undefined): number {
  return named(name, () => {
    const { p = 0.5 } = checkOptions(options, ['p']);
    return checkNumber(p, 'p', 0, 1);
  });
}

/** Drops elements while training. */
export class Dropout extends Module {
  p: number;

  constructor(options?: { p?: number }) {
    super();
    this.p = checkDropChance('Dropout', options);
  }

  forward(x: Tensor): Tensor {
    return dropout(x, { p: this.p, training: this.training });
  }
}

/** Drops whole channels of each image while training. */
export class Dropout2d extends Module {
  p: number;

  constructor(options?: { p?: number }) {
    super();
    this.p = checkDropChance('Dropout2d', options);
  }

  forward(x: Tensor): Tensor {
    return operation('Dropout2d', () => {
      checkFloat(x, 'the input');
      checkRank(x, 'the input', 4, '[N, C, H, W]');
      return dropShared(x, { p: this.p, training: this.training }, [x.size(0), x.size(1), 1, 1]);
    });
  }
}

/** `maxPool2d` as a layer. */
export class MaxPool2d extends Module {
  constructor(
    readonly kernel: Size2d,
    readonly options?: Readonly<PoolOptions>,
  ) {
    super();
    named('MaxPool2d', () => checkPooling(kernel, options));
  }

  forward(x: Tensor): Tensor {
    return maxPool2d(x, this.kernel, this.options);
  }
}

/** `avgPool2d` as a layer. */
export class AvgPool2d extends Module {
  constructor(
    readonly kernel: Size2d,
    readonly options?: Readonly<PoolOptions>,
  ) {
    super();
    named('AvgPool2d', () => checkPooling(kernel, options));
  }

  forward(x: Tensor): Tensor {
    return avgPool2d(x, this.kernel, this.options);
  }
}

/** `adaptiveAvgPool2d` as a layer. */
export class AdaptiveAvgPool2d extends Module {
  constructor(readonly size: Size2d) {
    super();
    named('AdaptiveAvgPool2d', () => checkPair(size, 'the size'));
  }

  forward(x: Tensor): Tensor {
    return adaptiveAvgPool2d(x, this.size);
  }
}

/** `interpolate` as a layer. */
export class Upsample extends Module {
  constructor(readonly options: Readonly<InterpolateOptions>) {
    super();
    named('Upsample', () => checkInterpolation(options));
  }

  forward(x: Tensor): Tensor {
    return interpolate(x, this.options);
  }
}
