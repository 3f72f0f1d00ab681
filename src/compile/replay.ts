// A trace, optimised and assembled, and all that a call of it does around the native run.
import { context, within } from '../context.js';
import { renamed, translateError } from '../core/errors.js';
import { at } from '../core/layout.js';
import type { AnyTensor } from '../core/tensor.js';
import type { Program } from '../launch/program.js';
import { Storage } from '../launch/storage.js';
import type { Handle } from '../native/binding.js';
import { type Assembly, assemble, type Segment } from './assemble.js';
import type { Call, Region } from './call.js';
import { LeftGradients } from './gradients.js';
import type { LeafRecord } from './leaves.js';
import { optimise } from './passes.js';
import { Prologue } from './prologue.js';
import { asLaunch, type HostStep, type Slot } from './steps.js';
import type { Trace } from './trace.js';

/** A slot that has the same storage in each call. */
interface FixedBinding {
  readonly slot: Slot;
  readonly storage: Storage;
  readonly isWritten: boolean;
  handle: Handle | undefined;
}

/** Where an input is, in one call. */
interface Input {
  readonly slot: Slot;
  readonly storage: Storage;
  readonly byteOffset: number;
}

export interface Outcome {
  readonly result: unknown;
  /** For a run on the background thread. */
  readonly finished?: () => Promise<void>;
}

/** A narrow slice of a large tensor is not worth copying with all that lies between its elements. */
const isCompact = ({ start, end, usedBytes }: Region): boolean => end - start <= 4 * usedBytes + 2 ** 16;

function hasWrittenOverlap(inputs: readonly Input[], written: ReadonlySet<Slot>): boolean {
  const byRoot = new Map<Storage, Input[]>();
  for (const input of inputs) {
    const { slot, storage, byteOffset } = input;
    const earlier = byRoot.get(storage.root) ?? [];
    const conflicts = (other: Input): boolean => {
      const areApart = other.byteOffset + other.slot.bytes <= byteOffset || byteOffset + slot.bytes <= other.byteOffset;
      return (written.has(slot) || written.has(other.slot)) && (other.storage !== storage || !areApart);
    };
    if (earlier.some(conflicts)) return true;
    earlier.push(input);
    byRoot.set(storage.root, earlier);
  }
  return false;
}

export class Replay {
  readonly #trace: Trace;
  readonly #prologue: Prologue;
  readonly #assembly: Assembly;
  readonly #fixed: FixedBinding[] = [];
  /** By storage, whether the call writes it. */
  readonly #outside = new Map<Storage, boolean>();
  /** A GPU's graph holds addresses, so its arguments are copied to the same place each time. */
  readonly #copiedArguments: ReadonlySet<Slot>;
  readonly #variables = new Map<Slot, { words: Int32Array; storage: Storage }>();
  readonly #readGradients: readonly LeafRecord[];
  readonly #leftGradients: LeftGradients;

