// Builds what is missing, then runs the suite on everything that this machine has, and says what it left out.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { readLog } from '../test/simulator/log.js';
import { unreachedKernels } from './build-products.js';
import { attempt, findProgram, packageProgram, root } from './commands.js';
import { buildAddon, buildComm, buildCuda, buildDist, buildPrograms, findNvcc, installPackages } from './targets.js';

const USAGE = `Usage: npm test -- [--require-all] [words from the names of the runs to make]

  --require-all  Fails if anything is left out that installing a program would let it run`;

const KERNEL_FOLDERS = ['ops', 'cases'];
const DEVICE_FOLDERS = [
  ...KERNEL_FOLDERS,
  'autograd',
  'compile',
  'nn',
  'optim',
  'amp',
  'io',
  'memory',
  'misuse',
  'stress',
  'cli',
  'models',
];
/** Each of these has a run, or a command, of its own. */
const OTHER_FOLDERS = ['cpu', 'cuda', 'simulator', 'dist', 'package', 'install', 'pytorch', 'kit', 'nvrtc'];
/** From Debian's dataset-fashion-mnist. */
const FASHION_MNIST = '/usr/share/datasets/fashion-mnist';
const NVRTC = process.env.HALFCORE_NVRTC || `${process.env.CUDA_HOME || '/usr/local/cuda'}/lib64/libnvrtc.so.13`;

/**
 * One vitest process, which tests one device.
 * @typedef {object} Run
 * @property {string} name
 * @property {string[]} folders
 * @property {Record<string, string>} env
 * @property {string} [reaches] An architecture, each of whose kernels the run must launch on the simulator.
 * @property {string | false} [lacksProgram] Why it cannot run, if an install would mend that.
 * @property {string | false} [lacksHardware]
 */

/** @param {Record<string, string>} env */
function environmentWith(env) {
  const { HALFCORE_SIM, HALFCORE_CPU, HALFCORE_DEVICE, ...inherited } = process.env;
  return { ...inherited, ...env };
}

/** @param {Record<string, string>} env */
function machineReport(env) {
  const args = [join(root, 'dist/cli/main.js'), 'info', '--json'];
  return JSON.parse(spawnSync(process.execPath, args, { env: environmentWith(env), encoding: 'utf8' }).stdout);
}

/** @returns {Run[]} */
function planRuns() {
  const onCpu = { HALFCORE_DEVICE: 'cpu' };
  const quick = { HALFCORE_SUITE: 'quick' };
  const truncating = { HALFCORE_SIM_TRUNCATE: '1' };
  const { cpu, gpus, cudaProblems, error } = machineReport(onCpu);
  if (error !== undefined) throw new Error(error);
  const lacking = (/** @type {string} */ name) => findProgram(name) === undefined && `${name} is not on the PATH`;
  const lacksSimulator = findNvcc() === undefined ? lacking('nvcc') : lacking('cmake');
  const lacksMpi = lacking('mpirun') || lacking('mpicxx') || lacking('cmake');
  const folders = readdirSync(join(root, 'test')).filter((folder) => !OTHER_FOLDERS.includes(folder));
  const narrowerSets = ['avx512', 'avx2', 'portable'].filter((set) => set !== cpu.instructionSet);
  return [
    { name: `cpu ${cpu.instructionSet}`, folders, env: onCpu },
    ...narrowerSets.map((set) => ({
      name: `cpu ${set}`,
      folders: KERNEL_FOLDERS,
      env: { ...onCpu, ...quick, HALFCORE_CPU: set },
      lacksHardware: machineReport({ ...onCpu, HALFCORE_CPU: set }).error,
    })),
    { name: 'package', folders: ['package'], env: onCpu },
    { name: 'cpu build', folders: ['cpu'], env: onCpu, lacksProgram: lacking('qemu-x86_64') },
    { name: 'ranks', folders: ['dist'], env: onCpu, lacksProgram: lacksMpi },
    {
      name: 'simulator ranks',
      folders: ['dist/routes'],
      env: { ...truncating, HALFCORE_SIM: 'sm_80' },
      lacksProgram: lacksMpi || lacksSimulator,
    },
    { name: 'simulator checks', folders: ['simulator', 'cuda'], env: onCpu, lacksProgram: lacksSimulator },
    {
      name: 'simulator nvrtc',
      folders: ['nvrtc'],
      env: { HALFCORE_SIM: 'sm_80' },
      lacksProgram: lacksSimulator || (!existsSync(NVRTC) && `there is no ${NVRTC}; set HALFCORE_NVRTC`),
    },
    {
      name: 'kit',
      folders: ['kit'],
      env: onCpu,
      lacksProgram: lacksSimulator || lacking('xz') || (!existsSync(FASHION_MNIST) && `there is no ${FASHION_MNIST}`),
    },
    {
      name: 'simulator sm_90 ops',
      folders: ['ops'],
      env: { HALFCORE_SIM: 'sm_90', HALFCORE_SIM_ALL_RACES: '1' },
      reaches: '90a',
      lacksProgram: lacksSimulator,
    },
    {
      name: 'simulator sm_90',
      folders: DEVICE_FOLDERS.filter((folder) => folder !== 'ops'),
      env: { ...quick, ...truncating, HALFCORE_SIM: 'sm_90', HALFCORE_EXACT_ALLOCATIONS: '0' },
      lacksProgram: lacksSimulator,
    },
    ...['sm_75', 'sm_80', 'sm_86', 'sm_120'].map((profile) => ({
      name: `simulator ${profile}`,
      folders: KERNEL_FOLDERS,
      env: { ...quick, ...(profile === 'sm_86' ? {} : truncating), HALFCORE_SIM: profile },
      reaches: profile === 'sm_75' ? '75' : '80',
      lacksProgram: lacksSimulator,
    })),
    {
      name: 'gpu',
      folders: DEVICE_FOLDERS,
      env: { HALFCORE_DEVICE: 'cuda' },
      lacksHardware: gpus.length === 0 && cudaProblems.join('; '),
    },
  ];
}

