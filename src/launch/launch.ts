// The one way to run a kernel: op → launch(family, scalars, operands) → observers → submit → backend.
import { context } from '../context.js';
import type { Device } from '../native/devices.js';
import type { Access, FamilyDescription, OperandDescription, Operands, StorageView } from './description.js';
import { submit, valuesOf, type WriteScalar, writerOf } from './encode.js';
import { type Family, type FamilyOperands, type FamilyScalars, families } from './families.js';
import type { Storage } from './storage.js';

/** `undefined` is an optional operand that is absent. */
export type OperandValue<S = Storage> = StorageView<S> | number | undefined;

export interface Role {
  readonly access: Access;
  readonly isWritten: boolean;
  readonly isStrided: boolean;
}

/** A family's description, with what follows from it. */
export interface KernelFamily {
  readonly name: Family;
  readonly number: number;
  readonly description: FamilyDescription;
  readonly writeScalars: WriteScalar;
  readonly flatten: Flatten;
}

/** This kernel, on these buffers. Observers may keep `scalars`, so it must hold no tensor, and must never change. */
export interface Launch<S = Storage> {
  readonly family: KernelFamily;
  readonly scalars: object;
  /** In the order of the description. A list of operands is its length, which has no role, and then its entries. */
  readonly operands: readonly OperandValue<S>[];
  readonly roles: readonly (Role | undefined)[];
}

/** All that a profile needs of an operand's memory. */
export interface Located {
  readonly device: Device;
}

export interface LaunchObserver<S = Storage> {
  /** Must call `proceed` once, which runs the launch. */
  observe(launch: Launch<S>, proceed: () => void): void;
}

type Given = Readonly<Record<string, unknown>>;
type Flatten = (given: Given) => Pick<Launch, 'operands' | 'roles'>;

const roleOf = ({ access, strided = false }: OperandDescription): Role => ({
  access,
  isWritten: access !== 'read',
  isStrided: strided,
});

function flattenerOf(description: Operands): Flatten {
  const names = Object.keys(description);
  const parts = Object.values(description).map((operand) =>
    'each' in operand ? flattenerOf(operand.each) : roleOf(operand),
  );
  if (parts.every((part) => typeof part !== 'function')) {
    return (given) => ({ operands: valuesOf(given, names) as OperandValue[], roles: parts });
  }
  return (given) => {
    const operands: OperandValue[] = [];
    const roles: (Role | undefined)[] = [];
    for (const [index, part] of parts.entries()) {
      const value = given[names[index] as string];
      const isList = typeof part === 'function';
      operands.push(isList ? (value as Given[]).length : (value as OperandValue));
      roles.push(isList ? undefined : part);
      for (const entry of isList ? (value as Given[]).map(part) : []) {
        operands.push(...entry.operands);
        roles.push(...entry.roles);
      }
    }
    return { operands, roles };
  };
}

const kernelFamilies: Readonly<Record<string, KernelFamily>> = Object.fromEntries(
  Object.entries(families).map(([name, description], number) => [
    name,
    {
      name: name as Family,
      number,
      description,
      writeScalars: writerOf(description.scalars),
      flatten: flattenerOf(description.operands),
    },
  ]),
);

/** Runs a launch that is already a value, past the open recordings and the profiler. */
export function run(value: Launch): void {
  const { tapes, profiler } = context;
  if (tapes.length === 0 && profiler === undefined) {
    submit(value);
    return;
  }
  const observers: readonly LaunchObserver[] = profiler === undefined ? tapes : [...tapes, profiler];
  const from = (index: number): void => {
    const observer = observers[index];
    if (observer === undefined) submit(value);
    else observer.observe(value, () => from(index + 1));
  };
  from(0);
}

/** native/core/families says what each family computes. No size may be zero. */
export function launch<F extends Family>(name: F, scalars: FamilyScalars<F>, given: FamilyOperands<F>): void {
  const family = kernelFamilies[name] as KernelFamily;
  const { operands, roles } = family.flatten(given);
  run({ family, scalars: scalars as object, operands, roles });
}

/** A launch as a value, on any kind of memory. */
export function launchOf<S>(name: Family, scalars: object, given: object): Launch<S> {
  const family = kernelFamilies[name] as KernelFamily;
  return { family, scalars, ...family.flatten(given as Given) } as Launch<S>;
}

/** Undoes `flatten`, with `change` applied to each view. */
export function operandsByName<S>({ family, operands }: Launch, change: (view: StorageView) => StorageView<S>): object {
  let next = 0;
  const take = (description: Operands): object => {
    const named: Record<string, unknown> = {};
    for (const [name, operand] of Object.entries(description)) {
      const value = operands[next++];
      if ('each' in operand) named[name] = Array.from({ length: value as number }, () => take(operand.each));
      else if (value !== undefined) named[name] = typeof value === 'object' ? change(value) : value;
    }
    return named;
  };
  return take(family.description.operands);
}

/** A tensor seen through other strides, for one launch. */
export function withStrides(x: StorageView, kernelStrides: readonly number[], keepsCopies = false): StorageView {
  const { storage, dtypeCode, offset, layout } = x;
  return { storage, dtypeCode, offset, layout, kernelStrides, keepsCopies, owner: x };
}

/** Asks the backend to keep the re-laid copies that it makes of a weight. */
export const keepingCopies = (x: StorageView): StorageView => withStrides(x, x.kernelStrides ?? x.layout.strides, true);
