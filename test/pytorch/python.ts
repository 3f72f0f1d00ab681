import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { pythonEnvironment } from '../../scripts/python-environment.js';
import { Nd } from '../reference/array.ts';

const interpreter = pythonEnvironment();

/** Fresh on each run, and printed, so that HALFCORE_PYTORCH_SEED can repeat a failure. */
export const seed = process.env.HALFCORE_PYTORCH_SEED ?? `${Date.now() % 1e9}`;

/** An array as exchange.py reads it. */
export function encode({ shape, data }: Nd, dtype = 'float32', wantsGradient = false) {
  const float64 = Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64');
  return { shape, dtype, wantsGradient, float64 };
}

function decode(_: string, value) {
  if (value?.float64 === undefined) return value;
  return new Nd(value.shape, new Float64Array(Uint8Array.from(Buffer.from(value.float64, 'base64')).buffer));
}

/** Calls a function of one of this folder's Python files. Tensors in its result come back as arrays. */
export function python(module: string, name: string, ...args: unknown[]) {
  const output = execFileSync(interpreter, [fileURLToPath(new URL('exchange.py', import.meta.url)), module, name], {
    input: JSON.stringify(args, (_, value) => (value === Infinity ? { infinity: true } : value)),
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  return JSON.parse(output, decode);
}