/** @param {Run} run */
function execute({ folders, env, reaches }) {
  const scratch = mkdtempSync(join(tmpdir(), 'halfcore-test-'));
  const report = join(scratch, 'report.json');
  const reporters = ['--reporter=minimal', '--reporter=json', `--outputFile.json=${report}`];
  const args = ['run', ...reporters, '--maxWorkers=100%', ...folders.map((folder) => `test/${folder}/`)];
  const log = join(scratch, 'launches.jsonl');
  const settings = reaches === undefined ? env : { ...env, HALFCORE_SIM_LOG: log };
  const succeeded = attempt(packageProgram('vitest'), args, { env: environmentWith(settings) });
  const unreached = reaches === undefined ? [] : unreachedKernels(reaches, readLog(log).launches);
  for (const symbol of unreached) console.error(`No test launched ${symbol}`);
  const {
    numPassedTests = 0,
    numFailedTests = 0,
    numPendingTests = 0,
  } = existsSync(report) ? JSON.parse(readFileSync(report, 'utf8')) : {};
  rmSync(scratch, { recursive: true });
  // A crash, or a file that does not load, fails no single test.
  const failed = unreached.length + (succeeded ? 0 : Math.max(1, numFailedTests));
  return { passed: numPassedTests, failed, skipped: numPendingTests };
}

/** @param {number} count */
const mentionSkipped = (count) => (count > 0 ? `, ${count} skipped` : '');

const options = /** @type {const} */ ({ 'require-all': { type: 'boolean' }, help: { type: 'boolean' } });
const { values, positionals } = parseArgs({ options, allowPositionals: true });
if (values.help) {
  console.log(USAGE);
  process.exit(0);
}
installPackages();
buildDist();
buildPrograms();
buildAddon();
buildCuda();
buildComm();

const planned = planRuns();
const runs = planned.filter(({ name }) => positionals.length === 0 || positionals.some((word) => name.includes(word)));
if (runs.length === 0) {
  console.error(`No run matches. They are: ${planned.map(({ name }) => name).join(', ')}.`);
  process.exit(2);
}
const totals = { passed: 0, failed: 0, skipped: 0 };
const summary = runs.map((run) => {
  const label = run.name.padEnd(21);
  if (run.lacksProgram && values['require-all']) {
    totals.failed++;
    return `${label}FAILED to run: ${run.lacksProgram}`;
  }
  if (run.lacksProgram || run.lacksHardware) return `${label}left out: ${run.lacksProgram || run.lacksHardware}`;
  console.log(`\n== ${run.name}`);
  const startedAt = performance.now();
  const { passed, failed, skipped } = execute(run);
  totals.passed += passed;
  totals.failed += failed;
  totals.skipped += skipped;
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  return `${label}${failed > 0 ? `FAILED ${failed}` : 'ok'}: ${passed} tests in ${seconds} s${mentionSkipped(skipped)}`;
});
console.log(
  `\n${summary.join('\n')}\n\n${totals.passed} passed, ${totals.failed} failed${mentionSkipped(totals.skipped)}`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
