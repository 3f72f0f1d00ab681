// Launches elementwise kernels, with no checks of dtypes and no autograd.
import type { StorageView } from '../launch/description.js';
import type { FamilyScalars } from '../launch/families.js';
import type { Formula } from '../launch/formulas.js';
import { launch, withStrides } from '../launch/launch.js';
import type { Device } from './device.js';
import { type DType, isFloat, isHalf, roundToOdd } from './dtype.js';
import { fail } from './errors.js';
import { at, broadcastShapes, Layout, type Shape, sameNumbers } from './layout.js';
import { type AnyTensor, empty, type Tensor } from './tensor.js';

export type MapInput = AnyTensor | number;

export type Coefficients = FamilyScalars<'map'>['coefficients'];
export type { Formula };

const noCoefficients: Coefficients = { alpha: 0, beta: 0 };

/** Formulas that can hand a number on unchanged, which must then reach 16 bits in one rounding. */
const selecting = new Set<Formula>(['copy', 'where', 'minimum', 'maximum', 'clamp']);

function launchMap(
  formula: Formula,
  integer: boolean,
  coefficients: Coefficients,
  out: AnyTensor,
  inputs: readonly (StorageView | number)[],
): void {
  const { length } = inputs;
  const operands = {
    out,
    a: at(inputs, 0),
    b: length > 1 ? inputs[1] : undefined,
    c: length > 2 ? inputs[2] : undefined,
  };
  launch('map', { formula, integer, coefficients, extents: out.layout.shape }, operands);
}

/** Writes a formula of native/math/elementwise.h into `out`, whose shape the inputs broadcast to. */
export function mapInto(out: AnyTensor, formula: Formula, inputs: readonly MapInput[], k = noCoefficients): void {
  if (out.numel === 0) return;
  const { shape } = out.layout;
  let integer = !isFloat(out.dtype) || (formula === 'copy' && typeof inputs[0] === 'object');
  const operands: (StorageView | number)[] = [];
  for (const input of inputs) {
    if (typeof input === 'number') {
      operands.push(isHalf(out.dtype) && selecting.has(formula) ? roundToOdd(input) : input);
      continue;
    }
    if (isFloat(input.dtype)) integer = false;
    const strides = input.layout.stridesFor(shape);
    operands.push(strides === input.layout.strides ? input : withStrides(input, strides));
  }
  launchMap(formula, integer, k, out, operands);
}

/** Of two inputs, the one whose order the result should keep: a full-size one, and then a channels-last one. */
function leader(a: AnyTensor, b: AnyTensor): AnyTensor {
  if (a.layout === b.layout) return a;
  if (a.ndim !== b.ndim) return a.ndim > b.ndim ? a : b;
  if (a.numel !== b.numel) return a.numel > b.numel ? a : b;
  const isExpanded = (x: AnyTensor): boolean => !x.layout.isDense && x.layout.strides.includes(0);
  if (isExpanded(a) !== isExpanded(b)) return isExpanded(a) ? b : a;
  return b.layout.isChannelsLast ? b : a;
}

/** Whether the first input is a dense float, and the other tensors have its shape and strides, as in most calls. */
function shareDenseLayout(inputs: readonly MapInput[]): inputs is readonly [Tensor, ...MapInput[]] {
  const first = inputs[0];
  if (typeof first !== 'object' || !isFloat(first.dtype)) return false;
  const { layout, device } = first;
  for (let index = 1; index < inputs.length; index++) {
    const other = inputs[index] as MapInput;
    if (typeof other === 'number') continue;
    const { shape, strides } = other.layout;
    if (other.device !== device || !sameNumbers(shape, layout.shape) || !sameNumbers(strides, layout.strides))
      return false;
  }
  return layout.isDense && layout.numel > 0;
}

/** A new tensor holding a formula of the broadcast inputs, at least one of which is a tensor. */
export function map<D extends DType>(
  formula: Formula,
  dtype: D,
  inputs: readonly MapInput[],
  k?: Coefficients,
): Tensor<D> {
  if (shareDenseLayout(inputs) && !(isHalf(dtype) && selecting.has(formula))) {
    const { layout, device } = inputs[0];
    const out = empty(layout, dtype, device);
    launchMap(formula, false, k ?? noCoefficients, out, inputs);
    return out;
  }
  let lead: AnyTensor | undefined;
  let shape: Shape = [];
  for (const input of inputs) {
    if (typeof input === 'number') continue;
    if (lead !== undefined && lead.device !== input.device) {
      fail('DEVICE', `expected tensors on one device, got ${lead.device} and ${input.device}`);
    }
    shape = lead === undefined ? input.sizes : broadcastShapes(shape, input.sizes);
    lead = lead === undefined ? input : leader(lead, input);
  }
  if (lead === undefined) fail('ARGUMENT', `expected at least one tensor, got only the numbers ${inputs.join(', ')}`);
  const layout = sameNumbers(shape, lead.sizes) ? lead.layout.compacted() : Layout.dense(shape, lead.layout.order);
  const out = empty(layout, dtype, lead.device);
  mapInto(out, formula, inputs, k);
  return out;
}

/** Converts and broadcasts `source` into `out`. A number is rounded once. */
export function copyInto(out: AnyTensor, source: MapInput): void {
  mapInto(out, 'copy', [source]);
}

export function filled<D extends DType>(layout: Layout, dtype: D, device: Device, value: MapInput): Tensor<D> {
  const out = empty(layout, dtype, device);
  copyInto(out, value);
  return out;
}

/** `start`, `start + step` and so on. */
export function sequence<D extends DType>(count: number, dtype: D, device: Device, start = 0, step = 1): Tensor<D> {
  const out = empty(Layout.dense([count]), dtype, device);
  if (count > 0)
    launch('generate', { kind: 'sequence', count, seed: 0n, counter: 0, start, step, probability: 0 }, { out });
  return out;
}

export function scalar<D extends DType>(value: number, dtype: D, device: Device): Tensor<D> {
  return filled(Layout.dense([]), dtype, device, value);
}
