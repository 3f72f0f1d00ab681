// Hands users' kernels to the addon. Each gets a number on its device, for the family `userKernel`.
import { existsSync } from 'node:fs';
import { addon, type CpuKernelCallback } from './binding.js';
import { type Device, deviceInfo, deviceNumber } from './devices.js';

export const addCpuKernel = (name: string, run: CpuKernelCallback): number => addon.addCpuKernel(name, run);
export const addGpuKernel = (device: Device, name: string, entry: string, ptx: string): number =>
  addon.addGpuKernel(deviceNumber(device), name, entry, ptx);

/** A path, or a name for the system's loader to find. */
function nvrtcLibrary(): string {
  const name = 'libnvrtc.so.13';
  const inToolkit = `${process.env.CUDA_HOME || '/usr/local/cuda'}/lib64/${name}`;
  return process.env.HALFCORE_NVRTC || (existsSync(inToolkit) ? inToolkit : name);
}

/** Returns PTX for the device. */
export function compileCuda(device: Device, name: string, source: string): string {
  const capability = Number.parseInt(deviceInfo(device).architecture.slice('sm_'.length), 10);
  return addon.compileCuda(nvrtcLibrary(), `${name}.cu`, source, capability);
}
