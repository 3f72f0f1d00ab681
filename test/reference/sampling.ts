import { along, build, type Nd, range, total } from './array.ts';
import { clampedTo, cubic, type Taps, tapsAround, tent, weighedElements, weighedSum } from './images.ts';
import { roundHalfToEven } from './rounding.ts';

function reflected(place: number, low: number, high: number): number {
  const span = high - low;
  const phase = Math.abs(place - low) % (2 * span);
  return span === 0 ? 0 : low + Math.min(phase, 2 * span - phase);
}

function gridTaps(
  coordinate: number,
  size: number,
  { mode = 'bilinear', paddingMode = 'zeros', alignCorners = false },
): Taps {
  const [low, high] = alignCorners ? [0, size - 1] : [-0.5, size - 0.5];
  const place = low + ((coordinate + 1) / 2) * (high - low);
  const padded = (value: number) =>
    paddingMode === 'zeros' ? value : clampedTo(size)(paddingMode === 'border' ? value : reflected(value, low, high));
  const taps = {
    nearest: () => [{ pixel: roundHalfToEven(padded(place)), weight: 1 }],
    bilinear: () => tapsAround(padded(place), 2, tent),
    bicubic: () => tapsAround(place, 4, cubic).map(({ pixel, weight }) => ({ pixel: padded(pixel), weight })),
  }[mode]();
  return taps.filter(({ pixel }) => pixel >= 0 && pixel < size);
}

function gridSample(x: Nd, grid: Nd, options = {}): Nd {
  const sides = x.shape.slice(2);
  return build([x.shape[0], x.shape[1], ...grid.shape.slice(1, -1)], ([n, c, ...at]) => {
    const taps = sides.map((size, axis) => gridTaps(grid.at([n, ...at, sides.length - 1 - axis]), size, options));
    return weighedSum(weighedElements(x, n, c, taps));
  });
}

function affineGrid(theta: Nd, [batch, , ...sides]: number[], { alignCorners = false } = {}): Nd {
  const coordinate = (i: number, size: number) =>
    size === 1 ? 0 : (2 * i + 1 - size) / (alignCorners ? size - 1 : size);
  return build([batch, ...sides, sides.length], ([n, ...at]) => {
    const point = [...sides.map((size, axis) => coordinate(at[axis], size)).reverse(), 1];
    return total(point.map((value, k) => value * theta.at([n, at.at(-1), k])));
  });
}

function roiAlign(
  x: Nd,
  rois: Nd,
  bins: number | number[],
  { spatialScale = 1, samplingRatio = -1, aligned = false } = {},
): Nd {
  const binTaps = (box: number, axis: number, bin: number): Taps => {
    const size = x.shape[2 + axis];
    const [start, end] = [2 - axis, 4 - axis].map((k) => rois.at([box, k]) * spatialScale - (aligned ? 0.5 : 0));
    const length = (aligned ? end - start : Math.max(end - start, 1)) / along(bins, axis);
    const count = samplingRatio > 0 ? samplingRatio : Math.ceil(length);
    return range(count)
      .map((k) => start + (bin + (k + 0.5) / count) * length)
      .filter((place) => place >= -1 && place <= size)
      .flatMap((place) => tapsAround(clampedTo(size)(place), 2, tent))
      .filter(({ pixel }) => pixel < size)
      .map(({ pixel, weight }) => ({ pixel, weight: weight / count }));
  };
  return build([rois.shape[0], x.shape[1], along(bins, 0), along(bins, 1)], ([box, c, i, j]) =>
    weighedSum(weighedElements(x, rois.at([box, 0]), c, [binTaps(box, 0, i), binTaps(box, 1, j)])),
  );
}

export const sampling = { gridSample, affineGrid, roiAlign };
