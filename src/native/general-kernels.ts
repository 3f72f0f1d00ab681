// One typed function a kernel family. native/core/families says what each computes. No size may be zero.
import { addon, type Handle } from './binding.js';
import { beginCall, type NumberWriter, type Operand } from './numbers.js';

export interface StridedOperand extends Operand {
  readonly layout: { readonly strides: readonly number[] };
}

export interface Lines {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
}

export interface Coefficients {
  readonly alpha: number;
  readonly beta: number;
}

const formulaIds = new Map(addon.formulas.map((name, id) => [name, id]));

function mapInput(call: NumberWriter, input: StridedOperand | number | undefined): Handle | undefined {
  if (typeof input === 'object') return call.strided(input, input.layout.strides);
  if (input !== undefined) call.put(input);
  return undefined;
}

/** `formula` names a row of native/math/elementwise.h. */
export function map(
  formula: string,
  integer: boolean,
  { alpha, beta }: Coefficients,
  shape: readonly number[],
  out: StridedOperand,
  inputs: readonly (StridedOperand | number)[],
): void {
  const call = beginCall();
  call.put(formulaIds.get(formula) ?? -1).flag(integer);
  call.put(alpha).put(beta).extents(shape);
  addon.map(mapInput(call, out), mapInput(call, inputs[0]), mapInput(call, inputs[1]), mapInput(call, inputs[2]));
}

function flatInput(call: NumberWriter, input: Operand | number | undefined): Handle | undefined {
  if (typeof input !== 'object') return mapInput(call, input);
  call.put(input.dtypeCode).put(input.offset).put(1);
  return input.handle;
}

/** `map` in floats, over `count` elements that are dense, and in one order, in every operand. */
export function mapFlat(
  formula: string,
  { alpha, beta }: Coefficients,
  count: number,
  out: Operand,
  inputs: readonly (Operand | number)[],
): void {
  const call = beginCall();
  call.put(formulaIds.get(formula) ?? -1).flag(false);
  call.put(alpha).put(beta).put(1).put(count);
  const { length } = inputs;
  addon.map(
    flatInput(call, out),
    flatInput(call, inputs[0]),
    length > 1 ? flatInput(call, inputs[1]) : undefined,
    length > 2 ? flatInput(call, inputs[2]) : undefined,
  );
}

const generateKinds = { sequence: 0, uniform: 1, normal: 2, bernoulli: 3, bits: 4 };
export type GenerateKind = keyof typeof generateKinds;

export interface GenerateArguments {
  seed?: bigint;
  counter?: number;
  start?: number;
  step?: number;
  probability?: number;
}

export function generate(kind: GenerateKind, out: Operand, count: number, given: GenerateArguments): void {
  const { seed = 0n, counter = 0, start = 0, step = 0, probability = 0 } = given;
  const call = beginCall().put(generateKinds[kind]).put(count);
  call.all([Number(seed >> 32n), Number(seed & 0xffffffffn), counter, start, step, probability]);
  addon.generate(call.dense(out));
}

function putLines(call: NumberWriter, { outer, length, inner }: Lines): NumberWriter {
  return call.put(outer).put(length).put(inner);
}

const reduceKinds = { sum: 0, sumSquares: 1, sumExp: 2, max: 3, min: 4, argmax: 5, argmin: 6 };
export type ReduceKind = keyof typeof reduceKinds;

export function reduce(
  kind: ReduceKind,
  lines: Lines,
  x: Operand,
  out: Operand,
  scale: number,
  center?: Operand,
): void {
  const call = putLines(beginCall().put(reduceKinds[kind]), lines).put(scale);
  addon.reduce(call.dense(x), call.dense(center), call.dense(out));
}

const softmaxKinds = { softmax: 0, logSoftmax: 1, crossEntropy: 2 };
export type SoftmaxKind = keyof typeof softmaxKinds;

export interface SoftmaxArguments {
  x: Operand;
  out: Operand;
  gradient?: Operand;
  labels?: Operand;
  ignoreIndex?: number;
  smoothing?: number;
}

export function softmax(kind: SoftmaxKind, lines: Lines, given: SoftmaxArguments): void {
  const call = putLines(beginCall().put(softmaxKinds[kind]), lines);
  call.put(given.ignoreIndex ?? 0).put(given.smoothing ?? 0);
  addon.softmax(call.dense(given.x), call.dense(given.gradient), call.dense(given.labels), call.dense(given.out));
}

export function scan(lines: Lines, x: Operand, out: Operand): void {
  const call = putLines(beginCall(), lines);
  addon.scan(call.dense(x), call.dense(out));
}

export function sort(rows: number, length: number, descending: boolean, x: Operand, order: Operand): void {
  const call = beginCall().put(rows).put(length).flag(descending);
  addon.sort(call.dense(x), call.dense(order));
}

export interface Indexing {
  shape: readonly number[];
  dim: number;
  tableSize: number;
  allowPadding: boolean;
  index: StridedOperand;
  values: StridedOperand;
  table: StridedOperand;
}

function putIndexing(call: NumberWriter, given: Indexing): Handle[] {
  call.extents(given.shape).put(given.dim).put(given.tableSize).flag(given.allowPadding);
  return [given.index, given.values, given.table].map((operand) => call.strided(operand, operand.layout.strides));
}

export function gather(indexing: Indexing, fill: number): void {
  addon.gather(...putIndexing(beginCall().put(fill), indexing));
}

export function scatter(indexing: Indexing, add: boolean): void {
  addon.scatter(...putIndexing(beginCall().flag(add), indexing));
}
