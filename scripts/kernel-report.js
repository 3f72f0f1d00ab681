// Runs a program on the simulator, and prints each kernel's counters beside what ptxas says of it.
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { collectLog } from '../test/simulator/log.js';
import { buildProducts } from './build-products.js';
import { attempt, root } from './commands.js';
import { buildAddon, buildCuda, buildDist, installPackages } from './targets.js';

/** @import { Launch } from '../test/simulator/log.js' */

const USAGE = `Usage: npm run kernel-report -- [--filter <regex>] [--json] [program.js [-- its arguments]]

With no program, it runs small cases that between them reach every kernel. HALFCORE_SIM picks the card (sm_90 by
default), and the simulator's other settings apply. docs/simulator.md explains the columns.`;

const EVERY_KERNEL = join(root, 'test/cuda/programs/every-kernel.js');

function readArguments() {
  try {
    const { values, positionals } = parseArgs({
      allowPositionals: true,
      options: { filter: { type: 'string', default: '' }, json: { type: 'boolean' }, help: { type: 'boolean' } },
    });
    return { ...values, filter: new RegExp(values.filter), program: positionals };
  } catch (error) {
    console.error(`${/** @type {Error} */ (error).message}\n\n${USAGE}`);
    return process.exit(2);
  }
}

/** Spilled bytes by architecture and symbol. */
function readSpills() {
  const kernels = buildProducts().flatMap((product) => product.kernels);
  return new Map(kernels.map((one) => [`${Number.parseInt(one.architecture, 10)} ${one.symbol}`, one.spillBytes]));
}

/** @param {string} kernel A demangled signature. */
function shortName(kernel) {
  const dtypes = ['f16', 'bf16', 'f32', 'i32', 'i64', 'u8', 'bool'];
  return kernel
    .replace(/\(halfcore::DType\)(\d)/g, (_, index) => `${dtypes[index]}`)
    .replace(/^void |(\w+|\(anonymous namespace\))::/g, '')
    .replace(/(?<=<|, )\(\w+\)/g, '')
    .replace(/\(.*/, '');
}

/**
 * One row for each kernel, with the counters of its launches summed. Blocks and shared memory can differ from launch to
 * launch, so the row has those of the launch with the lowest occupancy.
 * @param {Launch[]} launches
 */
function summarise(launches) {
  const spills = readSpills();
  const rows = [...new Set(launches.map(({ symbol }) => symbol))].map((symbol) => {
    const own = launches.filter((launch) => launch.symbol === symbol);
    const worst = own.reduce((a, b) => (b.occupancy < a.occupancy ? b : a));
    /** @type {Record<string, number>} */
    const counters = {};
    for (const [name, count] of own.flatMap((launch) => Object.entries(launch.counters ?? {}))) {
      counters[name] = (counters[name] ?? 0) + count;
    }
    const { registers, sharedBytes, stackBytes, occupancy, architecture } = worst;
    const resources = { registers, sharedBytes, stackBytes, spillBytes: spills.get(`${architecture} ${symbol}`) };
    return { kernel: shortName(worst.kernel), symbol, launches: own.length, ...resources, occupancy, counters };
  });
  return rows.sort((a, b) => a.kernel.localeCompare(b.kernel, 'en', { numeric: true }));
}

/** @param {ReturnType<typeof summarise>[number]} row */
function cellsOf(row) {
  const sum = (/** @type {RegExp} */ names) =>
    Object.entries(row.counters).reduce((total, [name, count]) => total + (names.test(name) ? count : 0), 0);
  const traffic = (/** @type {string} */ access) => {
    const [bytes, sectors] = [sum(RegExp(`${access}Bytes`)), sum(RegExp(`${access}Sectors`))];
    const used = sectors === 0 ? '-' : `${Math.round((100 * bytes) / (32 * sectors))}%`;
    return [
      [`${access.toLowerCase()} B`, bytes],
      ['sectors', sectors],
      ['used', used],
    ];
  };
  const resources = [
    ['launches', row.launches],
    ['regs', row.registers],
    ['shared B', row.sharedBytes],
    ['stack B', row.stackBytes],
    ['spill B', row.spillBytes ?? '?'],
    ['occupancy', `${Math.round(100 * row.occupancy)}%`],
  ];
  if (Object.keys(row.counters).length === 0) return resources;
  const matrix = sum(/^matrixInstructions/);
  const work = [
    ['conflicts', sum(/Conflicts/)],
    ['matrix', matrix],
    ['other', sum(/^instructions/) - matrix],
  ];
  return [...resources, ...traffic('Load'), ...traffic('Store'), ...work];
}

/** @param {ReturnType<typeof summarise>} rows */
function printTable(rows) {
  if (rows[0] === undefined) return;
  const heading = [...cellsOf(rows[0]).map(([title]) => title), 'kernel'];
  const lines = [heading, ...rows.map((row) => [...cellsOf(row).map(([, value]) => value), row.kernel])];
  const widths = heading.map((_, column) => Math.max(...lines.map((line) => `${line[column]}`.length)));
  widths.pop();
  for (const line of lines) console.log(line.map((cell, column) => `${cell}`.padStart(widths[column] ?? 0)).join('  '));
}

const given = readArguments();
if (given.help) {
  console.log(USAGE);
  process.exit(0);
}
installPackages();
buildDist();
buildAddon();
if (!buildCuda()) process.exit(1);

const profile = process.env.HALFCORE_SIM || 'sm_90';
const cwd = process.env.INIT_CWD ?? process.cwd();
const [program = EVERY_KERNEL, ...args] = given.program;
const log = collectLog((settings) => {
  const env = { ...process.env, ...settings, HALFCORE_SIM: profile, HALFCORE_DEVICE: 'cuda' };
  if (attempt(process.execPath, [resolve(cwd, program), ...args], { cwd, env, stdio: ['ignore', 2, 2] })) return;
  console.error(`${program} failed. The report covers what ran before that.`);
  process.exitCode = 1;
});
const kernels = summarise(log.launches).filter(({ kernel }) => given.filter.test(kernel));
const mallocs = log.mallocs.filter(({ call }) => call === 'cudaMalloc').length;
const totals = { launches: log.launches.length, mallocs, waits: log.waits.length };
// Freeing waits too, and the cache is freed when a process ends.
const frees = log.waits.filter(({ call }) => call.startsWith('cudaFree')).length;
if (given.json) {
  console.log(JSON.stringify({ profile, ...totals, frees, kernels }, null, 2));
} else {
  printTable(kernels);
  console.log(`\n${kernels.length} kernels shown, on the simulated ${profile}.`);
  console.log(
    `The run made ${totals.launches} launches, ${mallocs} calls of cudaMalloc and ${totals.waits} host waits, ${frees} of them to free memory.`,
  );
}
