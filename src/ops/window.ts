// The geometry of sliding windows, for convolution and pooling.
import { checkFloat, checkInteger, checkRank } from '../core/checks.js';
import { describe, fail, formatShape } from '../core/errors.js';
import type { Tensor } from '../core/tensor.js';

/** One number for both axes, or [height, width]. */
export type Size2d = number | readonly [number, number];
/** A number, [height, width], [top, bottom, left, right], or 'same', which puts an odd pixel last. */
export type Padding = Size2d | readonly [number, number, number, number] | 'valid' | 'same';

export type Pair<T = number> = readonly [T, T];
export type Shape4d = readonly [number, number, number, number];
export type AxisPadding = Pair | 'same';

const largest = 2 ** 31 - 1;

export function checkPair(value: unknown, what: string, lowest = 1): Pair {
  const check = (each: unknown): number => checkInteger(each, what, lowest, largest);
  if (!Array.isArray(value)) return [check(value), check(value)];
  if (value.length !== 2)
    fail('ARGUMENT', `expected ${what} to be a number or [height, width], got ${describe(value)}`);
  return [check(value[0]), check(value[1])];
}

export function checkPadding(value: unknown): Pair<AxisPadding> {
  if (value === 'same') return [value, value];
  if (value === 'valid') return checkPadding(0);
  if (Array.isArray(value) && value.length === 4) {
    return [checkPair(value.slice(0, 2), 'padding', 0), checkPair(value.slice(2), 'padding', 0)];
  }
  if (typeof value !== 'number' && !(Array.isArray(value) && value.length === 2)) {
    const forms = "a number, [height, width], [top, bottom, left, right], 'valid' or 'same'";
    fail('ARGUMENT', `expected padding to be ${forms}, got ${describe(value)}`);
  }
  const [height, width] = checkPair(value, 'padding', 0);
  return [
    [height, height],
    [width, width],
  ];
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

/** Only the batch may be empty. */
export function checkImages(x: Tensor): Shape4d {
  checkFloat(x, 'the input');
  checkRank(x, 'the input', 4, '[N, C, H, W]');
  if (x.sizes.lastIndexOf(0) > 0)
    fail('SHAPE', `expected channels and pixels in the input, got ${formatShape(x.shape)}`);
  return x.sizes as Shape4d;
}
