// Runs the CPU's tests on an addon built with sanitizers. Each build has a copy of the project to itself, in .cache/.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, packageProgram, root, run } from './commands.js';
import { buildDist, buildPrograms, installPackages } from './targets.js';

const TESTS = ['ops/', 'cases/', 'autograd/', 'optim/', 'amp/', 'io/', 'misuse/', 'stress/', 'compile/'];
const COPIED = [
  'native',
  'dist',
  'scripts',
  'test',
  'examples',
  'compiled',
  'binding.gyp',
  'package.json',
  'vitest.config.ts',
];

/** @type {Record<string, { flags: string, runtimes: string[], symbol: string, tests: string[] }>} */
const BUILDS = {
  address: {
    flags: '-fsanitize=address,undefined -fno-sanitize-recover=all',
    // Node starts without libstdc++'s exception hooks in view, and AddressSanitizer must find them.
    runtimes: ['libasan.so', 'libstdc++.so'],
    symbol: '__asan_init',
    tests: TESTS,
  },
  thread: {
    flags: '-fsanitize=thread',
    runtimes: ['libtsan.so'],
    symbol: '__tsan_init',
    tests: ['ops/', 'stress/endurance', 'compile/async', 'compile/training'],
  },
};

/** @param {string} name */
function sanitize(name) {
  const build = BUILDS[name];
  if (build === undefined)
    throw new Error(`There is no build '${name}'. There are ${Object.keys(BUILDS).join(' and ')}.`);
  const copy = join(root, '.cache', `sanitize-${name}`);
  for (const part of COPIED) {
    rmSync(join(copy, part), { recursive: true, force: true });
    cpSync(join(root, part), join(copy, part), { recursive: true, preserveTimestamps: true });
  }
  if (!existsSync(join(copy, 'node_modules'))) symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
  const flags = { CXXFLAGS: `${build.flags} -O1 -g1`, LDFLAGS: build.flags };
  run(process.execPath, ['scripts/build.js', 'addon'], { cwd: copy, env: { ...process.env, ...flags } });
  if (!readFileSync(join(copy, 'build/Release/halfcore.node')).includes(build.symbol)) {
    throw new Error(`The addon in ${copy} was built without the sanitizer.`);
  }

  // Reports go to files, so that none is lost in a child process or taken for an expected failure.
  const reports = join(copy, 'reports');
  rmSync(reports, { recursive: true, force: true });
  mkdirSync(reports);
  const common = `log_path=${reports}/report:allocator_may_return_null=1`;
  const locate = (/** @type {string} */ file) =>
    execFileSync(process.env.CXX ?? 'g++', [`-print-file-name=${file}`], { encoding: 'utf8' }).trim();
  const env = {
    LD_PRELOAD: build.runtimes.map(locate).join(':'),
    // Node frees little at exit, and its own code is not instrumented. The memory tests look for our leaks.
    ASAN_OPTIONS: `${common}:detect_leaks=0:quarantine_size_mb=8`,
    UBSAN_OPTIONS: `${common}:print_stacktrace=1`,
    TSAN_OPTIONS: `${common}:ignore_noninstrumented_modules=1`,
    HALFCORE_DEVICE: 'cpu',
    HALFCORE_SUITE: 'quick',
    HALFCORE_THREADS: '3',
  };
  const config = `import base from './vitest.config.ts';\nObject.assign(base.test.env, ${JSON.stringify(env)});\nexport default base;\n`;
  writeFileSync(join(copy, 'sanitized.config.js'), config);
  const args = [
    'run',
    '--config=sanitized.config.js',
    '--reporter=minimal',
    ...build.tests.map((path) => `test/${path}`),
  ];
  const passed = attempt(packageProgram('vitest'), args, { cwd: copy });
  const findings = readdirSync(reports)
    .map((file) => readFileSync(join(reports, file), 'utf8'))
    .filter((text) => /ERROR|runtime error|WARNING: Thread/.test(text));
  console.log(
    `${findings.join('\n')}\n${name}: the tests ${passed ? 'passed' : 'FAILED'}, with ${findings.length} reports`,
  );
  return passed && findings.length === 0;
}

installPackages();
buildDist();
buildPrograms();
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BUILDS);
process.exitCode = names.map(sanitize).every(Boolean) ? 0 : 1;
