// Turns a launch into numbers and handles, by its family's description. native/core/launch_reader.cc reads them.
import { context } from '../context.js';
import type { Handle } from '../native/binding.js';
import { formulaNumbers, submission } from '../native/submit.js';
import type { Scalar, Scalars, StorageView } from './description.js';
import type { Launch, OperandValue } from './launch.js';

type Fields = Readonly<Record<string, unknown>>;
export type WriteScalar = (value: never) => void;

const put = (value: number): void => submission.put(value);

const scalarWriters: Readonly<Record<string, WriteScalar>> = {
  flag: (value: boolean) => put(value ? 1 : 0),
  extents: (sizes: readonly number[]) => submission.putAll(sizes),
  formula: (name: string) => put(formulaNumbers[name] ?? -1),
  bits64(value: bigint) {
    put(Number(value >> 32n));
    put(Number(value & 0xffffffffn));
  },
};

/** The fields that `names` lists. Those written in that order are read by `for...in`, which V8 does without lookups. */
export function valuesOf(fields: Fields, names: readonly string[]): unknown[] {
  const values = new Array<unknown>(names.length);
  let index = 0;
  for (const name in fields) {
    if (name !== names[index]) break;
    values[index++] = fields[name];
  }
  for (; index < names.length; index++) values[index] = fields[names[index] as string];
  return values;
}

export function writerOf(scalar: Scalar): WriteScalar {
  if (typeof scalar === 'string') return scalarWriters[scalar] ?? put;
  if (Array.isArray(scalar)) return (choice: string) => put(scalar.indexOf(choice));
  if ('each' in scalar) {
    const writeEntry = writerOf(scalar.each);
    return (entries: readonly never[]) => {
      put(entries.length);
      for (const entry of entries) writeEntry(entry);
    };
  }
  const names = Object.keys(scalar);
  // Most scalars are plain numbers, which need no call.
  const writers = Object.values(scalar as Scalars)
    .map(writerOf)
    .map((writer) => (writer === put ? undefined : writer));
  return (group: Fields) => {
    const values = valuesOf(group, names);
    for (let index = 0; index < values.length; index++) {
      const writer = writers[index];
      if (writer === undefined) submission.put(values[index] as number);
      else writer(values[index] as never);
    }
  };
}

/** What an operand's first number says. */
const [absent, number, elements, elementsWithCopies] = [0, 1, 2, 3];

function writeOperand(value: OperandValue<unknown>, isStrided: boolean): void {
  if (value === undefined) {
    put(absent);
  } else if (typeof value === 'number') {
    put(number);
    put(value);
  } else {
    submission.putFour(
      value.keepsCopies ? elementsWithCopies : elements,
      value.dtypeCode,
      value.offset,
      value.layout.numel,
    );
    if (isStrided) submission.putAll(value.kernelStrides ?? value.layout.strides);
  }
}

function writeLaunch({ family, scalars, operands, roles }: Launch<unknown>): void {
  submission.begin().put(family.number);
  family.writeScalars(scalars as never);
  for (let index = 0; index < operands.length; index++) {
    const role = roles[index];
    if (role === undefined) put(operands[index] as number);
    else writeOperand(operands[index], role.isStrided);
  }
}

/** A launch's numbers, which last until the next launch. */
export function encode(launch: Launch<unknown>): Float64Array {
  writeLaunch(launch);
  return submission.written;
}

/** Runs a launch on its operands' device. Nothing else writes a tensor, but for uploads and collectives. */
export function submit(launch: Launch): void {
  const { operands, roles } = launch;
  // Before any number is written, since bringing an evicted storage back launches kernels of its own.
  const handles = new Array<Handle>(operands.length);
  let handleCount = 0;
  for (let index = 0; index < operands.length; index++) {
    const operand = operands[index];
    if (typeof operand !== 'object') continue;
    handles[handleCount++] = roles[index]?.isWritten ? operand.storage.beginWrite() : operand.storage.handle;
  }

  writeLaunch(launch);
  submission.submit(handles, handleCount);

  for (let index = 0; index < operands.length; index++) {
    if (roles[index]?.isWritten) (operands[index] as StorageView | undefined)?.storage.endWrite();
  }
  // Last, as whatever had to be launched to get at the operands comes before it.
  context.recorder?.noteLaunch(launch);
}
