import { within } from '../context.js';
import { checkBoolean, checkOptions } from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import { at, product } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { mean } from './reductions.js';
import { resample } from './resample.js';
import {
  type AxisCount,
  checkImages,
  checkPadding,
  checkSides,
  type Padding,
  type Padding3d,
  resolvePadding,
  type Size2d,
  type Size3d,
  windowTravel,
} from './window.js';

export interface PoolOptions<Size = Size2d, Pad = Padding> {
  /** Default the kernel's size. */
  stride?: Size;
  /** Less than the kernel on each side. */
  padding?: Pad;
  /** Adds a last window that overhangs the edge. */
  ceilMode?: boolean;
}

export interface AvgPoolOptions<Size = Size2d, Pad = Padding> extends PoolOptions<Size, Pad> {
  /** Whether the padding counts towards the mean, as zeros. Default true. */
  countIncludePad?: boolean;
}

export type Pool3dOptions = PoolOptions<Size3d, Padding3d>;
export type AvgPool3dOptions = AvgPoolOptions<Size3d, Padding3d>;

type AnyPoolOptions = AvgPoolOptions<unknown, unknown> | undefined;
type PoolKind = 'max' | 'average';

const maxOptions = ['stride', 'padding', 'ceilMode'] as const;
const knownOptions = { max: maxOptions, average: [...maxOptions, 'countIncludePad'] as const };

export function checkPooling(kind: PoolKind, axes: AxisCount, kernel: unknown, options: AnyPoolOptions) {
  const given = checkOptions(options, knownOptions[kind]);
  const { stride = kernel, padding = 0, ceilMode = false, countIncludePad = true } = given;
  const kernels = checkSides(kernel, 'the kernel', axes);
  const [strides, paddings] = [checkSides(stride, 'stride', axes), checkPadding(padding, axes)];
  for (const [side, pixels] of paddings.entries()) {
    // PyTorch's bound, on the two sides together so that uneven padding can match 'same'.
    if (pixels !== 'same' && (pixels[0] + pixels[1] > at(kernels, side) || pixels.includes(at(kernels, side)))) {
      fail('ARGUMENT', `expected padding of at most half the kernel, ${describe(kernel)}, got ${describe(padding)}`);
    }
  }
  const countsPadding = checkBoolean(countIncludePad, 'countIncludePad');
  return { kernels, strides, paddings, ceilMode: checkBoolean(ceilMode, 'ceilMode'), countsPadding };
}

function pool(kind: PoolKind, axisCount: AxisCount, x: Tensor, size: unknown, options: AnyPoolOptions): Tensor {
  const { kernels, strides, paddings, ceilMode, countsPadding } = checkPooling(kind, axisCount, size, options);
  const axes = checkImages(x, axisCount).map((input, side) => {
    const [kernel, stride] = [at(kernels, side), at(strides, side)];
    const [padBefore, padAfter] = resolvePadding(at(paddings, side), input, kernel, stride);
    const overhang = ceilMode ? stride - 1 : 0;
    const fitting = Math.floor(windowTravel(x, padBefore + input + padAfter + overhang, kernel) / stride) + 1;
    // No window may start past the last pixel.
    const output = Math.min(fitting, Math.ceil((padBefore + input) / stride));
    return { input, output, kernel, stride, padBefore, padAfter, countsPadding };
  });
  return resample(kind, x, axes);
}

/** The greatest value in each window. A NaN wins, and the first of equals gets the gradient. */
export function maxPool2d(x: Tensor, kernel: Size2d, options?: PoolOptions): Tensor {
  return operation('maxPool2d', () => pool('max', 2, x, kernel, options));
}

/** `maxPool2d` for [N, C, D, H, W]. */
export function maxPool3d(x: Tensor, kernel: Size3d, options?: Pool3dOptions): Tensor {
  return operation('maxPool3d', () => pool('max', 3, x, kernel, options));
}

/** The mean of each window. */
export function avgPool2d(x: Tensor, kernel: Size2d, options?: AvgPoolOptions): Tensor {
  return operation('avgPool2d', () => pool('average', 2, x, kernel, options));
}

/** `avgPool2d` for [N, C, D, H, W]. */
export function avgPool3d(x: Tensor, kernel: Size3d, options?: AvgPool3dOptions): Tensor {
  return operation('avgPool3d', () => pool('average', 3, x, kernel, options));
}

function adaptiveAxes(x: Tensor, size: Size2d): { input: number; output: number }[] {
  const outputs = checkSides(size, 'the size', 2);
  return checkImages(x, 2).map((input, side) => ({ input, output: at(outputs, side) }));
}

/** Averages windows chosen to give `size`. */
export function adaptiveAvgPool2d(x: Tensor, size: Size2d): Tensor {
  return operation('adaptiveAvgPool2d', () => {
    const axes = adaptiveAxes(x, size);
    if (product(axes.map(({ output }) => output)) > 1) return resample('adaptive', x, axes);
    // A reduction shares one long window among threads. Pooling keeps its input's dtype, also inside autocast.
    return within({ autocast: undefined }, () => mean(x, { dim: [2, 3], keepdim: true }));
  });
}

/** The greatest value in each of `adaptiveAvgPool2d`'s windows. */
export function adaptiveMaxPool2d(x: Tensor, size: Size2d): Tensor {
  return operation('adaptiveMaxPool2d', () => {
    const axes = adaptiveAxes(x, size).map(({ input, output }) => {
      return { input, output, kernel: Math.min(input, Math.ceil(input / output) + 1) };
    });
    return resample('adaptiveMax', x, axes);
  });
}
