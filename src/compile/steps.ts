// What a recording is made of, and what the passes work on: launches whose operands lie in slots, not at addresses.
import { dtypes, sizeOf } from '../core/dtype.js';
import { at } from '../core/layout.js';
import type { StorageView } from '../launch/description.js';
import type { Family, FamilyOperands, FamilyScalars } from '../launch/families.js';
import { type Launch, launchOf } from '../launch/launch.js';
import type { Storage } from '../launch/storage.js';
import type { Origin } from '../launch/tape.js';
import type { Device } from '../native/devices.js';

/**
 * - `temporary`: made by the steps, and of no use after them.
 * - `result`: made by the steps, and handed out, as a result or a gradient.
 * - `input`: another storage in each call: an argument, a gradient so far, or the variables.
 * - `outside`: the same storage in each call, such as a weight.
 */
export type SlotKind = 'temporary' | 'result' | 'input' | 'outside';

export interface Slot {
  readonly device: Device;
  bytes: number;
  kind: SlotKind;
  /** Of an outside slot. */
  readonly storage?: Storage;
  /** Of an input: equal in two recordings that agree. */
  readonly name?: string;
  /** Follows from weights alone, and is worth keeping until they change. */
  isWeightCopy?: boolean;
}

export type View = StorageView<Slot>;

export type LaunchStep<F extends Family = Family> = {
  [Each in F]: {
    readonly family: Each;
    readonly scalars: FamilyScalars<Each>;
    readonly operands: FamilyOperands<Each, Slot>;
    readonly origin: Origin;
  };
}[F];

/** Work that only the host can do. */
export interface HostStep {
  readonly family: 'host';
  /** What must be equal in two recordings. */
  readonly scalars: { readonly label: string; readonly bytes?: Uint8Array };
  readonly reads: readonly Slot[];
  readonly writes: readonly Slot[];
  /** Whether it does nothing but write the same values each time, as an upload does. */
  readonly isConstant: boolean;
  readonly act: (storages: readonly Storage[]) => unknown;
  readonly origin: Origin;
}

export type Step = LaunchStep | HostStep;

/** Distinct slots. One that is updated in place is in both. */
export interface Uses {
  readonly reads: readonly Slot[];
  readonly writes: readonly Slot[];
  readonly all: readonly Slot[];
}

export const asLaunch = ({ family, scalars, operands }: LaunchStep): Launch<Slot> =>
  launchOf(family, scalars, operands);

const knownUses = new WeakMap<Step, Uses>();

function findUses(step: Step): Uses {
  if (step.family === 'host') {
    const all = [...new Set([...step.reads, ...step.writes])];
    return { reads: step.isConstant ? [] : all, writes: step.writes, all };
  }
  const { operands, roles } = asLaunch(step);
  const [reads, writes] = [new Set<Slot>(), new Set<Slot>()];
  operands.forEach((operand, index) => {
    if (typeof operand !== 'object') return;
    const access = roles[index]?.access;
    if (access !== 'write') reads.add(operand.storage);
    if (access !== 'read') writes.add(operand.storage);
  });
  return { reads: [...reads], writes: [...writes], all: [...new Set([...reads, ...writes])] };
}

export function usesOf(step: Step): Uses {
  let uses = knownUses.get(step);
  if (uses === undefined) {
    uses = findUses(step);
    knownUses.set(step, uses);
  }
  return uses;
}

export const temporary = (device: Device, bytes: number): Slot => ({ device, bytes, kind: 'temporary' });
export const elementBytes = ({ dtypeCode }: { readonly dtypeCode: number }): number => sizeOf(at(dtypes, dtypeCode));
export const isAligned = (view: { readonly dtypeCode: number; readonly offset: number }): boolean =>
  (view.offset * elementBytes(view)) % 16 === 0;

/** A slot's first elements, as a vector. */
export function vectorOf(slot: Slot, dtypeCode: number, length: number, offset = 0): View {
  return { storage: slot, dtypeCode, offset, layout: { shape: [length], strides: [1], numel: length } };
}

const mostNames = 4;

/** For a step that does the work of several. */
export function jointOrigin(...origins: readonly Origin[]): Origin {
  const names = [...new Set(origins.flatMap(({ op }) => op?.split(' + ') ?? []))];
  const op = (names.length > mostNames ? [...names.slice(0, mostNames - 1), 'others'] : names).join(' + ');
  return { op: op || undefined, moduleCall: origins.find(({ moduleCall }) => moduleCall)?.moduleCall };
}
