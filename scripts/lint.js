// Runs every formatter, linter and type check, or those named, and reports all that fail.
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { attempt, packageProgram, root } from './commands.js';
import { installPackages } from './targets.js';

/** @param {string[]} patterns */
function listFiles(patterns) {
  const args = ['ls-files', '--cached', '--others', '--exclude-standard', '--', ...patterns];
  const names = execFileSync('git', args, { cwd: root, encoding: 'utf8' }).split('\n');
  return names.filter((name) => name !== '' && existsSync(join(root, name)));
}

/** The folders that MPI's compiler would search. A test builds its own source with that, so CMake has no record of it. */
function mpiHeaders() {
  const command = spawnSync('mpicxx', ['-show'], { encoding: 'utf8' }).stdout ?? '';
  return command.match(/(?<= -I)\S+/g) ?? [];
}

/** The addon's flags are simple enough to state. CMake records those of everything else. */
function tidyCommands() {
  const addonFlags = [
    '-std=c++20',
    '-Inative',
    '-DNAPI_VERSION=8',
    '-DNAPI_CPP_EXCEPTIONS',
    '-DHALFCORE_BUILD_ID="id"',
  ];
  /** @type {{ file: string, command: string }[]} */
  const database = JSON.parse(readFileSync(join(root, 'out/compile_commands.json'), 'utf8'));
  // nvcc may be a wrapper, far from its headers, so they are taken from a file that CMake builds with them.
  const cudaUser = database.find(({ file }) => file.endsWith('test/cuda/faulty_runtime.cc'));
  const headers = [
    join(dirname(process.execPath), '../include/node'),
    ...(cudaUser?.command.match(/(?<= -isystem )\S+/g) ?? []),
    'node_modules/node-addon-api',
    ...mpiHeaders(),
  ];
  const flags = [...addonFlags, ...headers.flatMap((folder) => ['-isystem', folder])];
  // The stand-in needs NCCL's header, which only its test fetches.
  return listFiles(['*.cc', ':!test/dist/nccl/stand_in.cc']).map((file) => {
    const isRecorded = database.some((entry) => entry.file === join(root, file));
    return [
      '--quiet',
      file,
      ...(isRecorded ? ['-p', 'out', '--extra-arg=-Wno-unknown-warning-option'] : ['--', ...flags]),
    ];
  });
}

async function clangTidy() {
  if (!existsSync(join(root, 'out/compile_commands.json'))) {
    console.error('clang-tidy needs the flags that CMake records: run `npm run build` first.');
    return false;
  }
  const waiting = tidyCommands();
  let clean = true;
  const work = async () => {
    for (let args = waiting.pop(); args !== undefined; args = waiting.pop()) {
      await promisify(execFile)('clang-tidy', args, { cwd: root, maxBuffer: 2 ** 26 }).catch((error) => {
        console.error(error.stdout || error.message);
        clean = false;
      });
    }
  };
  await Promise.all(Array.from({ length: Number(process.env.JOBS ?? availableParallelism()) }, work));
  return clean;
}

// Vision and the programs import the library's declarations, so it comes first.
const PROJECTS = ['tsconfig.json', 'tsconfig.vision.json', 'tsconfig.programs.json', 'tsconfig.scripts.json'];

/** @type {Record<string, () => boolean | Promise<boolean>>} */
const CHECKS = {
  biome: () => attempt(packageProgram('biome'), ['ci', '--error-on-warnings']),
  tsc: () => PROJECTS.map((project) => attempt(packageProgram('tsc'), ['-p', project])).every(Boolean),
  'clang-format': () =>
    attempt('clang-format', ['--dry-run', '--Werror', ...listFiles(['*.h', '*.cc', '*.cu', '*.cuh'])]),
  'clang-tidy': clangTidy,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CHECKS);
const unknown = names.find((name) => !Object.hasOwn(CHECKS, name));
if (unknown !== undefined) {
  console.error(`There is no check '${unknown}'. The checks are ${Object.keys(CHECKS).join(', ')}.`);
  process.exit(2);
}
installPackages();
for (const name of names) {
  const startedAt = performance.now();
  const clean = await CHECKS[name]?.();
  console.log(`${name}: ${clean ? 'clean' : 'FAILED'} (${Math.round((performance.now() - startedAt) / 1000)} s)`);
  if (!clean) process.exitCode = 1;
}
