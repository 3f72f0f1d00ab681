import { within } from '../context.js';
import { checkArray, checkFloat, checkSameDevice } from '../core/checks.js';
import { describe, fail, formatShape } from '../core/errors.js';
import { at, product } from '../core/layout.js';
import { productDtype } from '../core/precision.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { mul } from './binary.js';
import { to } from './convert.js';
import { matmul } from './matmul.js';
import { sum } from './reductions.js';
import { flatten, permute, reshape, slice, squeeze } from './views.js';

/** A letter, or for a dim under '...' its place counted back from the last of them. */
type Label = string | number;

interface Term {
  x: Tensor;
  labels: readonly Label[];
}

const subscripts = /^[A-Za-z]*(\.\.\.)?[A-Za-z]*$/;

function labelsOf(text: string, ellipsisRank: number): Label[] {
  const [before = '', after = ''] = text.split('...');
  const places = Array.from({ length: text.includes('...') ? ellipsisRank : 0 }, (_, dim) => dim - ellipsisRank);
  return [...before, ...places, ...after];
}

function parse(equation: string, tensors: readonly Tensor[]): { terms: Term[]; output: Label[] } {
  const [left = '', right, ...extra] = equation.replaceAll(' ', '').split('->');
  const texts = left.split(',');
  if (extra.length > 0 || ![...texts, right ?? ''].every((text) => subscripts.test(text)))
    fail('ARGUMENT', `expected an equation such as 'bij,bjk->bik', of letters and '...', got ${describe(equation)}`);
  if (texts.length !== tensors.length)
    fail('ARGUMENT', `${describe(equation)} names ${texts.length} tensors, got ${tensors.length}`);
  const terms = texts.map((text, index) => {
    const x = at(tensors, index);
    const labels = labelsOf(text, Math.max(0, x.ndim - text.replace('...', '').length));
    if (labels.length !== x.ndim)
      fail('SHAPE', `${describe(text)} does not fit tensor ${index}, of shape ${formatShape(x.shape)}`);
    return { x, labels };
  });
  const all = terms.flatMap(({ labels }) => labels);
  const unrepeated = all.filter((label) => typeof label === 'string' && all.indexOf(label) === all.lastIndexOf(label));
  const ellipsisRank = new Set(all.filter((label) => typeof label === 'number')).size;
  const output = labelsOf(right ?? `...${unrepeated.sort().join('')}`, ellipsisRank);
  const stray = output.find((label, place) => !all.includes(label) || output.indexOf(label) < place);
  if (stray !== undefined)
    fail(
      'ARGUMENT',
      `'${stray}' is ${all.includes(stray) ? 'twice in the result' : 'in no input'} of ${describe(equation)}`,
    );
  return { terms, output };
}

const sizeAlong = ({ x, labels }: Term, label: Label): number =>
  labels.includes(label) ? x.size(labels.indexOf(label)) : 1;

/** The term's dims in the order of `labels`, with size 1 for those that it lacks. */
function spreadOver(term: Term, labels: readonly Label[]): Tensor {
  const dims = labels.map((label) => term.labels.indexOf(label)).filter((dim) => dim >= 0);
  return reshape(
    permute(term.x, dims),
    labels.map((label) => sizeAlong(term, label)),
  );
}

/** Takes the diagonal wherever a label repeats. */
function withDistinctLabels({ x, labels }: Term): Term {
  const second = labels.findIndex((label, dim) => labels.indexOf(label) < dim);
  if (second < 0) return { x, labels };
  const first = labels.indexOf(at(labels, second));
  if (x.size(first) !== x.size(second))
    fail('SHAPE', `'${labels[first]}' names dims of different sizes in ${formatShape(x.shape)}`);
  const others = [...labels.keys()].filter((dim) => dim !== first && dim !== second);
  const diagonal = slice(flatten(permute(x, [...others, first, second]), -2), -1, 0, undefined, x.size(first) + 1);
  return withDistinctLabels({ x: diagonal, labels: [...others, first].map((dim) => at(labels, dim)) });
}

