// Maps, fused programs and sums in one form, a loop over some extents.
import { dtypes, isFloat } from '../core/dtype.js';
import { at, sameNumbers } from '../core/layout.js';
import type { FamilyScalars } from '../launch/families.js';
import type { Formula } from '../launch/formulas.js';
import type { Slot, View } from './steps.js';

/** The element of a slot that each point of a loop touches. */
export interface Access {
  readonly slot: Slot;
  readonly dtypeCode: number;
  readonly offset: number;
  readonly strides: readonly number[];
}

/** A formula's result, rounded to a dtype. */
export interface Apply {
  readonly formula: Formula;
  readonly integer: boolean;
  readonly coefficients: FamilyScalars<'map'>['coefficients'];
  readonly inputs: readonly Term[];
  readonly dtypeCode: number;
}

/** An access is a load, which sees memory as it was before the loop. Terms may share their inputs. */
export type Term = number | Access | Apply;

export interface Store {
  readonly to: Access;
  readonly value: Apply;
}

/** Which of a sum's lines a dim belongs to. They come in this order. */
export type Part = 'outer' | 'length' | 'inner';

export interface Loop {
  readonly extents: readonly number[];
  readonly stores: readonly Store[];
  /** With a sum the dims keep their order, since that decides its bits. */
  readonly sum?: { readonly value: Apply; readonly parts: readonly Part[]; readonly scale: number; readonly out: View };
}

export const isApply = (term: Term): term is Apply => typeof term === 'object' && 'formula' in term;
export const isLoad = (term: Term): term is Access => typeof term === 'object' && 'slot' in term;

export function sameAccess(a: Access, b: Access): boolean {
  return a.slot === b.slot && a.dtypeCode === b.dtypeCode && a.offset === b.offset && sameNumbers(a.strides, b.strides);
}

export function applying(formula: Formula, inputs: readonly Term[], dtypeCode: number, alpha = 0): Apply {
  return { formula, integer: false, coefficients: { alpha, beta: 0 }, inputs, dtypeCode };
}

export const copyOf = (term: Access | Apply): Apply => ({
  ...applying('copy', [term], term.dtypeCode),
  integer: !isFloat(at(dtypes, term.dtypeCode)),
});

export const valuesOf = ({ stores, sum }: Loop): Apply[] => [
  ...stores.map(({ value }) => value),
  ...(sum ? [sum.value] : []),
];

/** Each term that `roots` depend on, once, and after its own inputs. */
export function termsOf(roots: readonly Term[]): (Access | Apply)[] {
  // A program is short, so a list is quicker than a set.
  const found: (Access | Apply)[] = [];
  const visit = (term: Term): void => {
    if (typeof term === 'number' || found.includes(term)) return;
    if (isApply(term)) term.inputs.forEach(visit);
    found.push(term);
  };
  roots.forEach(visit);
  return found;
}

export const loadsOf = (loop: Loop): Access[] => termsOf(valuesOf(loop)).filter(isLoad);

/** The same loop, with `load` in place of each load and `store` applied to where each store goes. */
export function rewrite(loop: Loop, load: (access: Access) => Term, store = (access: Access) => access): Loop {
  const rewritten = new Map<Term, Term>();
  for (const term of termsOf(valuesOf(loop))) {
    const inputs = isApply(term)
      ? term.inputs.map((input) => (typeof input === 'number' ? input : rewritten.get(input)))
      : [];
    rewritten.set(term, isApply(term) ? { ...term, inputs: inputs as Term[] } : load(term));
  }
  return {
    extents: loop.extents,
    stores: loop.stores.map(({ to, value }) => ({ to: store(to), value: rewritten.get(value) as Apply })),
    sum: loop.sum && { ...loop.sum, value: rewritten.get(loop.sum.value) as Apply },
  };
}

/** A dim of a new loop: it takes steps of `step` along `dim` of the old one, or stays put if that is -1. */
export interface Axis {
  readonly size: number;
  readonly dim: number;
  readonly step: number;
}

/** The loop over other axes, starting from the point `start` of its own. */
export function reindex(loop: Loop, axes: readonly Axis[], start: readonly number[] = []): Loop {
  const isOwn = ({ size, dim, step }: Axis, index: number): boolean =>
    dim === index && step === 1 && size === loop.extents[dim];
  if (axes.length === loop.extents.length && axes.every(isOwn) && start.every((index) => index === 0)) return loop;
  const moved = (access: Access): Access => ({
    ...access,
    offset: start.reduce((offset, index, dim) => offset + index * at(access.strides, dim), access.offset),
    strides: axes.map(({ dim, step }) => (dim < 0 ? 0 : step * at(access.strides, dim))),
  });
  const { stores, sum } = rewrite(loop, moved, moved);
  return {
    extents: axes.map(({ size }) => size),
    stores,
    sum: sum && { ...sum, parts: axes.map(({ dim }) => at(sum.parts, dim)) },
  };
}

/** With as few dims as will do, in the order of the first store's memory if there is no sum. */
export function coalesce(loop: Loop): Loop {
  const { extents, stores, sum } = loop;
  const accesses = [...stores.map(({ to }) => to), ...loadsOf(loop)];
  const dims = [...extents.keys()].filter((dim) => extents[dim] !== 1);
  const leading = sum ? undefined : stores[0]?.to.strides;
  if (leading) dims.sort((a, b) => Math.abs(at(leading, b)) - Math.abs(at(leading, a)));
  const axes: Axis[] = [];
  for (const dim of dims) {
    const [outer, size] = [axes.at(-1), at(extents, dim)];
    const continues =
      outer !== undefined &&
      sum?.parts[outer.dim] === sum?.parts[dim] &&
      accesses.every(({ strides }) => strides[outer.dim] === at(strides, dim) * size);
    if (continues) axes.pop();
    axes.push({ size: continues ? size * outer.size : size, dim, step: 1 });
  }
  return reindex(loop, axes);
}
