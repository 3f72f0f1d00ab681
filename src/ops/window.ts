// The geometry of sliding windows, for convolution and pooling.
import { checkFloat, checkInteger, checkRank } from '../core/checks.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at } from '../core/layout.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';

export type Size1d = number | readonly [number];
/** One number for both axes, or [height, width]. */
export type Size2d = number | readonly [number, number];
/** One number for all axes, or [depth, height, width]. */
export type Size3d = number | readonly [number, number, number];
/** A number, [before, after], or 'same'. */
export type Padding1d = Size1d | readonly [number, number] | 'valid' | 'same';
/** A number, [height, width], [top, bottom, left, right], or 'same', which puts an odd pixel last. */
export type Padding = Size2d | readonly [number, number, number, number] | 'valid' | 'same';
/** A number, [depth, height, width], [front, back, top, bottom, left, right], or 'same'. */
export type Padding3d = Size3d | readonly [number, number, number, number, number, number] | 'valid' | 'same';

export type AxisCount = 1 | 2 | 3;
export type Pair<T = number> = readonly [T, T];
export type AxisPadding = Pair | 'same';

/** How messages spell things. */
export const spellings = {
  1: { input: '[N, C, L]', kernel: 'k', sides: '[length]', edges: '[before, after]' },
  2: { input: '[N, C, H, W]', kernel: 'kh, kw', sides: '[height, width]', edges: '[top, bottom, left, right]' },
  3: {
    input: '[N, C, D, H, W]',
    kernel: 'kd, kh, kw',
    sides: '[depth, height, width]',
    edges: '[front, back, top, bottom, left, right]',
  },
};

const largest = 2 ** 31 - 1;

/** A value for each axis, from one for all of them or from a list. */
export function perAxis<T>(value: unknown, what: string, axes: AxisCount, check: (each: unknown) => T): T[] {
  const isList = Array.isArray(value);
  if (isList && value.length !== axes)
    fail('ARGUMENT', `expected ${what} to be a number or ${spellings[axes].sides}, got ${describe(value)}`);
  const checked: T[] = [];
  for (let axis = 0; axis < axes; axis++) checked.push(check(isList ? value[axis] : value));
  return checked;
}

export function checkSides(value: unknown, what: string, axes: AxisCount, lowest = 1): number[] {
  return perAxis(value, what, axes, (each) => checkInteger(each, what, lowest, largest));
}

export function checkPadding(value: unknown, axes: AxisCount): AxisPadding[] {
  if (value === 'same') return Array<AxisPadding>(axes).fill(value);
  if (value === 'valid') return checkPadding(0, axes);
  if (Array.isArray(value) && value.length === 2 * axes) {
    const edges = Array.from(value, (edge) => checkInteger(edge, 'padding', 0, largest));
    return Array.from({ length: axes }, (_, axis) => [at(edges, 2 * axis), at(edges, 2 * axis + 1)]);
  }
  if (typeof value !== 'number' && !(Array.isArray(value) && value.length === axes)) {
    const forms = `a number, ${spellings[axes].sides}, ${spellings[axes].edges}, 'valid' or 'same'`;
    fail('ARGUMENT', `expected padding to be ${forms}, got ${describe(value)}`);
  }
  return checkSides(value, 'padding', axes, 0).map((pixels) => [pixels, pixels]);
}

/** The pixels before and after an axis, for a window that spans `reach`. */
export function resolvePadding(padding: AxisPadding, input: number, reach: number, stride: number): Pair {
  if (padding !== 'same') return padding;
  const total = Math.max(0, (Math.ceil(input / stride) - 1) * stride + reach - input);
  return [Math.floor(total / 2), Math.ceil(total / 2)];
}

/** How far a window can move along a padded axis. */
export function windowTravel(x: Tensor, padded: number, reach: number): number {
  if (padded < reach) {
    fail(
      'SHAPE',
      `a window of ${reach} pixels does not fit a side of ${formatShape(x.shape)}, which is ${padded} with padding`,
    );
  }
  return padded - reach;
}

/** Returns the sides. Only the batch may be empty. */
export function checkImageShape(x: AnyTensor, axes: AxisCount): number[] {
  checkRank(x, 'the input', axes + 2, spellings[axes].input);
  if (x.sizes.lastIndexOf(0) > 0)
    fail('SHAPE', `expected channels and pixels in the input, got ${formatShape(x.shape)}`);
  return x.sizes.slice(2);
}

/** As `checkImageShape`, for floats. */
export function checkImages(x: Tensor, axes: AxisCount): number[] {
  checkFloat(x, 'the input');
  return checkImageShape(x, axes);
}
