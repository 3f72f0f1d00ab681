import { build, eachIndex, lift, Nd, wrap } from './array.ts';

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
  nonzero(x: Nd): Nd {
    const found: number[][] = [];
    eachIndex(x.shape, (at, position) => {
      if (x.data[position] !== 0) found.push([...at]);
    });
    return new Nd([found.length, x.shape.length], found.flat());
  },
  oneHot: (index: Nd, classes: number) => build([...index.shape, classes], (at) => Number(index.at(at) === at.at(-1))),
};
