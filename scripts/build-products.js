// What the CUDA build left in out/, and what ptxas said of it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './commands.js';

const OBJECTS = join(root, 'out/native/cuda/CMakeFiles/halfcore_cuda_objects.dir/kernels');
const SOURCES = join(root, 'native/cuda/kernels');
const REPORT =
  /entry function '(\S+)' for 'sm_(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers/gs;

/** For each .cu file: its object, ptxas's log, and what that says of each kernel on each architecture. */
export function buildProducts() {
  const sources = readdirSync(SOURCES, { recursive: true, encoding: 'utf8' }).filter((path) => path.endsWith('.cu'));
  return sources.map((source) => {
    const object = join(OBJECTS, `${source}.o`);
    const log = readFileSync(`${object}.ptxas.log`, 'utf8');
    const kernels = [...log.matchAll(REPORT)].map(([, symbol = '', architecture = '', stack, spills, registers]) => ({
      symbol,
      architecture,
      stackBytes: Number(stack),
      spillBytes: Number(spills),
      registers: Number(registers),
    }));
    return { source, object, log, kernels };
  });
}

/**
 * The symbols of the kernels that were built for an architecture and can run on it, but are not among the launches.
 * @param {string} architecture
 * @param {{ symbol: string }[]} launches
 */
export function unreachedKernels(architecture, launches) {
  const built = buildProducts().flatMap(({ kernels }) => kernels.filter((one) => one.architecture === architecture));
  if (built.length === 0) throw new Error(`out/ has no kernels for sm_${architecture}`);
  const launched = new Set(launches.map(({ symbol }) => symbol));
  // CUB's empty kernel only tells it which architecture it was compiled for, and sm_75 has no bfloat16 tensor cores.
  const neverRuns =
    architecture === '75' ? /EmptyKernel|(gemmMma|peakLoop|MmaEngine|Boxes)ILNS_5DTypeE1E/ : /EmptyKernel/;
  return built.map(({ symbol }) => symbol).filter((symbol) => !launched.has(symbol) && !neverRuns.test(symbol));
}
