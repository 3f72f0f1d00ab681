import * as hc from 'halfcore';
import { expect } from 'vitest';
import { describeDevice, traceKernels } from '../../dist/native/diagnostics.js';

export const HALVES = ['float16', 'bfloat16'] as const;
export const FLOATS = [...HALVES, 'float32'] as const;

/** One process tests one device: the default one. */
export const device = hc.defaultDevice();
export const onCuda = device !== 'cpu';
export const { architecture, simulated } = describeDevice(device);

/** A fixed subset, which still reaches every kernel. */
export const quick = process.env.HALFCORE_SUITE === 'quick';

export const hasHopperKernels = architecture === 'sm_90' && process.env.HALFCORE_CUDA_KERNELS !== 'sm_80';

/** The tuned kernels that may serve a matmul or a dense convolution on this device. */
export function denseVariants(dtype: string): string[] {
  if (!onCuda) return ['packed'];
  if (dtype === 'float32' || (dtype === 'bfloat16' && architecture === 'sm_75')) return ['simt'];
  return hasHopperKernels ? ['wgmma', 'mma'] : ['mma'];
}

/** Runs `work`, and checks that each of the families ran in one of the variants (in any, if none is given). */
export function expectKernels<T>(families: string[], variants: string[], work: () => T): T {
  let result: T | undefined;
  const names = traceKernels(() => {
    result = work();
  });
  for (const family of families) {
    const prefixes = variants.length > 0 ? variants.map((variant) => `${family}.${variant}`) : [`${family}.`];
    const ran = names.some((name) => prefixes.some((prefix) => name.startsWith(prefix)));
    expect(ran, `expected ${prefixes.join(' or ')} among [${names.join(', ')}]`).toBe(true);
  }
  return result as T;
}
