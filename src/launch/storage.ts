import { context } from '../context.js';
import type { Handle, HostArray } from '../native/binding.js';
import * as buffers from '../native/buffers.js';
import { type Collective, type CollectiveData, startCollective } from '../native/collectives.js';
import type { Device } from '../native/devices.js';

/** Devices that have held a tensor, and so may have work or memory outstanding. */
export const usedDevices = new Set<Device>();
let lastDevice: Device | undefined;

export interface Releasable {
  release(): void;
}

/** What can make an evicted storage's contents again. */
export interface Recomputation {
  /** Calls `restore` on each of its storages. */
  run(): void;
  /** The storage has been freed, and need not come back. */
  forget(storage: Storage): void;
}

/** A storage's contents as of one moment. It shares their memory until they are overwritten, and then gets a copy. */
export class Snapshot {
  holders = 0;

  constructor(public storage: Storage) {}

  release(): void {
    if (--this.holders === 0) this.storage.releaseSnapshot();
  }
}

/**
 * A native buffer, shared by a tensor and its views. It is freed when the last of them is disposed, or else when the
 * garbage collector finds its handle unreachable.
 */
export class Storage {
  references = 0;
  /** Those of the references that only a backward pass will follow. */
  backwardReferences = 0;
  /** Goes up with each write. */
  version = 0;
  /** Holds a parameter, so copies made for a kernel are worth keeping. */
  isWeight = false;
  /** Goes up when a tensor that showed it moves to another storage, or joins the graph. Recordings of it then expire. */
  generation = 0;
  /** Whether its buffer may serve the next small tensor. Not if it is a window, or another thread may be using it. */
  isRecyclable = true;
  /** For a window, the storage that it is part of. */
  #whole: Storage | undefined;
  #handle: Handle | undefined;
  #recomputation: Recomputation | undefined;
  #snapshot: Snapshot | undefined;

  private constructor(
    readonly device: Device,
    readonly bytes: number,
    handle: Handle,
  ) {
    this.#handle = handle;
  }

  /** Uninitialised, and with no reference yet. */
  static allocate(device: Device, bytes: number): Storage {
    const storage = new Storage(device, bytes, buffers.allocate(device, bytes));
    if (device !== lastDevice) usedDevices.add(device);
    lastDevice = device;
    const { tapes } = context;
    for (let index = 0; index < tapes.length; index++) tapes[index]?.adopt(storage);
    context.recorder?.adopt(storage);
    return storage;
  }

  /** For a native window. It has no reference yet. */
  static around(device: Device, bytes: number, handle: Handle): Storage {
    const storage = new Storage(device, bytes, handle);
    storage.isRecyclable = false;
    return storage;
  }

  /** Some of the same memory as a storage of its own, with no reference yet. */
  window(byteOffset: number, bytes: number): Storage {
    const part = Storage.around(this.device, bytes, buffers.window(this.handle, byteOffset, bytes));
    part.#whole = this.retain();
    return part;
  }

  /** Equal for two storages whose memory may overlap. */
  get root(): Storage {
    return this.#whole?.root ?? this;
  }

  /** For reading. If the storage was evicted, this launches the kernels that bring it back. */
  get handle(): Handle {
    if (this.#handle === undefined) this.#recomputation?.run();
    return this.#handle as Handle;
  }

  retain(): this {
    this.references++;
    return this;
  }

  release(): void {
    if (--this.references > 0) return;
    const handle = this.#handle;
    this.#handle = undefined;
    if (handle !== undefined && (this.isWeight || !this.isRecyclable)) buffers.free(handle);
    else if (handle !== undefined) buffers.recycle(handle, this.device, this.bytes);
    this.#recomputation?.forget(this);
    this.#recomputation = undefined;
    this.#whole?.release();
  }

  /** Allocates now what the next write would, so that a series of writes cannot run out of memory halfway. */
  prepareWrite(): void {
    this.#whole?.prepareWrite();
    const snapshot = this.#snapshot;
    if (snapshot === undefined) return;
    const copy = this.clone();
    copy.backwardReferences++;
    copy.#snapshot = snapshot;
    snapshot.storage = copy;
    this.releaseSnapshot();
  }

  /** Must come before every write, with `endWrite` after it. Returns the handle. */
  beginWrite(): Handle {
    this.prepareWrite();
    return this.handle;
  }

  endWrite(): void {
    this.version++;
    this.#whole?.endWrite();
  }

  /** The caller has the one reference. No tape sees it. */
  clone(): Storage {
    const source = this.handle;
    const copy = new Storage(this.device, this.bytes, buffers.allocate(this.device, this.bytes));
    buffers.copy(copy.handle, source);
    context.recorder?.noteClone(copy, this);
    return copy.retain();
  }

  /** The caller must release it. */
  snapshot(): Snapshot {
    if (this.#snapshot === undefined) {
      this.#snapshot = new Snapshot(this.retain());
      this.backwardReferences++;
    }
    this.#snapshot.holders++;
    return this.#snapshot;
  }

  releaseSnapshot(): void {
    this.#snapshot = undefined;
    this.backwardReferences--;
    this.release();
  }

  /** Whether it holds memory for nothing but a backward pass. */
  get isEvictable(): boolean {
    return this.#handle !== undefined && this.references > 0 && this.references <= this.backwardReferences;
  }

  /** Frees the memory until it is next needed. */
  evict(recomputation: Recomputation): void {
    buffers.free(this.handle);
    this.#handle = undefined;
    this.#recomputation = recomputation;
  }

  /** Takes the memory of `recomputed`, which is of no use afterwards. */
  restore(recomputed: Storage): void {
    this.#handle = recomputed.handle;
    this.#recomputation = undefined;
    recomputed.#handle = undefined;
    context.recorder?.noteRestore(this, recomputed);
  }

  /** The cached copy of that name, with no reference yet. Writes drop copies, and so does a device that runs short. */
  findCopy(key: readonly number[], bytes: number): Storage | undefined {
    const handle = buffers.findCopy(this.handle, key);
    return handle && Object.assign(new Storage(this.device, bytes, handle), { isWeight: true });
  }

  keepCopy(key: readonly number[], copy: Storage): void {
    copy.isWeight = true;
    buffers.keepCopy(this.handle, key, copy.handle);
  }

  upload(source: HostArray, byteOffset = 0): void {
    if (source.length === 0) return;
    this.#writeFromOutside((handle) => buffers.upload(source, handle, byteOffset));
    context.recorder?.noteUpload(this, source, byteOffset);
  }

  download(target: HostArray, byteOffset = 0): void {
    if (target.length === 0) return;
    context.recorder?.refuseRead();
    buffers.download(target, this.handle, byteOffset);
  }

  /** The bytes as they are now, without waiting for the device. */
  async downloadAsync(byteOffset: number, bytes: number): Promise<ArrayBuffer> {
    return bytes === 0 ? new ArrayBuffer(0) : buffers.downloadAsync(this.handle, byteOffset, bytes);
  }

  /** Overwrites the data. Returns the ticket for `finishCollective`. */
  startCollective(collective: Collective, data: Omit<CollectiveData, 'handle'>): number {
    return this.#writeFromOutside((handle) => startCollective(collective, { ...data, handle }));
  }

  /** No launch can repeat a write from the host or another rank, so tapes must keep its result as an input. */
  #writeFromOutside<T>(write: (handle: Handle) => T): T {
    const handle = this.beginWrite();
    for (const tape of context.tapes) tape.disown(this);
    const result = write(handle);
    this.endWrite();
    return result;
  }
}
