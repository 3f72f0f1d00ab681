import { addon, type Handle } from '../native/binding.js';
import { allocate } from '../native/buffers.js';
import { type Device, deviceNumber } from './device.js';

/** Devices that have held a tensor, and so may have work or memory outstanding. */
export const usedDevices = new Set<Device>();

export interface Releasable {
  release(): void;
}

/**
 * A native buffer, shared by a tensor and its views. It is freed when the last of them is disposed, or else when the
 * garbage collector finds its handle unreachable.
 */
export class Storage {
  readonly handle: Handle;
  references = 0;
  /** Goes up with each write in place. */
  version = 0;
  /** Holds a parameter, so copies made for a kernel are worth keeping. */
  isWeight = false;
  /** Such a copy, dropped with the next write. */
  derived: (Releasable & { readonly key: string }) | undefined;

  constructor(
    readonly device: Device,
    readonly bytes: number,
  ) {
    this.handle = allocate(deviceNumber(device), bytes);
    usedDevices.add(device);
  }

  release(): void {
    if (--this.references > 0) return;
    this.dropDerived();
    addon.free(this.handle);
  }

  markWritten(): void {
    this.version++;
    this.dropDerived();
  }

  dropDerived(): void {
    this.derived?.release();
    this.derived = undefined;
  }
}
