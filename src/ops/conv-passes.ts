// Launches the three passes of a convolution along one or two axes, with no autograd. Tensors are channels-last.
import type { Tensor } from '../core/tensor.js';
import { noActivation, type ProductActivation } from '../launch/activations.js';
import { type FamilyScalars, noEpilogue } from '../launch/families.js';
import { keepingCopies, launch } from '../launch/launch.js';

export type ConvAxis = FamilyScalars<'conv'>['height'];

export interface ConvGeometry {
  batch: number;
  inChannels: number;
  outChannels: number;
  groups: number;
  axes: readonly ConvAxis[];
}

export interface PassOptions {
  bias?: Tensor;
  activation?: ProductActivation;
  /** Filled with the result's per-channel count, mean and M2. */
  moments?: Tensor;
  /** Whether the backend should keep its re-laid copy of the weight. */
  reusesWeight?: boolean;
}

export type Pass = FamilyScalars<'conv'>['pass'];

/** `a`, `b` and `out` are x, w and y going forward; y, w and x for the data gradient; x, y and w for the weight's. */
export type RunPass = (
  pass: Pass,
  geometry: ConvGeometry,
  a: Tensor,
  b: Tensor,
  out: Tensor,
  options?: PassOptions,
) => void;

const unitAxis: ConvAxis = { input: 1, output: 1, kernel: 1, stride: 1, padBefore: 0, dilation: 1 };

export const runPlanarPass: RunPass = (
  pass,
  { batch, inChannels, outChannels, groups, axes },
  a,
  b,
  out,
  options = {},
) => {
  const { bias, activation = noActivation, moments, reusesWeight } = options;
  const [height = unitAxis, width = unitAxis] = [axes.at(-2), axes.at(-1)];
  launch(
    'conv',
    { pass, batch, inChannels, outChannels, groups, height, width, activation, epilogue: noEpilogue },
    { a, b: reusesWeight ? keepingCopies(b) : b, bias, out, moments },
  );
};
