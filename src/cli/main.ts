#!/usr/bin/env node
import { parseArgs } from 'node:util';
import { messageOf, type Outcome, type Request, UsageError } from './command.js';

interface Command {
  summary: string;
  details: string;
  takesFilters: boolean;
  /** On demand, so that help and a failure to load the addon can both be reported. */
  load(): Promise<{ run(request: Request): Outcome }>;
}

const COMMANDS = new Map<string, Command>(
  Object.entries({
    info: {
      summary: 'Shows versions, the instruction set, threads and GPUs, and why CUDA is not in use',
      details: 'The exit status is 1 if the addon does not load or the device is not available.',
      takesFilters: false,
      load: () => import('./info.js'),
    },
    check: {
      summary: "Tests every kernel family on this machine's device against the CPU",
      details:
        "The reference is the CPU's portable kernels, in float32 on one thread. A compiled training step must\n" +
        'give the bits of the same step run eagerly. Paste the report into a bug report.\n' +
        'The exit status is 1 if a result is wrong or a kernel fails.',
      takesFilters: true,
      load: () => import('./check.js'),
    },
    bench: {
      summary: "Times the main kernels, and gives their share of the device's measured peak",
      details: 'Each kernel is checked first, at a small size. The exit status is 1 if that fails.',
      takesFilters: true,
      load: () => import('./bench.js'),
    },
  }),
);

const OPTIONS = `Options:
  --device <name>  cpu, cuda or cuda:N. The default is HALFCORE_DEVICE, or the first usable GPU, or the CPU.
  --json           Prints one JSON object
  -h, --help       Prints this text`;

function helpFor(name: string): string {
  const command = COMMANDS.get(name);
  if (command === undefined) {
    const list = [...COMMANDS].map(([each, { summary }]) => `  ${each.padEnd(6)} ${summary}`).join('\n');
    const statuses = 'The exit status is 0 for success, 1 for a failure, and 2 for a mistake in the command line.';
    return `Usage: halfcore <command> [options]\n\n${list}\n\n${OPTIONS}\n\n${statuses}`;
  }
  const filters = command.takesFilters ? ' [words from the names of the rows to run]' : '';
  return `Usage: halfcore ${name} [options]${filters}\n\n${command.summary}.\n${command.details}\n\n${OPTIONS}`;
}

function readArguments() {
  try {
    return parseArgs({
      options: { device: { type: 'string' }, json: { type: 'boolean' }, help: { type: 'boolean', short: 'h' } },
      allowPositionals: true,
    });
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

async function main(): Promise<boolean> {
  const { values, positionals } = readArguments();
  const [name = '', ...filters] = positionals;
  if (values.help) {
    console.log(helpFor(name));
    return true;
  }
  const command = COMMANDS.get(name);
  if (command === undefined) throw new UsageError(name ? `There is no command '${name}'.` : 'Name a command.');
  if (!command.takesFilters && filters.length > 0) throw new UsageError(`${name} does not take '${filters[0]}'.`);
  const { report, text, succeeded } = (await command.load()).run({ device: values.device, filters });
  console.log(values.json ? JSON.stringify(report, null, 2) : text);
  return succeeded;
}

try {
  process.exitCode = (await main()) ? 0 : 1;
} catch (error) {
  const misused = error instanceof UsageError;
  if (process.argv.includes('--json')) console.log(JSON.stringify({ error: messageOf(error) }, null, 2));
  console.error(misused ? `${error.message}\n\n${helpFor(process.argv[2] ?? '')}` : messageOf(error));
  process.exitCode = misused ? 2 : 1;
}