  /** `call` is any that the trace suits. */
  constructor(trace: Trace, call: Call) {
    const schedule = optimise(trace.steps);
    this.#trace = trace;
    this.#prologue = new Prologue(schedule);
    const kept = this.#prologue.storages;
    this.#copiedArguments = new Set(
      trace.argumentSlots.filter(({ device }, number) => device !== 'cpu' && isCompact(at(call.regions, number))),
    );
    this.#assembly = assemble(
      schedule.everyCall,
      (slot) =>
        slot.kind === 'result' || (slot.kind === 'temporary' && !kept.has(slot)) || this.#copiedArguments.has(slot),
    );
    const { slots, written } = this.#assembly;
    for (const slot of slots) {
      const storage = slot.storage ?? kept.get(slot);
      if (storage !== undefined) this.#fixed.push({ slot, storage, isWritten: written.has(slot), handle: undefined });
    }
    for (const storage of trace.outside) this.#outside.set(storage.root, false);
    for (const { storage } of written) if (storage !== undefined) this.#outside.set(storage.root, true);
    for (const slot of trace.variables.values()) {
      const storage = Storage.allocate(slot.device, slot.bytes).retain();
      this.#variables.set(slot, { words: new Int32Array(slot.bytes / Int32Array.BYTES_PER_ELEMENT), storage });
    }
    this.#readGradients = trace.leaves.filter(({ found }) => found?.slot.kind === 'input' && slots.has(found.slot));
    this.#leftGradients = new LeftGradients(trace.leaves);
  }

  get isOnCpu(): boolean {
    return [...this.#assembly.programs.keys()].every((device) => device === 'cpu');
  }

  /** None if two of the tensors share memory that the call writes. The passes took them to be apart. */
  inputsOf({ regions, tensors }: Call): Input[] | undefined {
    const { slots, written } = this.#assembly;
    const inputs: Input[] = [];
    for (const [number, { storage, start }] of regions.entries()) {
      inputs.push({ slot: at(this.#trace.argumentSlots, number), storage, byteOffset: start });
    }
    for (const leaf of this.#readGradients) {
      inputs.push({
        slot: leaf.found?.slot as Slot,
        storage: leaf.leafIn(tensors)?.gradient?.storage as Storage,
        byteOffset: 0,
      });
    }
    for (const { slot, storage } of inputs) {
      const isOutsideWritten = this.#outside.get(storage.root);
      if (isOutsideWritten || (isOutsideWritten === false && written.has(slot))) return undefined;
    }
    if (inputs.some(({ slot }) => written.has(slot)) && hasWrittenOverlap(inputs, written)) return undefined;
    return inputs.filter(({ slot }) => slots.has(slot));
  }

  /** `adopt` gets each tensor of the result, with its first hold. */
  run(call: Call, inputs: Input[], adopt: (tensor: AnyTensor) => void, mayGoOn: boolean): Outcome {
    const { programs, parts, written } = this.#assembly;
    const inBackground = mayGoOn && this.#canRunInBackground(inputs);
    const made = new Map<Slot, Storage>();
    try {
      this.#begin(call, inputs, inBackground);
      for (const [slot, { storage }] of this.#variables) {
        if (this.#assembly.slots.has(slot)) inputs.push({ slot, storage, byteOffset: 0 });
      }
      if (!inBackground) this.#prepareParts(parts, inputs);
      this.#runEffects();
      const finished = inBackground ? this.#startInBackground(inputs, made) : undefined;
      try {
        if (!inBackground) this.#runParts(parts, inputs);
      } finally {
        for (const { storage, isWritten } of this.#fixed) if (isWritten) storage.endWrite();
        for (const { slot, storage } of inputs) if (written.has(slot)) storage.endWrite();
      }
      const storageOf = (slot: Slot): Storage => {
        if (!made.has(slot)) made.set(slot, this.#resultIn(slot));
        return made.get(slot) as Storage;
      };
      this.#leftGradients.install(call.tensors, storageOf, !inBackground);
      for (const afterEffect of this.#trace.afterEffects) afterEffect();
      return { result: this.#trace.results.fill(storageOf, adopt), finished };
    } finally {
      this.#leftGradients.releaseTaken();
      for (const program of programs.values()) program.native.end();
    }
  }

  dispose(): void {
    for (const program of this.#assembly.programs.values()) program.native.dispose();
    for (const { storage } of this.#variables.values()) storage.release();
    this.#prologue.dispose();
  }

  #begin({ tensors }: Call, inputs: readonly Input[], inBackground: boolean): void {
    const { programs, written } = this.#assembly;
    // Before the arena is cleared, which would have to move them out.
    const refilled = this.#leftGradients.clear(tensors);
    if (inBackground || programs.size > 1) {
      this.#leftGradients.releaseTaken();
      refilled.length = 0;
    }
    this.#prologue.refresh();
    this.#bindFixed();
    for (const { slot, storage } of inputs) if (written.has(slot)) storage.prepareWrite();
    for (const program of programs.values()) {
      const numbers = new Int32Array(refilled.map((slot) => program.numberOf(slot)));
      if (!program.native.begin(inBackground, numbers)) this.#leftGradients.releaseTaken();
    }
  }

  #programOf(slot: Slot): Program<Slot> {
    return this.#assembly.programs.get(slot.device) as Program<Slot>;
  }

  #bind(slot: Slot, handle: Handle | undefined, byteOffset = 0): void {
    const program = this.#programOf(slot);
    program.native.bind(program.numberOf(slot), handle, byteOffset);
  }

  #bindFixed(): void {
    for (const binding of this.#fixed) {
      const handle = binding.isWritten ? binding.storage.beginWrite() : binding.storage.handle;
      if (handle === binding.handle) continue;
      this.#bind(binding.slot, handle);
      binding.handle = handle;
    }
  }

  #runEffects(): void {
    for (const { run, place } of this.#trace.effects) {
      const values = run();
      if (place === undefined || values === undefined) continue;
      const words = new Int32Array(values.buffer, values.byteOffset, values.length);
      this.#variables.get(place.slot)?.words.set(words, place.byteOffset / Int32Array.BYTES_PER_ELEMENT);
    }
    for (const [slot, { words, storage }] of this.#variables) if (this.#assembly.slots.has(slot)) storage.upload(words);
  }

  /** A graph takes memory, so it is made while the call can still fail without effect. */
  #prepareParts(parts: Assembly['parts'], inputs: readonly Input[]): void {
    for (const { slot, storage, byteOffset } of inputs) {
      const program = this.#programOf(slot);
      if (this.#copiedArguments.has(slot)) program.native.copyInto(program.numberOf(slot), storage.handle, byteOffset);
      else this.#bind(slot, storage.handle, byteOffset);
    }
    for (const part of parts) {
      if (!('program' in part) || part.program.device === 'cpu') continue;
      renamed('compile', () => part.program.native.prepare(part.first, part.first + part.steps.length));
    }
  }

  #runParts(parts: Assembly['parts'], inputs: readonly Input[]): void {
    for (const part of parts) {
      if ('program' in part) runSegment(part);
      else this.#runOnHost(part, inputs);
    }
    for (const { slot, storage, byteOffset } of inputs) {
      if (!this.#copiedArguments.has(slot) || !this.#assembly.written.has(slot)) continue;
      const program = this.#programOf(slot);
      program.native.copyFrom(program.numberOf(slot), storage.handle, byteOffset);
    }
  }

  #runOnHost({ reads, writes, act, origin }: HostStep, inputs: readonly Input[]): void {
    const storages = [...reads, ...writes].map((slot) => {
      const input = this.#copiedArguments.has(slot) ? undefined : inputs.find((each) => each.slot === slot);
      const bound =
        slot.storage ?? this.#prologue.storages.get(slot) ?? input?.storage.window(input.byteOffset, slot.bytes);
      return (bound ?? this.#programOf(slot).window(slot)).retain();
    });
    try {
      renamed(origin.op, () => act(storages));
    } finally {
      for (const storage of storages) storage.release();
    }
  }

  #resultIn(slot: Slot): Storage {
    return this.#assembly.slots.has(slot)
      ? this.#programOf(slot).window(slot)
      : Storage.allocate(slot.device, slot.bytes);
  }

  /** The other thread can do no host work, runs no JavaScript, and gets only copies of the arguments. */
  #canRunInBackground(inputs: readonly Input[]): boolean {
    const { parts, written } = this.#assembly;
    const writesArgument = inputs.some(({ slot }) => written.has(slot) && this.#trace.argumentSlots.includes(slot));
    const [part] = parts;
    const isNative =
      part !== undefined && 'program' in part && part.steps.every(({ family }) => family !== 'userKernel');
    return this.isOnCpu && parts.length === 1 && isNative && !writesArgument && !context.profiler;
  }

  /** The results get buffers of their own, which go into `made`, since the next run may start before they are used. */
  #startInBackground(inputs: readonly Input[], made: Map<Slot, Storage>): () => Promise<void> {
    const { slots, written } = this.#assembly;
    const copies: Storage[] = [];
    try {
      for (const { slot, storage, byteOffset } of inputs) {
        if (!written.has(slot)) copies.push(copyOfPart(storage, byteOffset, slot.bytes));
        this.#bind(slot, (written.has(slot) ? storage : (copies.at(-1) as Storage)).handle);
      }
      for (const slot of slots) {
        if (slot.kind !== 'result') continue;
        const storage = Storage.allocate(slot.device, slot.bytes);
        made.set(slot, storage);
        this.#bind(slot, storage.handle);
      }
      return (this.#assembly.programs.get('cpu') as Program<Slot>).native.startInBackground();
    } finally {
      for (const slot of made.keys()) this.#bind(slot, undefined);
      for (const copy of copies) copy.release();
    }
  }
}

function copyOfPart(storage: Storage, byteOffset: number, bytes: number): Storage {
  const part = storage.window(byteOffset, bytes).retain();
  try {
    return Object.assign(part.clone(), { isRecyclable: false });
  } finally {
    part.release();
  }
}

function runSegment({ program: { native }, first, steps }: Segment): void {
  const { profiler } = context;
  const end = first + steps.length;
  try {
    if (profiler === undefined) native.run(first, end);
    for (const [index, step] of profiler ? steps.entries() : []) {
      within(step.origin, () => profiler?.observe(asLaunch(step), () => native.run(first, end, first + index)));
    }
  } catch (error) {
    throw translateError(error, steps[native.lastDispatched - first]?.origin.op ?? 'compile');
  }
}
