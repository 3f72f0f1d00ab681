import { logSumExp } from './activations.ts';
import { eachIndex, lift, mapLines, Nd, NoAnswer, product, range, total, wrap } from './array.ts';
import { shapes } from './shape.ts';

interface Options {
  dim?: number | number[];
  keepdim?: boolean;
  initial?: number;
  correction?: number;
  p?: number;
  eps?: number;
}

function reduction(combine: (values: number[], options: Options) => number) {
  return (x: Nd, options: Options = {}): Nd => {
    const dims = [options.dim ?? range(x.shape.length)].flat().map((dim) => wrap(dim, x.shape.length));
    const kept = new Nd(x.shape.map((size, dim) => (dims.includes(dim) ? 1 : size)));
    const groups: number[][] = range(product(kept.shape)).map(() => []);
    eachIndex(x.shape, (index, position) => {
      groups[kept.offset(index.map((i, dim) => (dims.includes(dim) ? 0 : i)))].push(x.data[position]);
    });
    const shape = options.keepdim ? kept.shape : x.shape.filter((_, dim) => !dims.includes(dim));
    const values = groups.map((group) => combine(group, options));
    return new Nd(shape, values);
  };
}

export const mean = (values: number[]) => total(values) / values.length;

export function variance(values: number[], correction: number): number {
  const centre = mean(values);
  return total(values.map((value) => (value - centre) ** 2)) / Math.max(values.length - correction, 0);
}

function extreme(pick: (a: number, b: number) => number, values: number[], initial?: number): number {
  if (values.length === 0 && initial === undefined) throw new NoAnswer();
  return values.reduce((a, b) => pick(a, b), initial ?? values[0]);
}

const firstPosition = (values: number[], wanted: number) =>
  values.findIndex((value) => value === wanted || Number.isNaN(value));

/** NaN sorts above everything. */
function ascending(a: number, b: number): number {
  if (Number.isNaN(a) || Number.isNaN(b)) return Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  return Number(a > b) - Number(a < b);
}

function sorted(x: Nd, dim: number, descending: boolean, limit: number) {
  const count = Math.min(limit, x.shape[wrap(dim, x.shape.length)]);
  const order = (line: number[]) =>
    range(line.length)
      .sort((i, j) => (descending ? -1 : 1) * ascending(line[i], line[j]))
      .slice(0, count);
  return {
    values: mapLines(x, dim, (line) => order(line).map((i) => line[i]), count),
    indices: mapLines(x, dim, order, count),
  };
}

function runningTotals(line: number[]): number[] {
  const totals: number[] = [];
  for (const value of line) totals.push((totals.at(-1) ?? 0) + value);
  return totals;
}

const norm = reduction((values, { p = 2 }) =>
  p === Infinity ? Math.max(0, ...values.map(Math.abs)) : total(values.map((value) => Math.abs(value) ** p)) ** (1 / p),
);

export const reductions = {
  prod: reduction(product),
  std: reduction((values, { correction = 1 }) => Math.sqrt(variance(values, correction))),
  norm,
  normalize: (x: Nd, { p = 2, dim = 1, eps = 1e-12 }: Options = {}) =>
    lift((value, length) => value / Math.max(length, eps))(x, norm(x, { p, dim, keepdim: true })),
  cdist: (a: Nd, b: Nd, { p = 2 } = {}) =>
    norm(lift((left, right) => left - right)(shapes.unsqueeze(a, -2), shapes.unsqueeze(b, -3)), { p, dim: -1 }),
  sum: reduction(total),
  mean: reduction(mean),
  variance: reduction((values, { correction = 1 }) => variance(values, correction)),
  max: reduction((values, { initial }) => extreme(Math.max, values, initial)),
  min: reduction((values, { initial }) => extreme(Math.min, values, initial)),
  logSumExp: reduction(logSumExp),
  any: reduction((values) => Number(values.some((value) => value !== 0))),
  all: reduction((values) => Number(values.every((value) => value !== 0))),
  argmax: reduction((values) => firstPosition(values, extreme(Math.max, values))),
  argmin: reduction((values) => firstPosition(values, extreme(Math.min, values))),
  sort: (x: Nd, { dim = -1, descending = false } = {}) => sorted(x, dim, descending, Infinity),
  topk: (x: Nd, k: number, { dim = -1, largest = true } = {}) => sorted(x, dim, largest, k),
  cumsum: (x: Nd, dim: number) => mapLines(x, dim, runningTotals),
};
