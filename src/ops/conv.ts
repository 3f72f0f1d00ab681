import { checkFloat, checkInteger, checkOptions, checkRank, checkSameDevice } from '../core/checks.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, Layout } from '../core/layout.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import { noActivation } from '../launch/activations.js';
import { type Activation, checkActivation } from './activations.js';
import type { ConvAxis } from './conv-passes.js';
import { convolve } from './convolve.js';
import {
  type AxisCount,
  type AxisPadding,
  checkImages,
  checkPadding,
  checkSides,
  type Padding,
  type Padding1d,
  type Padding3d,
  resolvePadding,
  type Size1d,
  type Size2d,
  type Size3d,
  spellings,
  windowTravel,
} from './window.js';

export interface WindowOptions<Size = Size2d, Pad = Padding> {
  stride?: Size;
  padding?: Pad;
  dilation?: Size;
  groups?: number;
}

export interface ConvOptions<Size, Pad> extends WindowOptions<Size, Pad> {
  bias?: Tensor;
  activation?: Activation;
}

export interface ConvTransposeOptions<Size, Pad> extends WindowOptions<Size, Pad> {
  bias?: Tensor;
  /** Extra pixels at the end of each axis, fewer than the stride or the dilation. */
  outputPadding?: Size;
}

export type Conv1dOptions = ConvOptions<Size1d, Padding1d>;
export type Conv2dOptions = ConvOptions<Size2d, Padding>;
export type Conv3dOptions = ConvOptions<Size3d, Padding3d>;
export type ConvTranspose2dOptions = ConvTransposeOptions<Size2d, Padding>;
export type ConvTranspose3dOptions = ConvTransposeOptions<Size3d, Padding3d>;

/** Each list has an entry for each axis. */
interface Window {
  strides: number[];
  paddings: AxisPadding[];
  dilations: number[];
  groups: number;
}

export const windowOptions = ['stride', 'padding', 'dilation', 'groups'] as const;

export function checkWindow(options: WindowOptions<unknown, unknown>, axes: AxisCount): Window {
  const { stride = 1, padding = 0, dilation = 1, groups = 1 } = options;
  return {
    strides: checkSides(stride, 'stride', axes),
    paddings: checkPadding(padding, axes),
    dilations: checkSides(dilation, 'dilation', axes),
    groups: checkInteger(groups, 'groups', 1),
  };
}

function checkWeight(weight: Tensor, x: Tensor, channelDims: string, axes: AxisCount, groups: number): void {
  checkFloat(weight, 'the weight');
  checkRank(weight, 'the weight', axes + 2, `[${channelDims}, ${spellings[axes].kernel}]`);
  checkSameDevice(x, weight);
  if (weight.numel === 0) fail('SHAPE', `the weight, of shape ${formatShape(weight.shape)}, is empty`);
  if (weight.size(0) % groups !== 0) {
    fail('SHAPE', `${groups} groups do not divide dim 0 of the weight, ${formatShape(weight.shape)}`);
  }
}

function checkChannels(x: Tensor, weight: Tensor, expected: number, groups: number): void {
  if (x.size(1) === expected) return;
  const source = `a weight of shape ${formatShape(weight.shape)}${groups > 1 ? ` in ${groups} groups` : ''}`;
  fail('SHAPE', `${source} expects ${expected} input channels, got an input of shape ${formatShape(x.shape)}`);
}

function windowAlong({ strides, paddings, dilations }: Window, weight: Tensor, side: number) {
  const [kernel, dilation] = [weight.size(2 + side), at(dilations, side)];
  return {
    kernel,
    dilation,
    stride: at(strides, side),
    padding: at(paddings, side),
    reach: dilation * (kernel - 1) + 1,
  };
}

/** If asked, and if no activation follows, a convolution of images also gives the moments that a batch norm needs. */
export function convolveWithMoments(
  x: Tensor,
  weight: Tensor,
  options: ConvOptions<unknown, unknown> | undefined,
  wantMoments: boolean,
  axisCount: AxisCount = 2,
): { output: Tensor; moments: Tensor | undefined } {
  const given = checkOptions(options, [...windowOptions, 'bias', 'activation']);
  const window = checkWindow(given, axisCount);
  const { groups } = window;
  const activation = checkActivation(given.activation);
  const sides = checkImages(x, axisCount);
  checkWeight(weight, x, 'out, in / groups', axisCount, groups);
  checkChannels(x, weight, weight.size(1) * groups, groups);
  const axes = sides.map((input, side): ConvAxis => {
    const { kernel, dilation, stride, padding, reach } = windowAlong(window, weight, side);
    const [padBefore, padAfter] = resolvePadding(padding, input, reach, stride);
    const output = Math.floor(windowTravel(x, padBefore + input + padAfter, reach) / stride) + 1;
    return { input, output, kernel, stride, padBefore, dilation };
  });
  const geometry = { batch: x.size(0), inChannels: x.size(1), outChannels: weight.size(0), groups, axes };
  const takesMoments = wantMoments && geometry.batch > 0 && activation.kind === 'none';
  const moments = takesMoments ? empty(Layout.dense([1, 3, geometry.outChannels]), 'float32', x.device) : undefined;
  return {
    output: convolve(x, weight, { geometry, transposed: false, activation, bias: given.bias, moments }),
    moments,
  };
}

