import type * as hc from 'halfcore';

// A benchmark's checks sample its full-sized results against float64. The tests compare every element.

const ROUNDING = { float32: 2 ** -24, float16: 2 ** -11, bfloat16: 2 ** -8 };

/** Reads a tensor once, and returns a function from coordinates to values. Outside the tensor it gives 0. */
export function reader(tensor: hc.Tensor): (...place: number[]) => number {
  const { shape } = tensor;
  const values = tensor.data();
  return (...place) => {
    let index = 0;
    for (const [dim, size] of shape.entries()) {
      const coordinate = place[dim] ?? 0;
      if (!Number.isInteger(coordinate) || coordinate < 0 || coordinate >= size) return 0;
      index = index * size + coordinate;
    }
    return values[index] ?? Number.NaN;
  };
}

/** The first, a middle and the last of `size` places. */
export const samplesOf = (size: number): number[] => [...new Set([0, Math.floor(size * 0.6), size - 1])];

/** Throws unless `actual` is the sum of `term` over the grid `sizes`, summed in float32 and stored as `dtype`. */
export function checkSum(
  actual: number,
  dtype: hc.FloatType,
  sizes: readonly [number, number?, number?],
  term: (i: number, j: number, k: number) => number,
): void {
  const [first, second = 1, third = 1] = sizes;
  let sum = 0;
  let squares = 0;
  for (let i = 0; i < first; i++) {
    for (let j = 0; j < second; j++) {
      for (let k = 0; k < third; k++) {
        const value = term(i, j, k);
        sum += value;
        squares += value * value;
      }
    }
  }
  const tolerance = 2 * ROUNDING[dtype] * Math.abs(sum) + 1e-4 * Math.sqrt(squares) + 2 ** -24;
  if (!(Math.abs(actual - sum) <= tolerance)) throw new Error(`expected ${sum} ± ${tolerance}, got ${actual}`);
}
