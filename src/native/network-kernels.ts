// One typed function a kernel family. native/core/families says what each computes. No size may be zero.
import { addon, type Handle } from './binding.js';
import type { StridedOperand } from './general-kernels.js';
import { beginCall, type NumberWriter, type Operand } from './numbers.js';

const activationKinds = { none: 0, relu: 1, leakyRelu: 2, silu: 3 };

export interface FusedActivation {
  readonly kind: keyof typeof activationKinds;
  readonly slope: number;
}

function putActivation(call: NumberWriter, activation: FusedActivation | undefined): void {
  call.put(activationKinds[activation?.kind ?? 'none']).put(activation?.slope ?? 0);
}

function putDense(call: NumberWriter, ...operands: (Operand | undefined)[]): (Handle | undefined)[] {
  return operands.map((operand) => call.dense(operand));
}

export interface MatmulArguments {
  /** Batch, m, n and k. */
  sizes: readonly [number, number, number, number];
  a: StridedOperand;
  b: StridedOperand;
  /** Whether the backend should keep its re-laid copy of b. */
  reuseB: boolean;
  bias: Operand | undefined;
  out: Operand;
}

export function matmul({ sizes, a, b, reuseB, bias, out }: MatmulArguments): void {
  const call = beginCall().all(sizes);
  const left = call.strided(a, a.layout.strides);
  const right = call.strided(b, b.layout.strides);
  addon.matmul(left, right, ...putDense(call.flag(reuseB), bias, out));
}

export interface ConvAxis {
  readonly input: number;
  readonly output: number;
  readonly kernel: number;
  readonly stride: number;
  readonly padBefore: number;
  readonly dilation: number;
}

export interface ConvGeometry {
  readonly batch: number;
  readonly inChannels: number;
  readonly outChannels: number;
  readonly groups: number;
  readonly height: ConvAxis;
  readonly width: ConvAxis;
}

export interface ConvExtras {
  /** Whether the backend should keep its re-laid copy of w. */
  reuseW?: boolean;
  bias?: Operand;
  activation?: FusedActivation;
  moments?: Operand;
}

const convPasses = { forward: 0, data: 1, weight: 2 };

export function conv(
  pass: keyof typeof convPasses,
  geometry: ConvGeometry,
  { x, y, w }: Record<'x' | 'y' | 'w', Operand>,
  given: ConvExtras = {},
): void {
  const call = beginCall().put(convPasses[pass]);
  call.all([geometry.batch, geometry.inChannels, geometry.outChannels, geometry.groups]);
  for (const axis of [geometry.height, geometry.width]) {
    call.all([axis.input, axis.output, axis.kernel, axis.stride, axis.padBefore, axis.dilation]);
  }
  putActivation(call, given.activation);
  const operands = putDense(call, x, y, w);
  addon.conv(...operands, ...putDense(call.flag(given.reuseW ?? false), given.bias, given.moments));
}

export function normMoments(rows: number, channels: number, x: Operand, moments: Operand): void {
  addon.normMoments(...putDense(beginCall().put(rows).put(channels), x, moments));
}

/** What both passes take. It is apart because V8 is slow to add fields to a spread object. */
export interface NormArguments {
  rows: number;
  channels: number;
  activation: FusedActivation;
  x: Operand;
  residual: Operand | undefined;
  mask: Operand | undefined;
  weight: Operand | undefined;
  bias: Operand | undefined;
  mean: Operand;
  invStd: Operand;
}

const statisticsSources = { running: 0, batch: 1, given: 2 };

export interface NormForwardArguments {
  statistics: keyof typeof statisticsSources;
  momentum: number;
  eps: number;
  runningMean: Operand | undefined;
  runningVar: Operand | undefined;
  moments: Operand | undefined;
  parts: number;
  y: Operand;
}

export function normForward(norm: NormArguments, given: NormForwardArguments): void {
  const { rows, channels, activation, x, residual, mask, weight, bias, mean, invStd } = norm;
  const { runningMean, runningVar, moments, y } = given;
  const call = beginCall().put(statisticsSources[given.statistics]);
  putActivation(call.all([rows, channels, given.parts, given.momentum, given.eps]), activation);
  addon.normForward(
    ...putDense(call, x, residual, weight, bias, runningMean, runningVar, moments, y, mean, invStd, mask),
  );
}

export interface NormBackwardArguments {
  training: boolean;
  computeSums: boolean;
  gradient: Operand;
  gradWeight: Operand;
  gradBias: Operand;
  gradX?: Operand;
  gradResidual?: Operand;
}

export function normBackward(norm: NormArguments, given: NormBackwardArguments): void {
  const { rows, channels, activation, x, residual, mask, weight, bias, mean, invStd } = norm;
  const { gradient, gradWeight, gradBias, gradX, gradResidual } = given;
  const call = beginCall().put(rows).put(channels).flag(given.training).flag(given.computeSums);
  putActivation(call, activation);
  addon.normBackward(
    ...putDense(call, x, gradient, residual, mask, weight, bias, mean, invStd),
    ...putDense(call, gradWeight, gradBias, gradX, gradResidual),
  );
}

export interface ResampleAxis {
  readonly input: number;
  readonly output: number;
  readonly kernel?: number;
  readonly stride?: number;
  readonly padBefore?: number;
  readonly padAfter?: number;
  readonly scale?: number;
  readonly alignCorners?: boolean;
}

const resampleKinds = { max: 0, average: 1, adaptive: 2, nearest: 3, bilinear: 4 };

export interface ResampleGeometry {
  readonly kind: keyof typeof resampleKinds;
  readonly batch: number;
  readonly channels: number;
  readonly height: ResampleAxis;
  readonly width: ResampleAxis;
}

export function resample(
  geometry: ResampleGeometry,
  backward: boolean,
  x: Operand,
  y: Operand,
  winners?: Operand,
): void {
  const call = beginCall().put(resampleKinds[geometry.kind]).flag(backward).put(geometry.batch).put(geometry.channels);
  for (const axis of [geometry.height, geometry.width]) {
    const { input, output, kernel = 1, stride = 1, padBefore = 0, padAfter = 0, scale = 0 } = axis;
    call.all([input, output, kernel, stride, padBefore, padAfter, scale]).flag(axis.alignCorners ?? false);
  }
  addon.resample(...putDense(call, x, y, winners));
}

export interface NmsArguments {
  batch: number;
  count: number;
  maxOutput: number;
  iouThreshold: number;
  scoreThreshold: number | undefined;
  boxes: Operand;
  scores: Operand;
  classes: Operand | undefined;
  indices: Operand;
  counts: Operand;
}

export function nms(given: NmsArguments): void {
  const call = beginCall().all([given.batch, given.count, given.maxOutput, given.iouThreshold]);
  call.flag(given.scoreThreshold !== undefined).put(given.scoreThreshold ?? 0);
  addon.nms(...putDense(call, given.boxes, given.scores, given.classes, given.indices, given.counts));
}

export function boxIou(batch: number, n: number, m: number, a: Operand, b: Operand, out: Operand): void {
  addon.boxIou(...putDense(beginCall().put(batch).put(n).put(m), a, b, out));
}
