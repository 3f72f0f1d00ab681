// Reading images at places that are data. Places are float32, whatever the images' dtype.
import { needsGrad, type Rule, record } from '../autograd/graph.js';
import { arranged, reshapeNoGrad } from '../core/arrange.js';
import {
  checkBoolean,
  checkChoice,
  checkFloat,
  checkInteger,
  checkNumber,
  checkOptions,
  checkSameDevice,
  checkShape,
  checkShapeOf,
} from '../core/checks.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, channelsLast, Layout, product, withDimLast } from '../core/layout.js';
import { sequence } from '../core/map.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import type { FamilyScalars } from '../launch/families.js';
import { launch } from '../launch/launch.js';
import { add, mul } from './binary.js';
import { to } from './convert.js';
import { zeroRule } from './unary.js';
import { reshape, unbind } from './views.js';
import { checkImages, checkSides, type Size2d } from './window.js';

export interface GridSampleOptions {
  /** Default 'bilinear', which for volumes is trilinear. 'bicubic' takes only images. */
  mode?: 'bilinear' | 'nearest' | 'bicubic';
  /** What lies outside the image. Default 'zeros'. */
  paddingMode?: 'zeros' | 'border' | 'reflection';
  /** Whether -1 and 1 are the centres of the corner pixels, and not their outer edges. Default false. */
  alignCorners?: boolean;
}

interface GridSampling {
  scalars: FamilyScalars<'gridSample'>;
  x: Tensor | undefined;
  grid: Tensor;
}

const gridSampleRule: Rule<GridSampling> = (upstream, { scalars, x, grid }, wants) => {
  if (upstream.numel === 0) return zeroRule(upstream, {}, wants);
  const [forX, forGrid] = wants;
  const order = withDimLast(upstream.ndim, 1);
  const gradX = forX && empty(Layout.dense(forX.shape, order), forX.dtype, forX.device);
  const gradGrid = forGrid && empty(Layout.dense(forGrid.shape), 'float32', forGrid.device);
  launch('gridSample', scalars, { x, grid, gradient: arranged(upstream, upstream.dtype, order), gradX, gradGrid });
  return [gradX, gradGrid];
};

/**
 * Samples [N, C, H, W] at a grid of [N, h, w, 2], or [N, C, D, H, W] at one of [N, d, h, w, 3]. A point is x, y (and z),
 * each from -1 to 1. The result has x's dtype. A NaN point gives NaN, as its own gradient too, and sends x no gradient.
 */
export function gridSample(x: Tensor, grid: Tensor, options?: GridSampleOptions): Tensor {
  return operation('gridSample', () => {
    const given = checkOptions(options, ['mode', 'paddingMode', 'alignCorners']);
    const { mode = 'bilinear', paddingMode: padding = 'zeros', alignCorners = false } = given;
    checkFloat(x, 'the input');
    const axes = x.ndim === 5 ? 3 : 2;
    const [depth, height, width] = [1, ...checkImages(x, axes)].slice(-3) as [number, number, number];
    checkChoice(mode, 'mode', axes === 3 ? ['bilinear', 'nearest'] : ['bilinear', 'nearest', 'bicubic']);
    checkChoice(padding, 'paddingMode', ['zeros', 'border', 'reflection']);
    checkBoolean(alignCorners, 'alignCorners');
    checkFloat(grid, 'the grid');
    checkSameDevice(x, grid);
    const [batch, channels] = [x.size(0), x.size(1)];
    if (grid.ndim !== x.ndim || grid.size(0) !== batch || grid.size(-1) !== axes) {
      const expected = `[${batch}, ${axes === 3 ? 'd, ' : ''}h, w, ${axes}] for an input of ${formatShape(x.shape)}`;
      fail('SHAPE', `expected a grid of ${expected}, got ${formatShape(grid.shape)}`);
    }
    const [sides, order] = [grid.sizes.slice(1, -1), withDimLast(x.ndim, 1)];
    const scalars = {
      mode,
      padding,
      alignCorners,
      batch,
      channels,
      points: product(sides),
      axes,
      depth,
      height,
      width,
    };
    const [images, points] = [arranged(x, x.dtype, order), arranged(grid, 'float32')];
    const y = empty(Layout.dense([batch, channels, ...sides], order), x.dtype, x.device);
    if (y.numel > 0) launch('gridSample', scalars, { x: images, grid: points, y });
    return record(y, [x, grid], gridSampleRule, { scalars, x: needsGrad(grid) ? images : undefined, grid: points });
  });
}

