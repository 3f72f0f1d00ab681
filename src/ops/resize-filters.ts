// Bicubic and antialiased resizing along one axis: a product with a band matrix, which is worked out here.
import { type Rule, record } from '../autograd/graph.js';
import { arranged } from '../core/arrange.js';
import type { FloatType } from '../core/dtype.js';
import { fail } from '../core/errors.js';
import { at, channelsLast, Layout, replaced } from '../core/layout.js';
import { empty, type Tensor } from '../core/tensor.js';
import { launch } from '../launch/launch.js';
import { tensor } from './creation.js';

export interface ResizeAxis {
  input: number;
  output: number;
  /** Input pixels an output pixel. */
  scale: number;
  alignCorners?: boolean;
}

/** Row r holds `taps` weights, from column `starts[r]` on. */
interface Band {
  columns: number;
  taps: number;
  starts: Int32Array;
  weights: Float32Array;
}

const longestSide = 2 ** 20;

/** Keys's cubic convolution kernel (1981). */
function cubic(distance: number, a: number): number {
  const x = Math.abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

function emptyBand(rows: number, columns: number, taps: number): Band {
  const longest = Math.max(rows, columns);
  if (longest > longestSide)
    fail('SHAPE', `bicubic and antialiased resizing take sides of up to 2^20 pixels, got ${longest}`);
  return { columns, taps, starts: new Int32Array(rows), weights: new Float32Array(rows * taps) };
}

/** As OpenCV and PyTorch have it: a = -0.75, and the edge pixels repeat. */
export function bicubicBand({ input, output, scale, alignCorners }: ResizeAxis): Band {
  const band = emptyBand(output, input, 4);
  const inside = (pixel: number): number => Math.min(input - 1, Math.max(0, pixel));
  for (let row = 0; row < output; row++) {
    const centre = alignCorners ? row * scale : (row + 0.5) * scale - 0.5;
    const first = Math.floor(centre) - 1;
    band.starts[row] = inside(first);
    for (let pixel = first; pixel < first + 4; pixel++) {
      const place = 4 * row + inside(pixel) - inside(first);
      band.weights[place] = at(band.weights, place) + cubic(pixel - centre, -0.75);
    }
  }
  return band;
}

/** As Pillow and PyTorch have it: the filter widens by the scale, a = -0.5, and the weights inside the image sum to 1. */
export function antialiasBand({ input, output, scale }: ResizeAxis, isCubic: boolean): Band {
  const stretch = Math.max(scale, 1);
  const radius = (isCubic ? 2 : 1) * stretch;
  const band = emptyBand(output, input, Math.min(input, Math.ceil(2 * radius) + 1));
  for (let row = 0; row < output; row++) {
    const centre = (row + 0.5) * scale;
    const first = Math.max(0, Math.floor(centre - radius + 0.5));
    const length = Math.min(input, Math.floor(centre + radius + 0.5)) - first;
    const weights = Array.from({ length }, (_, tap) => {
      const distance = (first + tap + 0.5 - centre) / stretch;
      return isCubic ? cubic(distance, -0.5) : Math.max(0, 1 - Math.abs(distance));
    });
    const total = weights.reduce((sum, weight) => sum + weight, 0) || 1;
    band.starts[row] = first;
    band.weights.set(
      weights.map((weight) => weight / total),
      row * band.taps,
    );
  }
  return band;
}

function transposed({ columns, taps, starts, weights }: Band): Band {
  const forEachWeight = (visit: (row: number, column: number, weight: number) => void): void =>
    weights.forEach((weight, place) => {
      const row = Math.floor(place / taps);
      if (weight !== 0) visit(row, at(starts, row) + (place % taps), weight);
    });
  const firstRows = new Int32Array(columns).fill(-1);
  let tallest = 1;
  forEachWeight((row, column) => {
    if (at(firstRows, column) < 0) firstRows[column] = row;
    tallest = Math.max(tallest, row - at(firstRows, column) + 1);
  });
  const band = { ...emptyBand(columns, starts.length, tallest), starts: firstRows };
  forEachWeight((row, column, weight) => {
    band.weights[column * tallest + row - at(firstRows, column)] = weight;
  });
  return band;
}

function multiply(x: Tensor, dim: number, { taps, starts, weights }: Band, dtype: FloatType): Tensor {
  const { device } = x;
  const out = empty(Layout.dense(replaced(x.sizes, dim, starts.length), channelsLast), dtype, device);
  if (out.numel === 0) return out;
  const [length, inner] = [x.size(dim), x.size(1) * (dim === 2 ? x.size(3) : 1)];
  const lines = { outer: x.numel / (length * inner), length, inner };
  const table = { starts: tensor(starts, { device }), weights: tensor(weights, { device }) };
  launch(
    'filterLines',
    { lines, outputs: starts.length, taps },
    { x: arranged(x, x.dtype, channelsLast), ...table, out },
  );
  return out;
}

const filterRule: Rule<{ dim: number; band: Band }> = (gradient, { dim, band }, [want]) => [
  want && multiply(gradient, dim, transposed(band), want.dtype),
];

/** Resizes images along dim 2 or 3. */
export function filterAlong(x: Tensor, dim: number, band: Band, dtype: FloatType): Tensor {
  return record(multiply(x, dim, band, dtype), [x], filterRule, { dim, band });
}
