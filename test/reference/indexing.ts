import { asArray, broadcastShape, build, eachIndex, lift, mapLines, Nd, type Operand, range, wrap } from './array.ts';

function scatterWith(combine: (old: number, value: number) => number) {
  return (x: Nd, dim: number, index: Nd, source: Nd): Nd => {
    const result = new Nd(x.shape, x.data.slice());
    eachIndex(index.shape, (at) => {
      const target = result.offset(at.with(dim, index.at(at)));
      result.data[target] = combine(result.data[target], source.at(at));
    });
    return result;
  };
}

function nonzero(x: Nd): Nd {
  const found: number[][] = [];
  eachIndex(x.shape, (at, position) => {
    if (x.data[position] !== 0) found.push([...at]);
  });
  return new Nd([found.length, x.shape.length], found.flat());
}

/** Where in `x` each element of `x[indices]` lies. */
function offsetsOf(x: Nd, indices: (Nd | null)[]): Nd {
  const perDim = indices.flatMap((entry) => {
    if (!entry?.isBool) return [entry];
    const found = nonzero(entry);
    return entry.shape.map((_, dim) => build([found.shape[0]], ([i]) => found.at([i, dim])));
  });
  const [indexed, whole] = [true, false].map((is) =>
    range(x.shape.length).filter((dim) => Boolean(perDim[dim]) === is),
  );
  const block = indexed.length > 0 ? broadcastShape(indexed.map((dim) => perDim[dim].shape)) : [];
  const first = indexed.at(-1) - indexed[0] === indexed.length - 1 ? indexed[0] : 0;
  return build(whole.map((dim) => x.shape[dim]).toSpliced(first, 0, ...block), (at) => {
    const [inBlock, rest] = [at.slice(first, first + block.length), at.toSpliced(first, block.length)];
    return x.offset(
      x.shape.map((size, dim) =>
        perDim[dim] ? wrap(perDim[dim].broadcastAt(inBlock), size) : rest[whole.indexOf(dim)],
      ),
    );
  });
}

export const indexing = {
  indexSelect(x: Nd, dim: number, index: Nd, { fill = NaN } = {}): Nd {
    const axis = wrap(dim, x.shape.length);
    return build(x.shape.with(axis, index.data.length), (at) => {
      const picked = index.data[at[axis]];
      return picked === -1 ? fill : x.at(at.with(axis, picked));
    });
  },
  gather: (x: Nd, dim: number, index: Nd, { fill = NaN } = {}) =>
    build(index.shape, (at) => (index.at(at) === -1 ? fill : x.at(at.with(dim, index.at(at))))),
  scatter: scatterWith((_, value) => value),
  scatterAdd: scatterWith((old, value) => old + value),
  maskedSelect(x: Nd, mask: Nd): Nd {
    const first = lift((value) => value);
    const flags = first(mask, x).data;
    const picked = first(x, mask).data.filter((_, position) => flags[position] !== 0);
    return new Nd([picked.length], picked);
  },
  nonzero,
  index(x: Nd, indices: (Nd | null)[]): Nd {
    return offsetsOf(x, indices).map((offset) => x.data[offset]);
  },
  indexPut(x: Nd, indices: (Nd | null)[], values: Operand, { accumulate = false } = {}): Nd {
    const [result, offsets] = [new Nd(x.shape, x.data.slice()), offsetsOf(x, indices)];
    eachIndex(offsets.shape, (at, position) => {
      const offset = offsets.data[position];
      result.data[offset] = (accumulate ? result.data[offset] : 0) + asArray(values).broadcastAt(at);
    });
    return result;
  },
  embedding: (indices: Nd, table: Nd) =>
    build([...indices.shape, table.shape[1]], (at) => table.at([indices.at(at), at.at(-1)])),
  bincount(x: Nd, { minLength = 0, weights = x.map(() => 1) } = {}): Nd {
    const bins = new Nd([Math.max(minLength, Math.max(-1, ...x.data) + 1)]);
    for (const [position, value] of x.data.entries()) bins.data[value] += weights.data[position];
    return bins;
  },
  repeatInterleave(x: Nd, repeats: Operand, { dim } = {} as { dim?: number }): Nd {
    const source = dim === undefined ? new Nd([x.data.length], x.data) : x;
    const picks = range(source.shape.at(dim ?? 0)).flatMap((i) => range(asArray(repeats).broadcastAt([i])).fill(i));
    return mapLines(source, dim ?? 0, (line) => picks.map((i) => line[i]), picks.length);
  },
  oneHot: (index: Nd, classes: number) => build([...index.shape, classes], (at) => Number(index.at(at) === at.at(-1))),
};
