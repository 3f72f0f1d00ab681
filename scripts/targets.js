// The things that can be built. Each is incremental, and reports on stderr so that a program's output stays its own.
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { attempt, findProgram, packageProgram, root, run } from './commands.js';

/** @type {import('node:child_process').SpawnSyncOptions} */
const toStderr = { stdio: ['ignore', 2, 2] };
const jobs = process.env.JOBS ?? String(availableParallelism());

export function findNvcc() {
  return process.env.CUDACXX ?? findProgram('nvcc', ['/usr/local/cuda/bin']);
}

export function hasGpuDriver() {
  return ['/proc/driver/nvidia', '/dev/nvidiactl', '/dev/dxg'].some(existsSync);
}

export function installPackages() {
  const { dependencies, devDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (names.every((name) => existsSync(join(root, 'node_modules', name)))) return;
  run('npm', ['ci', '--ignore-scripts', '--include=dev'], toStderr);
}

/** The bundler empties dist/ and writes the code, and then tsc checks the types and writes the declarations. Vision builds on those. */
export function buildDist() {
  run(process.execPath, [join(root, 'scripts/bundle.js')], toStderr);
  run(packageProgram('tsc'), ['-p', 'tsconfig.json'], toStderr);
  run(packageProgram('tsc'), ['-p', 'tsconfig.vision.json'], toStderr);
}

/** The examples and benchmarks, into compiled/. */
export function buildPrograms() {
  run(packageProgram('tsc'), ['-p', 'tsconfig.programs.json'], toStderr);
}

export function buildAddon() {
  const prefix = dirname(dirname(process.execPath));
  const bundled = join(prefix, 'lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js');
  const script = process.env.npm_config_node_gyp ?? bundled;
  // With the headers beside the running node, node-gyp downloads nothing.
  const headers = existsSync(join(prefix, 'include/node/node_api.h')) ? [`--nodedir=${prefix}`] : [];
  const args = ['configure', 'build', '--loglevel=error', `--jobs=${jobs}`, ...headers];
  const options = { ...toStderr, env: { ...process.env, MAKEFLAGS: '--no-print-directory' } };
  if (existsSync(script)) run(process.execPath, [script, ...args], options);
  else run('node-gyp', args, options);
}

/** Whether out/ is set up to build the CUDA module. Undefined if it is not set up at all. */
function configuredForCuda() {
  if (!['build.ninja', 'Makefile'].some((name) => existsSync(join(root, 'out', name)))) return undefined;
  return !readFileSync(join(root, 'out/CMakeCache.txt'), 'utf8').includes('HALFCORE_CUDA:BOOL=OFF');
}

/**
 * The command that sets out/ up. cmake-js answers a failed build by wiping out/ and starting again, so it only
 * configures. An installed package does without it.
 * @param {boolean} withCuda
 * @returns {[string, string[]]}
 */
function configuration(withCuda) {
  const setting = `HALFCORE_CUDA=${withCuda ? 'ON' : 'OFF'}`;
  const cmakeJs = packageProgram('cmake-js');
  if (!existsSync(cmakeJs)) return ['cmake', ['-B', 'out', `-D${setting}`]];
  return [cmakeJs, ['configure', '--out', 'out', '--log-level', 'error', `--CD${setting}`]];
}

/** Says why, if it cannot. */
export function canBuildCuda() {
  const missing = findNvcc() === undefined ? 'nvcc' : findProgram('cmake') === undefined && 'cmake';
  if (missing) console.error(`Not building the CUDA module: ${missing} is not on the PATH.`);
  return !missing;
}

/** Builds the CUDA module and, in a checkout, the simulator. Returns whether that worked. */
export function attemptCuda(target = 'all') {
  const options = { ...toStderr, env: { ...process.env, CUDACXX: findNvcc() } };
  if (!configuredForCuda() && !attempt(...configuration(true), options)) return false;
  return attempt('cmake', ['--build', 'out', '--target', target, '--parallel', jobs], options);
}

/** As `attemptCuda`, if this machine has the tools. Returns whether it has. */
export function buildCuda(target = 'all') {
  if (!canBuildCuda()) return false;
  if (attemptCuda(target)) return true;
  console.error('The CUDA module did not build. It needs nvcc 13 and CMake 3.25.');
  process.exit(1);
}

export function hasMpi() {
  return findProgram('mpicxx') !== undefined;
}

/** Builds the comm module, and returns whether that worked. */
export function attemptComm() {
  // The folder is there once CMake has found MPI.
  const isReady = configuredForCuda() !== undefined && existsSync(join(root, 'out/native/comm'));
  if (!isReady && !attempt(...configuration(configuredForCuda() ?? false), toStderr)) return false;
  return attempt('cmake', ['--build', 'out', '--target', 'halfcore_comm', '--parallel', jobs], toStderr);
}

/** The module behind `dist`. Returns false, and says why, if this machine cannot build it. */
export function buildComm() {
  if (!hasMpi() || findProgram('cmake') === undefined) {
    console.error(`Not building the comm module: ${hasMpi() ? 'cmake' : "MPI's mpicxx"} is not on the PATH.`);
    return false;
  }
  if (attemptComm()) return true;
  console.error('The comm module did not build. It needs the headers of MPI, which Debian has in libopenmpi-dev.');
  process.exit(1);
}