/**
 * The float32 grid with which `gridSample` applies affine maps: [N, 2, 3] for a result of `size` [N, C, H, W], or
 * [N, 3, 4] for one of [N, C, D, H, W].
 */
export function affineGrid(theta: Tensor, size: readonly number[], options?: { alignCorners?: boolean }): Tensor {
  return operation('affineGrid', () => {
    const { alignCorners = false } = checkOptions(options, ['alignCorners']);
    checkBoolean(alignCorners, 'alignCorners');
    checkFloat(theta, 'theta');
    const [batch = 0, , ...sides] = checkShape(size);
    const axes = sides.length;
    if (axes !== 2 && axes !== 3)
      fail('SHAPE', `expected the size to be [N, C, H, W] or [N, C, D, H, W], got ${describe(size)}`);
    checkShapeOf(theta, 'theta', [batch, axes, axes + 1]);
    const ones = sides.map(() => 1);
    const columns = unbind(reshape(to(theta, 'float32'), [batch, ...ones, axes, axes + 1]), -1);
    return sides.reduce(
      (grid, length, side) => {
        const step = length > 1 ? 2 / (alignCorners ? length - 1 : length) : 0;
        const places = sequence(length, 'float32', theta.device, (-step * (length - 1)) / 2, step);
        return add(grid, mul(reshapeNoGrad(places, [length, ...ones.slice(side)]), at(columns, axes - 1 - side)));
      },
      at(columns, axes),
    );
  });
}

export interface RoiAlignOptions {
  /** Turns the boxes' coordinates into the input's. Default 1. */
  spatialScale?: number;
  /** Samples along each side of a bin. The default, -1, and 0 take one for each pixel. */
  samplingRatio?: number;
  /** Shifts the boxes by half a pixel, as Detectron2 does. Default false, which also widens them to one pixel. */
  aligned?: boolean;
}

const roiAlignRule: Rule<{ scalars: FamilyScalars<'roiAlign'>; rois: Tensor }> = (
  gradient,
  { scalars, rois },
  wants,
) => {
  const [want] = wants;
  if (want === undefined || gradient.numel === 0) return zeroRule(gradient, {}, wants);
  const out = empty(Layout.dense(want.shape, channelsLast), want.dtype, want.device);
  launch(
    'roiAlign',
    { ...scalars, backward: true },
    { source: arranged(gradient, gradient.dtype, channelsLast), rois, out },
  );
  return [out];
};

/**
 * Averages bilinear samples of [N, C, H, W] in `size` bins over each box, which gives [n, C, ...size] in x's dtype.
 * `rois` is [n, 5]: the image, x1, y1, x2, y2. It gets no gradient. What lies off the image counts as zeros. A box of
 * image -1 is padding, and gives zeros; one that is not finite gives NaN.
 */
export function roiAlign(x: Tensor, rois: Tensor, size: Size2d, options?: RoiAlignOptions): Tensor {
  return operation('roiAlign', () => {
    const given = checkOptions(options, ['spatialScale', 'samplingRatio', 'aligned']);
    const { spatialScale = 1, samplingRatio = -1, aligned = false } = given;
    const [height, width] = checkImages(x, 2) as [number, number];
    const [binsDown, binsAcross] = checkSides(size, 'the size', 2) as [number, number];
    checkFloat(rois, 'the rois');
    checkSameDevice(x, rois);
    if (rois.ndim !== 2 || rois.size(1) !== 5)
      fail('SHAPE', `expected the rois to be [n, 5], as image, x1, y1, x2, y2, got ${formatShape(rois.shape)}`);
    const [batch, channels, boxes] = [x.size(0), x.size(1), rois.size(0)];
    if (batch === 0 && boxes > 0) fail('SHAPE', `${boxes} boxes have no image in an input of ${formatShape(x.shape)}`);
    const settings = {
      spatialScale: checkNumber(spatialScale, 'spatialScale', 0),
      samplingRatio: Math.max(0, checkInteger(samplingRatio, 'samplingRatio', -1, 1024)),
      aligned: checkBoolean(aligned, 'aligned'),
    };
    const scalars = { backward: false, batch, channels, height, width, boxes, binsDown, binsAcross, ...settings };
    const regions = arranged(rois, 'float32');
    const out = empty(Layout.dense([boxes, channels, binsDown, binsAcross], channelsLast), x.dtype, x.device);
    if (boxes > 0) launch('roiAlign', scalars, { source: arranged(x, x.dtype, channelsLast), rois: regions, out });
    return record(out, [x], roiAlignRule, { scalars, rois: regions });
  });
}
