import { checkBoolean, checkChoice, checkFloat, checkNumber, checkOptions } from '../core/checks.js';
import { type DType, isFloat } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at } from '../core/layout.js';
import { map, sequence } from '../core/map.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { indexSelect } from './indexing.js';
import { resample } from './resample.js';
import { antialiasBand, bicubicBand, filterAlong, type ResizeAxis } from './resize-filters.js';
import { shapeOp } from './views.js';
import { type AxisCount, checkImageShape, checkSides, perAxis, type Size2d, type Size3d } from './window.js';

export interface InterpolateOptions {
  /** Give either this or `scale`. */
  size?: Size2d | Size3d;
  scale?: Size2d | Size3d;
  /** Default 'nearest', which takes the pixel at each output's corner; 'nearest-exact' takes that at its centre. */
  mode?: 'nearest' | 'nearest-exact' | 'bilinear' | 'bicubic' | 'trilinear';
  /** For all but the nearest modes: maps the centres of the corner pixels onto each other. */
  alignCorners?: boolean;
  /** For 'bilinear' and 'bicubic': filters as Pillow does, so that shrinking skips no pixel. */
  antialias?: boolean;
}

const modes = ['nearest', 'nearest-exact', 'bilinear', 'bicubic', 'trilinear'] as const;

function checkScale(scale: unknown, axes: AxisCount): number[] {
  return perAxis(scale, 'scale', axes, (each) => {
    const factor = checkNumber(each, 'scale');
    return factor > 0 ? factor : fail('ARGUMENT', `expected a scale above 0, got ${describe(scale)}`);
  });
}

/** The nearest modes suit images and volumes. Without the input's rank, the options alone must tell which. */
export function checkInterpolation(options: InterpolateOptions | undefined, rank?: number) {
  const given = checkOptions(options, ['size', 'scale', 'mode', 'alignCorners', 'antialias']);
  const { size, scale, mode = 'nearest', alignCorners = false, antialias = false } = given;
  if ((size === undefined) === (scale === undefined)) {
    fail('ARGUMENT', `expected either size or scale, got ${size === undefined ? 'neither' : 'both'}`);
  }
  const isNearest = checkChoice(mode, 'mode', modes).startsWith('nearest');
  if (checkBoolean(alignCorners, 'alignCorners') && isNearest)
    fail('ARGUMENT', `alignCorners needs mode 'bilinear', 'bicubic' or 'trilinear', got '${mode}'`);
  if (checkBoolean(antialias, 'antialias') && (isNearest || mode === 'trilinear'))
    fail('ARGUMENT', `antialias needs mode 'bilinear' or 'bicubic', got '${mode}'`);
  const isVolume = isNearest ? (rank ?? [size ?? scale].flat().length + 2) === 5 : mode === 'trilinear';
  const axisCount: AxisCount = isVolume ? 3 : 2;
  const sizes = size === undefined ? size : checkSides(size, 'size', axisCount);
  const scales = scale === undefined ? scale : checkScale(scale, axisCount);
  return { mode, isNearest, alignCorners, antialias, axisCount, sizes, scales };
}

/** By the kernel's own float32 arithmetic, so that a mask lines up with its image. */
function pickNearest(x: AnyTensor, axes: readonly ResizeAxis[], isExact: boolean): AnyTensor {
  return axes.reduceRight((resized, { input, output, scale }, side) => {
    const places = map('mul', 'float32', [sequence(output, 'float32', x.device, isExact ? 0.5 : 0), scale]);
    return indexSelect(resized, 2 + side, map('minimum', 'int32', [map('copy', 'int32', [places]), input - 1]));
  }, x);
}

function filter(x: Tensor, axes: readonly ResizeAxis[], isCubic: boolean, antialias: boolean): Tensor {
  const along = (source: Tensor, side: number, dtype: Tensor['dtype']): Tensor => {
    const axis = at(axes, side);
    return filterAlong(source, 2 + side, antialias ? antialiasBand(axis, isCubic) : bicubicBand(axis), dtype);
  };
  // The pass along the width has only the channels to vectorise, so it gets the fewer rows.
  const first = at(axes, 0).output < at(axes, 0).input ? 0 : 1;
  return along(along(x, first, 'float32'), 1 - first, x.dtype);
}

/**
 * Resizes [N, C, H, W] or [N, C, D, H, W] to `size`, or to the floor of its sides times `scale`. The nearest modes take
 * any dtype, and the others floats.
 */
export function interpolate<D extends DType>(x: Tensor<D>, options: InterpolateOptions): Tensor<D> {
  return shapeOp('interpolate', x, (): AnyTensor => {
    const { mode, isNearest, alignCorners, antialias, axisCount, sizes, scales } = checkInterpolation(options, x.ndim);
    const axes = checkImageShape(x, axisCount).map((input, side): ResizeAxis => {
      const output = sizes?.[side] ?? Math.floor(input * (scales?.[side] ?? 0));
      if (output === 0) fail('SHAPE', `scale ${describe(options.scale)} leaves no pixels from ${formatShape(x.shape)}`);
      // A scale such as 1.1 may leave a side as long as it was, and then moves no pixel.
      if (output === input) return { input, output, scale: 1 };
      if (alignCorners) return { input, output, alignCorners, scale: output > 1 ? (input - 1) / (output - 1) : 0 };
      return { input, output, scale: scales ? 1 / at(scales, side) : input / output };
    });
    if (isNearest && !isFloat(x.dtype)) return pickNearest(x, axes, mode === 'nearest-exact');
    const images: AnyTensor = x;
    checkFloat(images, `the input of mode '${mode}'`);
    if (antialias || mode === 'bicubic') return filter(images, axes, mode === 'bicubic', antialias);
    return resample(isNearest ? (mode === 'nearest' ? mode : 'nearestExact') : 'bilinear', images, axes);
  }) as Tensor<D>;
}
