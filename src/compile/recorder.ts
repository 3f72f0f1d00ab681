// Notes all that one call of a function does: its launches, the host's work between them, and the state that it meets.
import { context, within } from '../context.js';
import { dtypes } from '../core/dtype.js';
import { fail } from '../core/errors.js';
import type { StateWatch } from '../core/host-state.js';
import type { StorageView } from '../launch/description.js';
import { type Launch, operandsByName } from '../launch/launch.js';
import { Storage } from '../launch/storage.js';
import type { Origin } from '../launch/tape.js';
import type { HostArray } from '../native/binding.js';
import type { Device } from '../native/devices.js';
import { LeafLog } from './leaves.js';
import { elementBytes, type HostStep, type Slot, type Step, temporary, usesOf, type View, vectorOf } from './steps.js';

/** Host code that a replay runs before its launches. A variable's gives the words to put at its place. */
export type Effect =
  | { readonly label: string; readonly run: () => void; readonly place?: undefined }
  | { readonly label: string; readonly run: () => Int32Array | Float32Array; readonly place: Place };

/** Where a storage's contents are. */
export interface Place {
  readonly slot: Slot;
  readonly byteOffset: number;
}

const variableBytes = 16;
const readers = new Set(['item', 'data', 'read', 'toArray', 'toJSON', 'inspect', 'assertClose', 'allclose']);

const origin = (): Origin => ({ op: context.op, moduleCall: context.moduleCall });

function copyStep(target: Slot, byteOffset: number, source: Slot): Step {
  const isInWords = source.bytes % 4 === 0 && byteOffset % 4 === 0;
  const [dtypeCode, size] = isInWords ? [dtypes.indexOf('int32'), 4] : [dtypes.indexOf('uint8'), 1];
  const count = source.bytes / size;
  return {
    family: 'map',
    scalars: { formula: 'copy', integer: true, coefficients: { alpha: 0, beta: 0 }, extents: [count] },
    operands: { out: vectorOf(target, dtypeCode, count, byteOffset / size), a: vectorOf(source, dtypeCode, count) },
    origin: origin(),
  };
}

const uploading =
  (bytes: Uint8Array): HostStep['act'] =>
  ([target]) =>
    target?.upload(bytes);

export class Recorder {
  readonly steps: Step[] = [];
  readonly effects: Effect[] = [];
  readonly watches = new Map<object, StateWatch>();
  /** Each outside storage, with its generation when it was first met. */
  readonly generations = new Map<Storage, number>();
  readonly variables = new Map<Device, Slot>();
  readonly leaves = new LeafLog(this);
  /** The stream that the call began with. */
  readonly random = context.random;
  /** Weak, so that the call's tensors die as they would otherwise. */
  readonly #places = new WeakMap<Storage, Place>();
  readonly #written = new Set<Slot>();
  readonly #copies = new Map<Storage, Map<string, { version: number; copy: Storage }>>();

  /** Returns what `body` does. */
  record<T>(body: () => T): T {
    try {
      return within({ recorder: this }, body);
    } finally {
      for (const copies of this.#copies.values()) for (const { copy } of copies.values()) copy.release();
      this.#copies.clear();
    }
  }

  /** The storage's slot, if the call has met it. */
  knownSlot(storage: Storage): Slot | undefined {
    return this.#places.get(storage)?.slot;
  }

  slotOf(storage: Storage): Slot {
    return this.#placeOf(storage).slot;
  }

  hasWritten(storage: Storage): boolean {
    return this.#written.has(this.knownSlot(storage) as Slot);
  }

  adopt(storage: Storage): void {
    this.#places.set(storage, { slot: temporary(storage.device, storage.bytes), byteOffset: 0 });
  }

  /** Each call will bring another storage in its place. */
  addInput(storage: Storage, name: string): Slot {
    const slot: Slot = { device: storage.device, bytes: storage.bytes, kind: 'input', name };
    this.#places.set(storage, { slot, byteOffset: 0 });
    return slot;
  }

