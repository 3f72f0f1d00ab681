// Layers that hold nothing but their op's options.
import { checkFloat, checkInteger, checkNumber, checkOptions, checkRank } from '../core/checks.js';
import { named } from '../core/errors.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { dropout, dropShared } from '../ops/activations.js';
import { checkInterpolation, type InterpolateOptions, interpolate } from '../ops/interpolate.js';
import {
  type AvgPool3dOptions,
  type AvgPoolOptions,
  adaptiveAvgPool2d,
  adaptiveMaxPool2d,
  avgPool2d,
  avgPool3d,
  checkPooling,
  maxPool2d,
  maxPool3d,
  type Pool3dOptions,
  type PoolOptions,
} from '../ops/pooling.js';
import { flatten } from '../ops/views.js';
import { checkSides, type Size2d, type Size3d, spellings } from '../ops/window.js';
import { Module } from './module.js';

/** Returns its input. */
export class Identity extends Module {
  forward(x: Tensor): Tensor {
    return x;
  }
}

/** Merges the dims from `start` to `end`. By default it keeps only the batch. */
export class Flatten extends Module {
  constructor(
    readonly start = 1,
    readonly end = -1,
  ) {
    super();
    named('Flatten', () => [checkInteger(start, 'start'), checkInteger(end, 'end')]);
  }

  forward(x: Tensor): Tensor {
    return flatten(x, this.start, this.end);
  }
}

function checkDropChance(name: string, options: { p?: number } | undefined, byDefault = 0.5): number {
  return named(name, () => {
    const { p = byDefault } = checkOptions(options, ['p']);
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

/** Draws once for each position in the first `drawnDims`. */
function dropSlices(x: Tensor, { p, training }: Dropout, drawnDims: number, axes?: 2 | 3): Tensor {
  checkFloat(x, 'the input');
  if (axes) checkRank(x, 'the input', axes + 2, spellings[axes].input);
  return dropShared(x, { p, training }, [...x.sizes].fill(1, drawnDims));
}

/** Drops whole channels of each image while training. */
export class Dropout2d extends Module {
  p: number;

  constructor(options?: { p?: number }) {
    super();
    this.p = checkDropChance('Dropout2d', options);
  }

  forward(x: Tensor): Tensor {
    return operation('Dropout2d', () => dropSlices(x, this, 2, 2));
  }
}

/** Drops whole channels of each volume while training. */
export class Dropout3d extends Module {
  p: number;

  constructor(options?: { p?: number }) {
    super();
    this.p = checkDropChance('Dropout3d', options);
  }

  forward(x: Tensor): Tensor {
    return operation('Dropout3d', () => dropSlices(x, this, 2, 3));
  }
}

/** Stochastic depth: drops whole samples of a residual branch while training. `p` is 0 by default. */
export class DropPath extends Module {
  p: number;

  constructor(options?: { p?: number }) {
    super();
    this.p = checkDropChance('DropPath', options, 0);
  }

  forward(x: Tensor): Tensor {
    return operation('DropPath', () => dropSlices(x, this, 1));
  }
}

/** `maxPool2d` as a layer. */
export class MaxPool2d extends Module {
  constructor(
    readonly kernel: Size2d,
    readonly options?: Readonly<PoolOptions>,
  ) {
    super();
    named('MaxPool2d', () => checkPooling('max', 2, kernel, options));
  }

  forward(x: Tensor): Tensor {
    return maxPool2d(x, this.kernel, this.options);
  }
}

/** `maxPool3d` as a layer. */
export class MaxPool3d extends Module {
  constructor(
    readonly kernel: Size3d,
    readonly options?: Readonly<Pool3dOptions>,
  ) {
    super();
    named('MaxPool3d', () => checkPooling('max', 3, kernel, options));
  }

  forward(x: Tensor): Tensor {
    return maxPool3d(x, this.kernel, this.options);
  }
}

/** `avgPool2d` as a layer. */
export class AvgPool2d extends Module {
  constructor(
    readonly kernel: Size2d,
    readonly options?: Readonly<AvgPoolOptions>,
  ) {
    super();
    named('AvgPool2d', () => checkPooling('average', 2, kernel, options));
  }

  forward(x: Tensor): Tensor {
    return avgPool2d(x, this.kernel, this.options);
  }
}

/** `avgPool3d` as a layer. */
export class AvgPool3d extends Module {
  constructor(
    readonly kernel: Size3d,
    readonly options?: Readonly<AvgPool3dOptions>,
  ) {
    super();
    named('AvgPool3d', () => checkPooling('average', 3, kernel, options));
  }

  forward(x: Tensor): Tensor {
    return avgPool3d(x, this.kernel, this.options);
  }
}

/** `adaptiveAvgPool2d` as a layer. */
export class AdaptiveAvgPool2d extends Module {
  constructor(readonly size: Size2d) {
    super();
    named('AdaptiveAvgPool2d', () => checkSides(size, 'the size', 2));
  }

  forward(x: Tensor): Tensor {
    return adaptiveAvgPool2d(x, this.size);
  }
}

/** `adaptiveMaxPool2d` as a layer. */
export class AdaptiveMaxPool2d extends Module {
  constructor(readonly size: Size2d) {
    super();
    named('AdaptiveMaxPool2d', () => checkSides(size, 'the size', 2));
  }

  forward(x: Tensor): Tensor {
    return adaptiveMaxPool2d(x, this.size);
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
