import { type Rule, recordMove } from '../autograd/graph.js';
import { checkArray, checkChoice, checkInteger, checkOptions } from '../core/checks.js';
import type { DType } from '../core/dtype.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, Layout, replaced, type Shape } from '../core/layout.js';
import { copyInto, filled } from '../core/map.js';
import { type Tensor, view } from '../core/tensor.js';
import { clone } from './convert.js';
import { checkFillFor } from './operands.js';
import { cat, flip } from './rearrange.js';
import { expand, recordSlice, shapeOp } from './views.js';
import type { Pair } from './window.js';

export interface PadOptions {
  /** Default 'constant'. 'reflect' mirrors about the edge element, 'replicate' repeats it, and 'circular' wraps round. */
  mode?: 'constant' | 'reflect' | 'replicate' | 'circular';
  /** For 'constant'. Default 0. */
  value?: number;
}

function interior<D extends DType>(padded: Tensor<D>, starts: readonly number[], shape: Shape): Tensor<D> {
  const offset = starts.reduce((sum, start, dim) => sum + start * at(padded.strides, dim), padded.offset);
  return view(padded, new Layout(shape, padded.strides), offset);
}

const padRule: Rule<{ starts: number[] }> = (gradient, { starts }, [want]) => [
  want && interior(gradient, starts, want.shape),
];

function padWithValue<D extends DType>(x: Tensor<D>, margins: readonly Pair[], value: number): Tensor<D> {
  const shape = margins.map(([before, after], dim) => before + x.size(dim) + after);
  const starts = margins.map(([before]) => before);
  const output = filled(Layout.dense(shape, x.layout.order), x.dtype, x.device, value);
  copyInto(interior(output, starts, x.shape), x);
  return recordMove(output, [x], padRule, { starts });
}

function padFromItself<D extends DType>(x: Tensor<D>, dim: number, margin: Pair, mode: PadOptions['mode']): Tensor<D> {
  const size = x.size(dim);
  const most = mode === 'reflect' ? size - 1 : mode === 'circular' || size === 0 ? size : Infinity;
  if (Math.max(...margin) > most)
    fail(
      'SHAPE',
      `mode '${mode}' can add up to ${Math.max(most, 0)} along dim ${dim} of ${formatShape(x.shape)}, got ${describe(margin)}`,
    );
  const [before, after] = margin.map((length, isAfter) => {
    if (mode === 'circular') return recordSlice(x, dim, isAfter ? 0 : size - length, length);
    if (mode === 'reflect') return flip(recordSlice(x, dim, isAfter ? size - 1 - length : 1, length), dim);
    return expand(recordSlice(x, dim, isAfter ? size - 1 : 0, 1), replaced(x.sizes, dim, length));
  });
  return cat([before, x, after] as Tensor<D>[], dim) as Tensor<D>;
}

/** Surrounds `x`. The `[before, after]` pairs go with the trailing dims. Negative ones crop, which happens first. */
export function pad<D extends DType>(
  x: Tensor<D>,
  pairs: readonly (readonly [number, number])[],
  options?: PadOptions,
): Tensor<D> {
  return shapeOp('pad', x, () => {
    const { mode = 'constant', value } = checkOptions(options, ['mode', 'value']);
    checkChoice(mode, 'mode', ['constant', 'reflect', 'replicate', 'circular']);
    const fill = checkFillFor(value ?? 0, 'value', x.dtype);
    if (mode !== 'constant' && fill !== 0) fail('ARGUMENT', `a value needs mode 'constant', got '${mode}'`);
    checkArray(pairs, 'the pairs');
    if (pairs.length > x.ndim) fail('SHAPE', `${pairs.length} pairs are too many for shape ${formatShape(x.shape)}`);
    const margins = x.sizes.map((): Pair => [0, 0]);
    let kept = x;
    for (const [index, pair] of pairs.entries()) {
      if (!Array.isArray(pair) || pair.length !== 2)
        fail('ARGUMENT', `expected [before, after], got ${describe(pair)}`);
      const [before, after] = [checkInteger(pair[0], 'a padding'), checkInteger(pair[1], 'a padding')];
      const dim = x.ndim - pairs.length + index;
      const length = x.size(dim) + Math.min(before, 0) + Math.min(after, 0);
      if (length < 0) fail('SHAPE', `${describe(pair)} crops more than dim ${dim} of ${formatShape(x.shape)} has`);
      if (length < x.size(dim)) kept = recordSlice(kept, dim, Math.max(-before, 0), length);
      margins[dim] = [Math.max(before, 0), Math.max(after, 0)];
    }
    if (mode === 'constant') return padWithValue(kept, margins, fill);
    const padded = margins.reduce(
      (part, margin, dim) => (margin[0] + margin[1] > 0 ? padFromItself(part, dim, margin, mode) : part),
      kept,
    );
    return padded === kept ? clone(kept) : padded;
  });
}
