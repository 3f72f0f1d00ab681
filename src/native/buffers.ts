// Native buffers, by handle. Offsets count bytes. Tensors come here through `Storage`, which keeps count of writes.
import { addon, type Handle, type HostArray, isPoisoning } from './binding.js';
import { type Device, deviceNumber } from './devices.js';

// Making and freeing a handle is half of what a small op costs, so a few small buffers are kept here for the next one.
// Poisoned memory must come from the allocator.
const largestSpare = isPoisoning ? -1 : 1024;
const mostSpares = 8;
const spares: { device: Device; bytes: number; handle: Handle }[] = [];

export function allocate(device: Device, bytes: number): Handle {
  for (let index = bytes <= largestSpare ? spares.length - 1 : -1; index >= 0; index--) {
    const spare = spares[index] as (typeof spares)[number];
    if (spare.bytes !== bytes || spare.device !== device) continue;
    const last = spares.pop() as typeof spare;
    if (last !== spare) spares[index] = last;
    return spare.handle;
  }
  return addon.allocate(deviceNumber(device), bytes);
}

/** For a buffer that has no other handle, and no cached copy. */
export function recycle(handle: Handle, device: Device, bytes: number): void {
  if (bytes > largestSpare) {
    addon.free(handle);
    return;
  }
  if (spares.length === mostSpares) addon.free((spares.shift() as (typeof spares)[number]).handle);
  spares.push({ device, bytes, handle });
}

/** Part of a buffer, which it keeps alive. */
export const window = (whole: Handle, offset: number, bytes: number): Handle => addon.window(whole, offset, bytes);

export const free = (handle: Handle): void => addon.free(handle);

export function freeSpares(): void {
  for (const { handle } of spares.splice(0)) addon.free(handle);
}

export const copy = (target: Handle, source: Handle): void => addon.copy(target, source);

/** A new handle to the copy that `keepCopy` stored, unless the source was written since or the device ran short. */
export const findCopy = (source: Handle, key: readonly number[]): Handle | undefined => addon.findCopy(source, key);
export const keepCopy = (source: Handle, key: readonly number[], kept: Handle): void =>
  addon.keepCopy(source, key, kept);

export const upload = (source: HostArray, target: Handle, offset: number): void => addon.upload(source, target, offset);
export const download = (target: HostArray, source: Handle, offset: number): void =>
  addon.download(target, source, offset);
/** The bytes as they are now, without waiting for the device. */
export const downloadAsync = (source: Handle, offset: number, bytes: number): Promise<ArrayBuffer> =>
  addon.downloadAsync(bytes, source, offset);
