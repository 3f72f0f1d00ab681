import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type findBinding from 'bindings';

const bundlerAdvice =
  'halfcore has a native addon, and cannot be bundled. Mark halfcore and halfcore/vision as external: ' +
  "--external:halfcore for esbuild, `externals` for webpack, or serverExternalPackages: ['halfcore'] for Next.js";

/** A bundler moves this code out of the package's dist/, and in CommonJS leaves it no URL at all. */
function findRoot(): string {
  const url: string | undefined = import.meta.url;
  const folder = url?.startsWith('file:') ? resolve(dirname(fileURLToPath(url)), '../..') : undefined;
  if (folder !== undefined && existsSync(`${folder}/dist/native/binding.js`)) return `${folder}/`;
  throw new Error(bundlerAdvice);
}

export const packageRoot = findRoot();
const prebuilds = `prebuilds/${process.platform}-${process.arch}`;

export const packageVersion = (): string => JSON.parse(readFileSync(`${packageRoot}package.json`, 'utf8')).version;

function buildCommand(): string {
  return existsSync(`${packageRoot}src`) ? `\`npm run build\` in ${packageRoot}` : '`npm rebuild halfcore`';
}

/** Loads the addon: this checkout's build, or else the one that came in the package. */
export function loadAddon(): unknown {
  // Not an import, which a bundler would follow. Webpack keeps this file's URL, but leaves `createRequire` undefined.
  const load: NodeJS.Require | undefined = createRequire(`${packageRoot}package.json`);
  if (load === undefined) throw new Error(bundlerAdvice);
  try {
    const bindings: typeof findBinding = load('bindings');
    return bindings({
      bindings: 'halfcore.node',
      module_root: packageRoot,
      try: [
        ['module_root', 'build', 'Release', 'bindings'],
        ['module_root', prebuilds, 'bindings'],
      ],
    });
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(
      `halfcore's native addon did not load on ${process.platform}-${process.arch}. To build it from source, which ` +
        `needs a C++ compiler, make and Python, run ${buildCommand()}\n${reason}`,
      { cause },
    );
  }
}

/** The CUDA module's file, or why there is none. */
export function findCudaModule(): { path: string } | { missing: string } {
  const simulated = Boolean(process.env.HALFCORE_SIM);
  const build = process.env.HALFCORE_CUDA_BUILD;
  if (build) {
    const path = resolve(build, simulated ? 'sim' : '', 'halfcore_cuda.so');
    return existsSync(path) ? { path } : { missing: `HALFCORE_CUDA_BUILD is set, but there is no ${path}` };
  }
  const folders = simulated ? ['out/sim'] : ['out', prebuilds];
  const path = folders.map((folder) => `${packageRoot}${folder}/halfcore_cuda.so`).find(existsSync);
  if (path !== undefined) return { path };
  const what = simulated ? 'HALFCORE_SIM is set, but the simulator' : 'the CUDA module';
  return { missing: `${what} is not built; with nvcc 13 and CMake on the PATH, run ${buildCommand()}` };
}

/** The comm module's file, or why there is none. No package ships it, as it must be built for the machine's own MPI. */
export function findCommModule(): { path: string } | { missing: string } {
  const path = `${packageRoot}out/halfcore_comm.so`;
  if (existsSync(path)) return { path };
  const tools = 'MPI and CMake (on Debian or Ubuntu: apt install libopenmpi-dev openmpi-bin cmake)';
  return { missing: `the comm module is not built. Install ${tools}, and run ${buildCommand()}` };
}