/** Drops the dims of size 1 that broadcast against another term's. */
function withoutBroadcasting(term: Term, terms: readonly Term[]): Term {
  let { x, labels } = term;
  for (const label of term.labels) {
    const size = sizeAlong(term, label);
    const other = terms.find((each) => ![1, size].includes(sizeAlong(each, label)));
    if (other === undefined) continue;
    if (size !== 1) {
      const shapes = `${formatShape(term.x.shape)} and ${formatShape(other.x.shape)}`;
      fail('SHAPE', `shapes ${shapes} do not broadcast along '${typeof label === 'string' ? label : '...'}'`);
    }
    [x, labels] = [squeeze(x, labels.indexOf(label)), labels.filter((each) => each !== label)];
  }
  return { x, labels };
}

function summedTo(term: Term, needed: readonly Label[]): Term {
  const dim = [...term.labels.keys()].filter((each) => !needed.includes(at(term.labels, each)));
  return dim.length === 0
    ? term
    : { x: sum(term.x, { dim }), labels: term.labels.filter((label) => needed.includes(label)) };
}

const widened = ({ x, labels }: Term): Term => ({ x: to(x, 'float32'), labels });

/** Multiplies two terms, and sums over the labels that are not needed later. */
function contract(first: Term, second: Term, needed: readonly Label[]): Term {
  const [a, b] = [summedTo(first, [...needed, ...second.labels]), summedTo(second, [...needed, ...first.labels])];
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const [batch, inner] = [
    shared.filter((label) => needed.includes(label)),
    shared.filter((label) => !needed.includes(label)),
  ];
  const [rows = [], columns = []] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const labels = [...batch, ...rows, ...columns];
  // A batch of products of one number, or of dot products, would leave a matmul's tiles nearly empty.
  if (inner.length === 0 || rows.length + columns.length === 0) {
    const all = [...labels, ...inner];
    return summedTo({ x: mul(spreadOver(widened(a), all), spreadOver(widened(b), all)), labels: all }, labels);
  }
  const matrices = (term: Term, ...groups: Label[][]): Tensor =>
    reshape(
      spreadOver(term, groups.flat()),
      groups.map((group) => product(group.map((label) => sizeAlong(term, label)))),
    );
  const multiply = (): Tensor => matmul(matrices(a, batch, rows, inner), matrices(b, batch, inner, columns));
  // A sum that was taken first is float32, and may not fit a half.
  const result = a === first && b === second ? multiply() : within({ autocast: undefined }, multiply);
  return {
    x: reshape(
      result,
      labels.map((label) => sizeAlong(columns.includes(label) ? b : a, label)),
    ),
    labels,
  };
}

/**
 * Sums products in Einstein's notation, as in `einsum('bqc,bchw->bqhw', [a, b])`, with '...' and an implicit result as in
 * NumPy. Two tensors make one `matmul`, whose dtype the result has. More are multiplied from the left, in float32.
 */
export function einsum(equation: string, tensors: readonly Tensor[]): Tensor {
  return operation('einsum', () => {
    if (typeof equation !== 'string')
      fail('ARGUMENT', `expected the equation to be a string, got ${describe(equation)}`);
    checkArray(tensors, 'the tensors');
    for (const [index, x] of tensors.entries()) {
      checkFloat(x, `tensor ${index}`);
      checkSameDevice(at(tensors, 0), x);
    }
    const parsed = parse(equation, tensors);
    const { output } = parsed;
    const terms = parsed.terms.map(withDistinctLabels).map((term, _, all) => withoutBroadcasting(term, all));
    const fold = (list: Term[]): Term =>
      list.reduce((soFar, term, index) =>
        contract(soFar, term, [...output, ...list.slice(index + 1).flatMap(({ labels }) => labels)]),
      );
    const result = terms.length > 2 ? within({ autocast: undefined }, () => fold(terms.map(widened))) : fold(terms);
    return to(spreadOver(summedTo(result, output), output), productDtype(...tensors));
  });
}
