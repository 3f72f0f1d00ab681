import { fileURLToPath } from 'node:url';
import type * as hc from 'halfcore';
import { describeDevice, threadCount } from '#diagnostics';
import type { Peer } from '../harness.js';
import { PeerProcess, ROOT } from './process.js';

const HELD_TO_AVX2 = { ATEN_CPU_CAPABILITY: 'avx2', ONEDNN_MAX_CPU_ISA: 'AVX2', MKL_ENABLE_INSTRUCTIONS: 'AVX2' };

/** The path of a Python that has PyTorch, installed on first use. */
export async function pythonPath(): Promise<string> {
  if (process.env.HALFCORE_PYTHON) return process.env.HALFCORE_PYTHON;
  const script: { pythonEnvironment(): string } = await import(new URL('scripts/python-environment.js', ROOT).href);
  return script.pythonEnvironment();
}

export async function startPython(device: hc.Device, more: Record<string, string> = {}): Promise<PeerProcess> {
  const script = fileURLToPath(new URL('bench/peers/pytorch_side.py', ROOT));
  // Unbound, two OpenMP threads can land on one core and spin against each other.
  const environment = { OMP_PROC_BIND: 'true', ...(describeDevice('cpu').architecture === 'avx2' && HELD_TO_AVX2) };
  return new PeerProcess(await pythonPath(), [script, device, String(threadCount())], { ...environment, ...more });
}

export async function startPytorch(device: hc.Device): Promise<Peer> {
  const python = await startPython(device);
  return {
    name: 'PyTorch',
    version: await python.answer(),
    async prepare({ peer }) {
      const missing = await python.ask<string | null>(peer());
      if (missing !== null) console.error(`PyTorch sits the next row out: ${missing}`);
      return missing === null;
    },
    sample: (milliseconds) => python.ask({ milliseconds }),
    close: () => python.close(),
  };
}
