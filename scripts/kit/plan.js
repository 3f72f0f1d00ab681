// What a run of the GPU kit consists of.
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { root } from '../commands.js';

/** Folders of test/ that need a compiler, MPI, qemu or the network, and say nothing about a GPU. */
export const FOLDERS_LEFT_OUT = ['simulator', 'cuda', 'cpu', 'dist', 'pytorch', 'types', 'package', 'install', 'docs'];

export const NCCL_CHECK = 'out/halfcore_nccl_check';

const KERNEL_TESTS = /^test\/(ops|cases)\//;
const BENCHMARK_ROWS = { matmul: '^(large )?matmul', norm: '^norm', nms: '^nms', conv: '^conv' };
const MOST_TEST_PROCESSES = 6;

/**
 * @typedef {{ gpus: number, hasPytorch: boolean, nccl?: string }} Host `nccl` is the library that PyTorch brings.
 *
 * @typedef {object} Step
 * @property {string} name
 * @property {string[]} command
 * @property {boolean} [printsReport] whether its stdout is JSON, to be kept with its result
 * @property {string} [unavailable] why this host cannot run it
 * @property {Record<number, string>} [excuses] the exit codes by which it says so itself
 *
 * @typedef {object} Phase
 * @property {Step[]} steps
 * @property {number} share of the run's time
 * @property {number} parallel how many steps run at once
 * @property {number} [stepSeconds] the most that one step may take
 */

const lacksGpu = (/** @type {Host} */ { gpus }) => (gpus === 0 ? 'it needs a GPU' : undefined);

/** @returns {Step[]} the kernels' tests first, in case time runs out */
function testSteps() {
  const paths = readdirSync(join(root, 'test'), { recursive: true, encoding: 'utf8' });
  const files = paths.filter((path) => path.endsWith('.test.ts')).map((path) => `test/${path}`);
  const vitest = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', '--maxWorkers=1'];
  return files
    .filter((file) => !FOLDERS_LEFT_OUT.some((folder) => file.startsWith(`test/${folder}/`)))
    .sort()
    .sort((a, b) => Number(KERNEL_TESTS.test(b)) - Number(KERNEL_TESTS.test(a)))
    .map((file) => ({ name: file, command: [...vitest, file] }));
}

/**
 * A process for each family, so that a fault in one costs only its own rows.
 * @param {boolean} withPytorch
 * @param {string | undefined} rows
 * @returns {Step[]}
 */
function benchmarkSteps(withPytorch, rows) {
  const rest = `^(?!${Object.values(BENCHMARK_ROWS).join('|')})`;
  return Object.entries(rows === undefined ? { ...BENCHMARK_ROWS, rest } : { rows }).map(([name, filter]) => ({
    name: `bench/${name}`,
    command: [
      process.execPath,
      'compiled/bench/main.js',
      '--json',
      ...(withPytorch ? ['--peer', 'pytorch'] : []),
      filter,
    ],
    printsReport: true,
  }));
}

/**
 * @param {Host} host
 * @param {string | undefined} rows
 * @returns {Step}
 */
function plansStep(host, rows) {
  const filter = rows === undefined ? [] : [`--rows=${rows}`];
  return {
    name: 'plans',
    command: [process.execPath, 'compiled/bench/main.js', 'plans', ...filter],
    unavailable: lacksGpu(host),
  };
}

/**
 * It uses every GPU that it finds.
 * @param {Host} host
 * @returns {Step}
 */
function ncclStep(host) {
  return {
    name: 'nccl',
    command: [join(root, NCCL_CHECK), join(root, 'out/halfcore_cuda.so'), ...(host.nccl ? [host.nccl] : [])],
    unavailable: lacksGpu(host),
    excuses: { 3: 'this host has no NCCL' },
  };
}

/**
 * @param {{ filter: RegExp, rows?: string, fileSeconds: number }} options
 * @param {Host} host
 * @returns {Phase[]}
 */
export function planRun({ filter, rows, fileSeconds }, host) {
  const parallel = Math.min(MOST_TEST_PROCESSES, Math.ceil(availableParallelism() / 2));
  const phases = [
    { steps: testSteps(), share: 4, parallel, stepSeconds: fileSeconds },
    { steps: [ncclStep(host)], share: 1, parallel: 1, stepSeconds: fileSeconds },
    { steps: benchmarkSteps(host.hasPytorch, rows), share: 5, parallel: 1 },
  ];
  // It is for tuning and takes minutes, so it runs only when asked for.
  if (filter.source.includes('plans')) phases.push({ steps: [plansStep(host, rows)], share: 5, parallel: 1 });
  return phases
    .map((phase) => ({ ...phase, steps: phase.steps.filter(({ name }) => filter.test(name)) }))
    .filter(({ steps }) => steps.length > 0);
}