  noteLaunch(launch: Launch): void {
    const operands = operandsByName(launch, (view) => this.#viewOf(view));
    this.#add({ family: launch.family.name, scalars: launch.scalars, operands, origin: origin() } as Step);
  }

  noteClone(copy: Storage, source: Storage): void {
    this.adopt(copy);
    if (copy.bytes > 0) this.#add(copyStep(this.slotOf(copy), 0, this.slotOf(source)));
  }

  noteRestore(storage: Storage, recomputed: Storage): void {
    this.#places.set(storage, this.#placeOf(recomputed));
  }

  /** Into a slot of its own, which can then be kept as a constant whatever happens to the target. */
  noteUpload(target: Storage, values: HostArray, byteOffset: number): void {
    const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength).slice();
    const slot = temporary(target.device, bytes.length);
    const scalars = { label: 'an upload', bytes };
    this.#add({
      family: 'host',
      scalars,
      reads: [],
      writes: [slot],
      isConstant: true,
      act: uploading(bytes),
      origin: origin(),
    });
    this.#add(copyStep(this.slotOf(target), byteOffset, slot));
  }

  noteHostWork(label: string, read: readonly Storage[], written: readonly Storage[], act: HostStep['act']): void {
    const slotsOf = (storages: readonly Storage[]): Slot[] => storages.map((storage) => this.slotOf(storage));
    const [reads, writes] = [slotsOf(read), slotsOf(written)];
    this.#add({ family: 'host', scalars: { label }, reads, writes, isConstant: false, act, origin: origin() });
  }

  noteEffect(label: string, run: () => void): void {
    this.effects.push({ label, run });
  }

  /** A storage with no reference yet, that holds what `read` gives. Each replay asks again, in order with its effects. */
  variable(device: Device, read: () => Int32Array | Float32Array): Storage {
    const slot = this.variables.get(device) ?? { device, bytes: 0, kind: 'input', name: 'the variables' };
    const place = { slot, byteOffset: slot.bytes };
    const storage = within({ recorder: undefined }, () => {
      const made = Storage.allocate(device, variableBytes);
      made.upload(read());
      return made;
    });
    slot.bytes += variableBytes;
    this.variables.set(device, slot);
    this.#places.set(storage, place);
    this.effects.push({ label: `a variable of ${context.op}`, run: read, place });
    return storage;
  }

  /** The subject's watch, which `begin` makes when the call first meets it. */
  watch<Watch extends StateWatch>(subject: object, begin: () => Watch): Watch {
    if (!this.watches.has(subject)) this.watches.set(subject, begin());
    return this.watches.get(subject) as Watch;
  }

  findCopy(source: Storage, key: readonly number[]): Storage | undefined {
    const kept = this.#copies.get(source)?.get(String(key));
    return kept?.version === source.version ? kept.copy : undefined;
  }

  keepCopy(source: Storage, key: readonly number[], copy: Storage): void {
    const copies = this.#copies.get(source) ?? new Map();
    copies.get(String(key))?.copy.release();
    this.#copies.set(source, copies.set(String(key), { version: source.version, copy: copy.retain() }));
    copy.isWeight = true;
    this.slotOf(copy).isWeightCopy = true;
  }

  refuseRead(): never {
    return fail(
      'ARGUMENT',
      readers.has(context.op ?? '')
        ? 'a compiled function cannot read a tensor, as a replay would not; return the tensor, and read it after the call'
        : 'a compiled function cannot run an op that reads a tensor, as for a size that depends on the data; run it ' +
            'after the call, or keep the size fixed, with where(), topk() or nmsPadded()',
    );
  }

  #add(step: Step): void {
    this.steps.push(step);
    for (const slot of usesOf(step).writes) this.#written.add(slot);
  }

  #placeOf(storage: Storage): Place {
    let place = this.#places.get(storage);
    if (place === undefined) {
      place = { slot: { device: storage.device, bytes: storage.bytes, kind: 'outside', storage }, byteOffset: 0 };
      this.#places.set(storage, place);
      this.generations.set(storage, storage.generation);
    }
    return place;
  }

  #viewOf(view: StorageView): View {
    const { slot, byteOffset } = this.#placeOf(view.storage);
    const { dtypeCode, layout, kernelStrides, keepsCopies } = view;
    return {
      storage: slot,
      dtypeCode,
      offset: view.offset + byteOffset / elementBytes(view),
      layout,
      kernelStrides,
      keepsCopies,
    };
  }
}
