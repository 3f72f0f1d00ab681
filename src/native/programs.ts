// Programs of launches, which native/replay runs.
import { addon, type Handle } from './binding.js';
import { type Device, deviceNumber } from './devices.js';

const abandoned = new FinalizationRegistry<[device: number, id: number]>((program) => addon.removeProgram(...program));
let programCount = 0;

export class NativeProgram {
  readonly #device: number;
  readonly #id = programCount++;

  constructor(device: Device, description: Float64Array) {
    this.#device = deviceNumber(device);
    addon.addProgram(this.#device, this.#id, description);
    abandoned.register(this, [this.#device, this.#id], this);
  }

  /** It does not keep the buffer alive. Without one, the slot goes back to the arena. */
  bind(slot: number, buffer: Handle | undefined, byteOffset: number): void {
    addon.bindSlot(this.#device, this.#id, slot, buffer, byteOffset);
  }

  copyInto(slot: number, source: Handle, byteOffset: number): void {
    addon.copyIntoSlot(this.#device, this.#id, slot, source, byteOffset);
  }

  copyFrom(slot: number, target: Handle, byteOffset: number): void {
    addon.copyFromSlot(this.#device, this.#id, slot, target, byteOffset);
  }

  /** A buffer with the slot's contents, which no later replay overwrites. */
  window(slot: number): Handle {
    return addon.slotWindow(this.#device, this.#id, slot);
  }

  /** Lets the last windows of the `refilled` slots show this run's results. Returns false if it cannot. */
  begin(inBackground: boolean, refilled: Int32Array): boolean {
    return addon.beginReplay(this.#device, this.#id, inBackground, refilled);
  }

  end(): void {
    addon.endReplay(this.#device);
  }

  /** Captures the range as a graph, unless it has one. `run` would do so too. */
  prepare(first: number, end: number): void {
    addon.prepareLaunches(this.#device, this.#id, first, end);
  }

  /** With `only`, it runs one launch of the range. They must then all be run, in order. */
  run(first: number, end: number, only = -1): void {
    addon.runLaunches(this.#device, this.#id, first, end, only);
  }

  /** The launch that failed, after a throw. */
  get lastDispatched(): number {
    return addon.lastDispatched(this.#device, this.#id);
  }

  /** Returns the way to wait for the run, which takes a thread of Node's pool from when it is called. */
  startInBackground(): () => Promise<void> {
    const finished = addon.startInBackground(this.#device, this.#id);
    return () => finished().finally(() => addon.reapBackground());
  }

  dispose(): void {
    if (abandoned.unregister(this)) addon.removeProgram(this.#device, this.#id);
  }
}

/** The next replay on each device takes what it needs again. */
export const releaseArenas = (): void => addon.releaseArenas();
export const takeWarnings = (): string[] | undefined => addon.takeWarnings();
