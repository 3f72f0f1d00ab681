import { addon, type Handle, type HostArray } from './binding.js';
import { beginCall } from './numbers.js';

export function allocate(device: number, bytes: number): Handle {
  beginCall().put(device).put(bytes);
  return addon.allocate();
}

export function upload(source: HostArray, target: Handle, byteOffset: number): void {
  if (source.length === 0) return;
  beginCall().put(byteOffset);
  addon.upload(source, target);
}

export function download(target: HostArray, source: Handle, byteOffset: number): void {
  if (target.length === 0) return;
  beginCall().put(byteOffset);
  addon.download(target, source);
}

/** The bytes as they are now, without waiting for the device. */
export async function downloadAsync(source: Handle, byteOffset: number, bytes: number): Promise<ArrayBuffer> {
  if (bytes === 0) return new ArrayBuffer(0);
  beginCall().put(bytes).put(byteOffset);
  return addon.downloadAsync(source);
}
