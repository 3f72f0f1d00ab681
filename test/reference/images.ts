import { along, build, eachIndex, type Nd, range, total } from './array.ts';
import { margins, type Padding } from './padding.ts';

/** The input pixels that one output pixel reads along one axis, and their weights. */
export type Taps = { pixel: number; weight: number }[];
type Sides = number | number[];

interface PoolOptions {
  stride?: Sides;
  padding?: Padding;
  ceilMode?: boolean;
  countIncludePad?: boolean;
}

interface ResizeOptions {
  size?: Sides;
  scale?: Sides;
  mode?: string;
  alignCorners?: boolean;
  antialias?: boolean;
}

/** Each element of a channel that the taps of all axes name together, and its weight. */
export function weighedElements(x: Nd, image: number, channel: number, taps: Taps[]): number[][] {
  const found: number[][] = [];
  eachIndex(
    taps.map((list) => list.length),
    (choice) => {
      const chosen = choice.map((k, axis) => taps[axis][k]);
      const value = x.at([image, channel, ...chosen.map(({ pixel }) => pixel)]);
      found.push([value, chosen.reduce((all, { weight }) => all * weight, 1)]);
    },
  );
  return found;
}

export const weighedSum = (elements: number[][]) => total(elements.map(([value, weight]) => value * weight));
const greatest = (elements: number[][]) => Math.max(...elements.map(([value]) => value));

function resample(x: Nd, tapsAlong: (axis: number, size: number, axes: number) => Taps[], combine = weighedSum): Nd {
  const axes = x.shape.slice(2).map((size, axis, all) => tapsAlong(axis, size, all.length));
  return build([x.shape[0], x.shape[1], ...axes.map((outputs) => outputs.length)], ([n, c, ...at]) =>
    combine(
      weighedElements(
        x,
        n,
        c,
        at.map((i, axis) => axes[axis][i]),
      ),
    ),
  );
}

function poolTaps(
  kernel: Sides,
  { stride = kernel, padding = 0, ceilMode = false, countIncludePad = true }: PoolOptions,
) {
  return (axis: number, size: number, axes: number): Taps[] => {
    const [span, step] = [along(kernel, axis), along(stride, axis)];
    const [before, after] = margins(padding, [axis, axes], size, span, step);
    let count = (ceilMode ? Math.ceil : Math.floor)((size + before + after - span) / step) + 1;
    if (ceilMode && (count - 1) * step >= size + before) count--;
    return range(count).map((i) => {
      // An average never counts what ceilMode lets hang over the padding.
      const window = range(span)
        .map((k) => i * step - before + k)
        .filter((pixel) => pixel < size + after);
      const inside = window.filter((pixel) => pixel >= 0 && pixel < size);
      return inside.map((pixel) => ({ pixel, weight: 1 / (countIncludePad ? window : inside).length }));
    });
  };
}

const adaptiveTaps = (target: Sides) => (axis: number, size: number) =>
  range(along(target, axis)).map((i, _, { length: count }) => {
    const pixels = range(size).slice(Math.floor((i * size) / count), Math.ceil(((i + 1) * size) / count));
    return pixels.map((pixel) => ({ pixel, weight: 1 / pixels.length }));
  });

export const tent = (distance: number) => Math.max(1 - Math.abs(distance), 0);

export function cubic(distance: number, a = -0.75): number {
  const d = Math.abs(distance);
  if (d >= 2) return 0;
  return d <= 1 ? (a + 2) * d ** 3 - (a + 3) * d ** 2 + 1 : a * d ** 3 - 5 * a * d ** 2 + 8 * a * d - 4 * a;
}

/** The `count` pixels around a place, which may lie off the image. */
export const tapsAround = (place: number, count: number, filter: (distance: number) => number): Taps =>
  range(count)
    .map((k) => Math.floor(place) + 1 - count / 2 + k)
    .map((pixel) => ({ pixel, weight: filter(pixel - place) }));

export const clampedTo = (size: number) => (place: number) => Math.min(Math.max(place, 0), size - 1);

function antialiasTaps(place: number, size: number, stretch: number, isCubic: boolean): Taps {
  const weights = range(size).map((pixel) => (isCubic ? cubic : tent)((pixel - place) / stretch, -0.5));
  return weights
    .map((weight, pixel) => ({ pixel, weight: weight / total(weights) }))
    .filter(({ weight }) => weight !== 0);
}

function resizeTaps({ size: target, scale = 1, mode = 'nearest', alignCorners, antialias }: ResizeOptions) {
  return (axis: number, size: number): Taps[] => {
    const exactCount = target === undefined ? size * along(scale, axis) : along(target, axis);
    const count = Math.floor(exactCount);
    return range(count).map((i) => {
      if (count === size) return [{ pixel: i, weight: 1 }];
      const centre = ((i + 0.5) * size) / exactCount;
      if (mode === 'nearest') return [{ pixel: Math.floor((i * size) / exactCount), weight: 1 }];
      if (mode === 'nearest-exact') return [{ pixel: Math.floor(centre), weight: 1 }];
      if (antialias) return antialiasTaps(centre - 0.5, size, Math.max(size / exactCount, 1), mode === 'bicubic');
      const place = alignCorners ? (i * (size - 1)) / Math.max(count - 1, 1) : centre - 0.5;
      const taps = mode === 'bicubic' ? tapsAround(place, 4, cubic) : tapsAround(place, 2, tent);
      return taps.map(({ pixel, weight }) => ({ pixel: clampedTo(size)(pixel), weight }));
    });
  };
}

const maxPool = (x: Nd, kernel: Sides, options = {}) => resample(x, poolTaps(kernel, options), greatest);
const avgPool = (x: Nd, kernel: Sides, options = {}) => resample(x, poolTaps(kernel, options));

export const images = {
  maxPool2d: maxPool,
  maxPool3d: maxPool,
  avgPool2d: avgPool,
  avgPool3d: avgPool,
  adaptiveAvgPool2d: (x: Nd, target: Sides) => resample(x, adaptiveTaps(target)),
  adaptiveMaxPool2d: (x: Nd, target: Sides) => resample(x, adaptiveTaps(target), greatest),
  interpolate: (x: Nd, options: ResizeOptions) => resample(x, resizeTaps(options)),
  pixelShuffle(x: Nd, r: number): Nd {
    const [batch, channels, height, width] = x.shape;
    return build([batch, channels / (r * r), height * r, width * r], ([n, c, i, j]) =>
      x.at([n, (c * r + (i % r)) * r + (j % r), Math.floor(i / r), Math.floor(j / r)]),
    );
  },
  pixelUnshuffle(x: Nd, r: number): Nd {
    const [batch, channels, height, width] = x.shape;
    return build([batch, channels * r * r, height / r, width / r], ([n, c, i, j]) =>
      x.at([n, Math.floor(c / (r * r)), i * r + (Math.floor(c / r) % r), j * r + (c % r)]),
    );
  },
};
