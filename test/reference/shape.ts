import { build, Nd, product, range, total, wrap } from './array.ts';

const axisOf = (x: Nd, dim: number) => wrap(dim, x.shape.length);
const ones = (count: number) => range(Math.max(count, 0)).map(() => 1);

function reshape(x: Nd, shape: number[]): Nd {
  const known = product(shape.filter((size) => size !== -1));
  const sizes = shape.map((size) => (size === -1 ? x.data.length / known : size));
  return new Nd(sizes, x.data.slice());
}

function permute(x: Nd, dims: number[]): Nd {
  const axes = dims.map((dim) => axisOf(x, dim));
  const shape = axes.map((axis) => x.shape[axis]);
  return build(shape, (index) => x.at(x.shape.map((_, axis) => index[axes.indexOf(axis)])));
}

function transpose(x: Nd, a: number, b: number): Nd {
  return permute(x, range(x.shape.length).with(a, b).with(b, a));
}

function slice(x: Nd, dim: number, start: number, end = Infinity, step = 1): Nd {
  const axis = axisOf(x, dim);
  const picked = range(x.shape[axis])
    .slice(start, end)
    .filter((_, i) => i % step === 0);
  return build(x.shape.with(axis, picked.length), (index) => x.at(index.with(axis, picked[index[axis]])));
}

function split(x: Nd, sizes: number | number[], dim: number): Nd[] {
  const lengths = Array.isArray(sizes) ? sizes : ones(Math.ceil(x.shape[axisOf(x, dim)] / sizes)).fill(sizes);
  return lengths.map((_, i) => slice(x, dim, total(lengths.slice(0, i)), total(lengths.slice(0, i + 1))));
}

function cat(parts: Nd[], dim: number): Nd {
  const axis = axisOf(parts[0], dim);
  const sources = parts.flatMap((part) => range(part.shape[axis]).map((i) => ({ part, i })));
  return build(parts[0].shape.with(axis, sources.length), (index) => {
    const { part, i } = sources[index[axis]];
    return part.at(index.with(axis, i));
  });
}

function expand(x: Nd, shape: number[]): Nd {
  const sizes = shape.map((size, dim) => (size === -1 ? x.shape[dim - shape.length + x.shape.length] : size));
  return build(sizes, (index) => x.broadcastAt(index));
}

function tile(x: Nd, repeats: number[]): Nd {
  const source = reshape(x, [...ones(repeats.length - x.shape.length), ...x.shape]);
  const times = [...ones(x.shape.length - repeats.length), ...repeats];
  const shape = source.shape.map((size, dim) => size * times[dim]);
  return build(shape, (index) => source.at(index.map((i, dim) => i % source.shape[dim])));
}

function flip(x: Nd, dims: number[]): Nd {
  const axes = dims.map((dim) => axisOf(x, dim));
  return build(x.shape, (index) => x.at(index.map((i, dim) => (axes.includes(dim) ? x.shape[dim] - 1 - i : i))));
}

const wrapped = (i: number, size: number) => ((i % size) + size) % size;

const padSources = {
  constant: (i: number) => i,
  reflect: (i: number, size: number) => size - 1 - Math.abs(size - 1 - Math.abs(i)),
  replicate: (i: number, size: number) => Math.min(Math.max(i, 0), size - 1),
  circular: wrapped,
};

function pad(x: Nd, pairs: number[][], { value = 0, mode = 'constant' } = {}): Nd {
  const margins = x.shape.map((_, dim) => pairs.at(dim - x.shape.length) ?? [0, 0]);
  const shape = x.shape.map((size, dim) => size + total(margins[dim]));
  return build(shape, (index) => {
    const source = index.map((i, dim) => padSources[mode](i - margins[dim][0], x.shape[dim]));
    return source.every((i, dim) => i >= 0 && i < x.shape[dim]) ? x.at(source) : value;
  });
}

/** An argument that may come alone or by name. */
const bare = (argument, name: string) => (argument?.constructor === Object ? argument[name] : argument);

function roll(x: Nd, shifts: number | number[], given?): Nd {
  const dims = bare(given, 'dims');
  if (dims === undefined) return reshape(roll(reshape(x, [x.data.length]), shifts, 0), x.shape);
  const moves = x.shape.map((_, axis) => total([shifts].flat().filter((_, n) => axisOf(x, [dims].flat()[n]) === axis)));
  return build(x.shape, (index) => x.at(index.map((i, axis) => wrapped(i - moves[axis], x.shape[axis]))));
}

const triangle = (side: number) => (x: Nd, diagonal?) =>
  build(x.shape, (at) => (side * (at.at(-1) - at.at(-2) - (bare(diagonal, 'diagonal') ?? 0)) >= 0 ? x.at(at) : 0));

function flatten(x: Nd, start = 0, end = -1): Nd {
  const stop = axisOf(x, bare(end, 'end')) + 1;
  return reshape(x, [...x.shape.slice(0, start), product(x.shape.slice(start, stop)), ...x.shape.slice(stop)]);
}

const squeeze = (x: Nd, dim: number) => reshape(x, x.shape.at(dim) === 1 ? x.shape.toSpliced(dim, 1) : x.shape);
const unsqueeze = (x: Nd, dim: number) => reshape(x, x.shape.toSpliced(wrap(dim, x.shape.length + 1), 0, 1));

export const shapes = {
  reshape,
  permute,
  transpose,
  flatten,
  roll,
  tril: triangle(-1),
  triu: triangle(1),
  chunk(x: Nd, count: number, given?): Nd[] {
    const dim = bare(given, 'dim') ?? 0;
    return split(x, Math.ceil(x.shape.at(dim) / count) || ones(count).fill(0), dim);
  },
  unbind(x: Nd, given?): Nd[] {
    const dim = bare(given, 'dim') ?? 0;
    return split(x, 1, dim).map((part) => squeeze(part, dim));
  },
  squeeze,
  unsqueeze,
  expand,
  tile,
  flip,
  slice,
  select: (x: Nd, dim: number, index: number) => squeeze(slice(x, dim, index, index + 1 || Infinity), dim),
  split,
  cat,
  stack(parts: Nd[], dim: number): Nd {
    const raised = parts.map((part) => unsqueeze(part, dim));
    return cat(raised, dim);
  },
  meshgrid(a: Nd, b: Nd): Nd[] {
    const shape = [a.data.length, b.data.length];
    return [build(shape, ([i]) => a.data[i]), build(shape, ([, j]) => b.data[j])];
  },
  pad,
};