/** Cross-correlates [N, C, L] with [out, C / groups, k]. */
export function conv1d(x: Tensor, weight: Tensor, options?: Conv1dOptions): Tensor {
  return operation('conv1d', () => convolveWithMoments(x, weight, options, false, 1).output);
}

/** Cross-correlates [N, C, H, W] with [out, C / groups, kh, kw]. The result has channels-last strides. */
export function conv2d(x: Tensor, weight: Tensor, options?: Conv2dOptions): Tensor {
  return operation('conv2d', () => convolveWithMoments(x, weight, options, false).output);
}

/** Cross-correlates [N, C, D, H, W] with [out, C / groups, kd, kh, kw]. The result has channels-last strides. */
export function conv3d(x: Tensor, weight: Tensor, options?: Conv3dOptions): Tensor {
  return operation('conv3d', () => convolveWithMoments(x, weight, options, false, 3).output);
}

export function checkOutputPadding(value: unknown, { strides, dilations, paddings }: Window): number[] {
  const extra = checkSides(value ?? 0, 'outputPadding', strides.length as AxisCount, 0);
  if (paddings[0] === 'same' && extra.some((pixels) => pixels > 0)) {
    fail('ARGUMENT', `padding 'same' fixes the output's size, so outputPadding must be 0, got ${describe(value)}`);
  }
  if (extra.some((pixels, side) => pixels >= Math.max(at(strides, side), at(dilations, side)))) {
    const bounds = `stride ${describe(strides)} or dilation ${describe(dilations)}`;
    fail('ARGUMENT', `expected outputPadding to be below ${bounds}, got ${describe(value)}`);
  }
  return extra;
}

function convolveTransposed(
  x: Tensor,
  weight: Tensor,
  options: ConvTransposeOptions<unknown, unknown> | undefined,
  axisCount: AxisCount,
): Tensor {
  const given = checkOptions(options, [...windowOptions, 'bias', 'outputPadding']);
  const window = checkWindow(given, axisCount);
  const { groups } = window;
  const extra = checkOutputPadding(given.outputPadding, window);
  const sides = checkImages(x, axisCount);
  checkWeight(weight, x, 'in, out / groups', axisCount, groups);
  checkChannels(x, weight, weight.size(0), groups);
  // Those of the convolution that would map the result to x.
  const axes = sides.map((output, side): ConvAxis => {
    const { kernel, dilation, stride, padding, reach } = windowAlong(window, weight, side);
    const [padBefore, padAfter] = resolvePadding(padding, output * stride, reach, stride);
    const unpadded = (output - 1) * stride + reach + at(extra, side);
    const input = padding === 'same' ? output * stride : unpadded - padBefore - padAfter;
    if (input < 1) fail('SHAPE', `padding ${describe(given.padding)} leaves no pixels from ${formatShape(x.shape)}`);
    return { input, output, kernel, stride, padBefore, dilation };
  });
  const geometry = { batch: x.size(0), inChannels: weight.size(1) * groups, outChannels: x.size(1), groups, axes };
  return convolve(x, weight, { geometry, transposed: true, activation: noActivation, bias: given.bias });
}

/** The data gradient of `conv2d`, with a weight of [C, out / groups, kh, kw]. Padding 'same' gives input × stride. */
export function convTranspose2d(x: Tensor, weight: Tensor, options?: ConvTranspose2dOptions): Tensor {
  return operation('convTranspose2d', () => convolveTransposed(x, weight, options, 2));
}

/** The data gradient of `conv3d`, with a weight of [C, out / groups, kd, kh, kw]. Padding 'same' gives input × stride. */
export function convTranspose3d(x: Tensor, weight: Tensor, options?: ConvTranspose3dOptions): Tensor {
  return operation('convTranspose3d', () => convolveTransposed(x, weight, options, 3));
}
