import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const OBJECTS = fileURLToPath(
  new URL('../../out/native/cuda/CMakeFiles/halfcore_cuda_objects.dir/kernels', import.meta.url),
);
const SOURCES = fileURLToPath(new URL('../../native/cuda/kernels', import.meta.url));
const REPORT =
  /entry function '(\S+)' for 'sm_(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers/gs;

/** For each .cu file: its object, ptxas's log, and what that says of each kernel on each architecture. */
export function buildProducts() {
  const sources = readdirSync(SOURCES, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.cu'));
  return sources.map((source) => {
    const object = join(OBJECTS, `${source}.o`);
    const log = readFileSync(`${object}.ptxas.log`, 'utf8');
    const kernels = [...log.matchAll(REPORT)].map(([, symbol, architecture, stack, spills, registers]) => ({
      symbol,
      architecture,
      stackBytes: Number(stack),
      spillBytes: Number(spills),
      registers: Number(registers),
    }));
    return { source, object, log, kernels };
  });
}
