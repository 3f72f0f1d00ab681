import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { arranged, arrangedWeight, cast, floatVector, reshapeNoGrad } from '../core/arrange.js';
import {
  checkFloat,
  checkInteger,
  checkOptionalVector,
  checkOptions,
  checkRank,
  checkSameDevice,
} from '../core/checks.js';
import type { FloatType } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { channelsLast, Layout } from '../core/layout.js';
import { sumTo } from '../core/lines.js';
import { filled, map } from '../core/map.js';
import { productDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import type { FamilyScalars } from '../launch/families.js';
import { noEpilogue } from '../launch/families.js';
import { keepingCopies, launch } from '../launch/launch.js';
import { type Activation, checkActivation, type FusedActivation, noActivation } from './activations.js';
import {
  type AxisPadding,
  checkImages,
  checkPadding,
  checkPair,
  type Padding,
  type Pair,
  resolvePadding,
  type Shape4d,
  type Size2d,
  windowTravel,
} from './window.js';

export interface WindowOptions {
  stride?: Size2d;
  padding?: Padding;
  dilation?: Size2d;
  groups?: number;
}

export interface Conv2dOptions extends WindowOptions {
  bias?: Tensor;
  activation?: Activation;
}

export interface ConvTranspose2dOptions extends WindowOptions {
  bias?: Tensor;
  /** Extra pixels at the bottom and right, fewer than the stride or the dilation. */
  outputPadding?: Size2d;
}

interface Window {
  stride: Pair;
  padding: Pair<AxisPadding>;
  dilation: Pair;
  groups: number;
}

export const windowOptions = ['stride', 'padding', 'dilation', 'groups'] as const;

export function checkWindow({ stride = 1, padding = 0, dilation = 1, groups = 1 }: WindowOptions): Window {
  return {
    stride: checkPair(stride, 'stride'),
    padding: checkPadding(padding),
    dilation: checkPair(dilation, 'dilation'),
    groups: checkInteger(groups, 'groups', 1),
  };
}

function checkWeight(weight: Tensor, x: Tensor, expected: string, groups: number): Shape4d {
  checkFloat(weight, 'the weight');
  checkRank(weight, 'the weight', 4, expected);
  checkSameDevice(x, weight);
  if (weight.numel === 0) fail('SHAPE', `the weight, of shape ${formatShape(weight.shape)}, is empty`);
  if (weight.size(0) % groups !== 0) {
    fail('SHAPE', `${groups} groups do not divide dim 0 of the weight, ${formatShape(weight.shape)}`);
  }
  return weight.sizes as Shape4d;
}

function failChannels(x: Tensor, weight: Tensor, expected: number, groups: number): never {
  const source = `a weight of shape ${formatShape(weight.shape)}${groups > 1 ? ` in ${groups} groups` : ''}`;
  return fail('SHAPE', `${source} expects ${expected} input channels, got an input of shape ${formatShape(x.shape)}`);
}

type ConvGeometry = Omit<FamilyScalars<'conv'>, 'pass' | 'activation' | 'epilogue'>;
type ConvAxis = ConvGeometry['height'];

interface Epilogue {
  bias?: Tensor;
  activation?: FusedActivation;
  moments?: Tensor;
  /** Whether the backend should keep its re-laid copy of the weight. */
  reusesWeight?: boolean;
}

/** The forward pass or the data gradient. A transposed convolution has the two the other way round. */
function convolvePass(
  pass: 'forward' | 'data',
  geometry: ConvGeometry,
  source: Tensor,
  w: Tensor,
  dtype: FloatType,
  epilogue: Epilogue = {},
): Tensor {
  const { batch, height, width } = geometry;
  const shape =
    pass === 'data'
      ? [batch, geometry.inChannels, height.input, width.input]
      : [batch, geometry.outChannels, height.output, width.output];
  const out = empty(Layout.dense(shape, channelsLast), dtype, source.device);
  if (batch === 0) return out;
  const { bias, activation = noActivation, moments, reusesWeight } = epilogue;
  launch(
    'conv',
    { pass, ...geometry, activation, epilogue: noEpilogue },
    { a: source, b: reusesWeight ? keepingCopies(w) : w, bias, out, moments },
  );
  return out;
}

function weightGradient(geometry: ConvGeometry, x: Tensor, y: Tensor, want: Want): Tensor {
  const layout = Layout.dense(want.shape, channelsLast);
  if (geometry.batch === 0) return filled(layout, 'float32', want.device, 0);
  const w = empty(layout, 'float32', want.device);
  launch(
    'conv',
    { pass: 'weight', ...geometry, activation: noActivation, epilogue: noEpilogue },
    { a: x, b: y, out: w },
  );
  return w;
}

interface Saved {
  geometry: ConvGeometry;
  transposed: boolean;
  activation: FusedActivation;
  input: Tensor | undefined;
  weight: Tensor | undefined;
  /** The activation's output or, where its slope cannot be told from that, its input. */
  savedActivation: Tensor | undefined;
}

const convRule: Rule<Saved> = (gradient, saved, [forInput, forWeight, forBias]) => {
  const { geometry, transposed, activation, input, weight, savedActivation } = saved;
  const { dtype } = gradient;
  const slope = { alpha: activation.slope, beta: 0 };
  const inner =
    savedActivation && activation.kind !== 'none'
      ? map(`${activation.kind}Gradient`, dtype, [gradient, savedActivation], slope)
      : gradient;
  const upstream = arranged(inner, dtype, channelsLast);
  const [x, y] = transposed ? [upstream, input] : [input, upstream];
  return [
    forInput &&
      weight &&
      convolvePass(
        transposed ? 'forward' : 'data',
        geometry,
        upstream,
        weight,
        forInput.dtype === dtype ? dtype : 'float32',
      ),
    forWeight && x && y && weightGradient(geometry, x, y, forWeight),
    forBias && reshapeNoGrad(sumTo(upstream, [...forBias.shape, 1, 1], forBias.dtype), forBias.shape),
  ];
};

interface Convolution {
  geometry: ConvGeometry;
  transposed: boolean;
  activation: FusedActivation;
  bias: Tensor | undefined;
  /** Filled with the result's per-channel count, mean and M2. */
  moments?: Tensor;
}

function convolve(x: Tensor, weight: Tensor, { geometry, transposed, activation, bias, moments }: Convolution): Tensor {
  checkOptionalVector(bias, 'the bias', transposed ? geometry.inChannels : geometry.outChannels, x);
  const dtype = productDtype(x, weight, bias);
  const input = arranged(x, dtype, channelsLast);
  const filters = arrangedWeight(weight, dtype, channelsLast);
  const offsets = floatVector(bias);
  const reusesWeight = filters.storage.isWeight && !needsGrad(weight);
  const pass = transposed ? 'data' : 'forward';
  let output: Tensor;
  let savedActivation: Tensor | undefined;
  if (
    (activation.kind === 'silu' || (activation.kind === 'leakyRelu' && activation.slope < 0)) &&
    [x, weight, bias].some(needsGrad)
  ) {
    // These slopes cannot be read off the output. Going through float32 keeps the fused kernel's single rounding.
    const sums = convolvePass(pass, geometry, input, filters, 'float32', { bias: offsets, reusesWeight });
    output = map(activation.kind, dtype, [sums], { alpha: activation.slope, beta: 0 });
    savedActivation = cast(sums, dtype);
  } else {
    output = convolvePass(pass, geometry, input, filters, dtype, { bias: offsets, reusesWeight, activation, moments });
    savedActivation = activation.kind === 'none' ? undefined : output;
  }
  return record(output, [x, weight, bias], convRule, {
    geometry,
    transposed,
    activation,
    savedActivation,
    input: needsGrad(weight) ? input : undefined,
    weight: needsGrad(x) ? filters : undefined,
  });
}

/** `conv2d`. If asked, and if no activation follows, it also gives the moments that a batch norm needs. */
export function convolveWithMoments(
  x: Tensor,
  weight: Tensor,
  options: Conv2dOptions | undefined,
  wantMoments: boolean,
): { output: Tensor; moments: Tensor | undefined } {
  const given = checkOptions(options, [...windowOptions, 'bias', 'activation']);
  const { stride, padding, dilation, groups } = checkWindow(given);
  const activation = checkActivation(given.activation);
  const [batch, inChannels, ...sides] = checkImages(x);
  const [outChannels, perGroup, ...kernel] = checkWeight(weight, x, '[out, in / groups, kh, kw]', groups);
  if (perGroup * groups !== inChannels) failChannels(x, weight, perGroup * groups, groups);
  const axis = (side: 0 | 1): ConvAxis => {
    const input = sides[side];
    const reach = dilation[side] * (kernel[side] - 1) + 1;
    const [padBefore, padAfter] = resolvePadding(padding[side], input, reach, stride[side]);
    const output = Math.floor(windowTravel(x, padBefore + input + padAfter, reach) / stride[side]) + 1;
    return { input, output, kernel: kernel[side], stride: stride[side], padBefore, dilation: dilation[side] };
  };
  const geometry = { batch, inChannels, outChannels, groups, height: axis(0), width: axis(1) };
  const takesMoments = wantMoments && batch > 0 && activation.kind === 'none';
  const moments = takesMoments ? empty(Layout.dense([1, 3, outChannels]), 'float32', x.device) : undefined;
  return {
    output: convolve(x, weight, { geometry, transposed: false, activation, bias: given.bias, moments }),
    moments,
  };
}

/** Cross-correlates [N, C, H, W] with [out, C / groups, kh, kw]. The result has channels-last strides. */
export function conv2d(x: Tensor, weight: Tensor, options?: Conv2dOptions): Tensor {
  return operation('conv2d', () => convolveWithMoments(x, weight, options, false).output);
}

export function checkOutputPadding(value: Size2d | undefined, { stride, dilation, padding }: Window): Pair {
  const extra = checkPair(value ?? 0, 'outputPadding', 0);
  if (padding[0] === 'same' && extra[0] + extra[1] > 0) {
    fail('ARGUMENT', `padding 'same' fixes the output's size, so outputPadding must be 0, got ${describe(value)}`);
  }
  if (([0, 1] as const).some((side) => extra[side] >= Math.max(stride[side], dilation[side]))) {
    const bounds = `stride ${describe(stride)} or dilation ${describe(dilation)}`;
    fail('ARGUMENT', `expected outputPadding to be below ${bounds}, got ${describe(value)}`);
  }
  return extra;
}

/** The data gradient of `conv2d`, with a weight of [C, out / groups, kh, kw]. Padding 'same' gives input × stride. */
export function convTranspose2d(x: Tensor, weight: Tensor, options?: ConvTranspose2dOptions): Tensor {
  return operation('convTranspose2d', () => {
    const given = checkOptions(options, [...windowOptions, 'bias', 'outputPadding']);
    const window = checkWindow(given);
    const { stride, padding, dilation, groups } = window;
    const extra = checkOutputPadding(given.outputPadding, window);
    const [batch, channels, ...sides] = checkImages(x);
    const [expected, perGroup, ...kernel] = checkWeight(weight, x, '[in, out / groups, kh, kw]', groups);
    if (expected !== channels) failChannels(x, weight, expected, groups);
    // The axis of the convolution that would map the result to x.
    const axis = (side: 0 | 1): ConvAxis => {
      const output = sides[side];
      const reach = dilation[side] * (kernel[side] - 1) + 1;
      const [padBefore, padAfter] = resolvePadding(padding[side], output * stride[side], reach, stride[side]);
      const unpadded = (output - 1) * stride[side] + reach + extra[side];
      const input = padding[side] === 'same' ? output * stride[side] : unpadded - padBefore - padAfter;
      if (input < 1) fail('SHAPE', `padding ${describe(given.padding)} leaves no pixels from ${formatShape(x.shape)}`);
      return { input, output, kernel: kernel[side], stride: stride[side], padBefore, dilation: dilation[side] };
    };
    const geometry = {
      batch,
      inChannels: perGroup * groups,
      outChannels: channels,
      groups,
      height: axis(0),
      width: axis(1),
    };
    return convolve(x, weight, {
      geometry,
      transposed: true,
      activation: noActivation,
      bias: given.bias,
    });
  });
}
