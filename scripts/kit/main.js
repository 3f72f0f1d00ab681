// The GPU kit's program, which `run` starts.
import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { root } from '../commands.js';
import { planRun } from './plan.js';
import { Results, runPhases } from './steps.js';

const USAGE = `Usage: run [options] [filter]

Runs the suite, the NCCL check and the benchmarks on the GPU.

  filter             a regular expression for the steps' names, such as 'ops/conv', '^bench' or 'nccl';
                     '^plans' times every plan of each product, which a whole run leaves out
  --list             print the steps' names, and stop
  --rows <regex>     benchmark only the rows that match
  --results <folder> where summary.txt, log.txt and results.jsonl go; halfcore-results by default
  --seconds <n>      the whole run's limit; 450 by default
  --file-seconds <n> one test file's limit; 90 by default
  --cpu              use the CPU, to try the kit without a GPU

The benchmarks are compared with PyTorch if HALFCORE_PYTHON, or else python3, has it.`;

const PROBE_SECONDS = 40;
const DESCRIBE_DEVICE = `
  const hc = await import('halfcore');
  const { describeDevice } = await import('#diagnostics');
  try {
    hc.tensor([1]).add(1).item();
    const gpus = hc.defaultDevice() === 'cpu' ? 0 : hc.devices().length - 1;
    console.log(JSON.stringify({ ...describeDevice(hc.defaultDevice()), gpus }));
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }`;
const FIND_PYTORCH = `
import importlib.util, pathlib
nccl = pathlib.Path(importlib.util.find_spec("torch").origin).parents[1] / "nvidia/nccl/lib/libnccl.so.2"
print(nccl if nccl.exists() else "")`;

/** @type {(message: string) => never} */
function refuse(message) {
  console.error(message);
  process.exit(2);
}

function readArguments() {
  try {
    const { values, positionals } = parseArgs({
      allowPositionals: true,
      options: {
        list: { type: 'boolean' },
        rows: { type: 'string' },
        results: { type: 'string', default: 'halfcore-results' },
        seconds: { type: 'string', default: '450' },
        'file-seconds': { type: 'string', default: '90' },
        cpu: { type: 'boolean' },
        help: { type: 'boolean' },
      },
    });
    const duration = (/** @type {'seconds' | 'file-seconds'} */ name) => {
      if (Number(values[name]) > 0 && Number(values[name]) <= 86_400) return Number(values[name]);
      throw new Error(`--${name} must be above 0 and at most 86400, got '${values[name]}'`);
    };
    const filter = new RegExp(positionals.join('|'));
    return { ...values, filter, seconds: duration('seconds'), fileSeconds: duration('file-seconds') };
  } catch (error) {
    return refuse(`${/** @type {Error} */ (error).message}\n\n${USAGE}`);
  }
}

/** @type {(command: string, args: string[]) => import('node:child_process').SpawnSyncReturns<string>} */
const probe = (command, args) =>
  spawnSync(command, args, { cwd: root, encoding: 'utf8', timeout: 1000 * PROBE_SECONDS, killSignal: 'SIGKILL' });

const given = readArguments();
const names = planRun(given, { gpus: 0, hasPytorch: false }).flatMap(({ steps }) => steps.map(({ name }) => name));
if (names.length === 0) refuse(`No step's name matches ${given.filter}. --list prints them.`);
if (given.help || given.list) {
  console.log(given.help ? USAGE : names.join('\n'));
  process.exit(0);
}

process.env.HALFCORE_DEVICE = given.cpu ? 'cpu' : 'cuda';
process.env.HALFCORE_PYTHON ??= 'python3';
process.env.NO_COLOR = '1';
const described = probe(process.execPath, ['--input-type=module', '--eval', DESCRIBE_DEVICE]);
if (described.status !== 0) {
  const cause = described.error?.message ?? described.stderr.trim();
  refuse(`The device does not work: ${cause}${given.cpu ? '' : '\nTo try the kit without a GPU, add --cpu.'}`);
}
const { name, architecture, gpus } = JSON.parse(described.stdout);
const pytorch = probe(process.env.HALFCORE_PYTHON, ['-c', FIND_PYTORCH]);
const host = { gpus, hasPytorch: pytorch.status === 0, nccl: pytorch.stdout?.trim() };

const results = new Results(resolve(given.results));
results.say(`${name} (${architecture}); GPUs: ${gpus}; Node ${process.versions.node}`);
if (!host.hasPytorch) results.say(`No comparison with PyTorch: ${process.env.HALFCORE_PYTHON} lacks it.`);
await runPhases(planRun(given, host), given.seconds, results);
results.say(`${results.allPassed ? 'Passed' : 'FAILED'} in ${process.uptime().toFixed(0)} s. See ${results.folder}`);
process.exit(results.allPassed ? 0 : 1);
