// Installs that compile, and outside checkers. They take minutes and need the registry and the hub: npm run test:install.
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/commands.js';
import { BINARIES, Consumer } from '../support/consumer.ts';
import { useFolder } from '../support/files.ts';

const folder = useFolder();
const TIMEOUT = 1_800_000;

/** A compiler that keeps a log, to count the builds. */
function loggingCompiler(name: string) {
  const log = folder.write(`${name}.log`, '');
  const path = folder.write(`${name}.sh`, `#!/bin/sh\necho "$@" >> '${log}'\nexec ${process.env.CXX ?? 'g++'} "$@"\n`);
  chmodSync(path, 0o755);
  const builds = () =>
    readFileSync(log, 'utf8')
      .split('\n')
      .filter((line) => line.includes('addon/addon.cc')).length;
  return { env: { CXX: path }, builds };
}

/** The README's detector, on a drawn picture and at any score. test/pytorch holds the model's results on photos. */
function expectToDetect(project: Consumer): void {
  const [, install, program] = readFileSync(join(root, 'README.md'), 'utf8').match(
    /`npm (install sharp.*?)`.*?```js program\n(.*?)```/s,
  );
  project.run('npm', [...install.split(' '), '--ignore-scripts']);
  const draw =
    "require('sharp')({ create: { width: 640, height: 480, channels: 3, background: 'teal' } }).toFile('photo.jpg')";
  project.run(process.execPath, ['--input-type=commonjs', '-e', draw]);
  project.write('detect.js', program.replace('score > 0.9', 'score > 0'));
  expect(project.run(process.execPath, ['detect.js']).match(/^\S.* \[ \d+, \d+, \d+, \d+ \]$/gm)).toHaveLength(100);
}

test('from a git URL, the last commit builds once and works', { timeout: TIMEOUT }, () => {
  const project = new Consumer(folder.path('git'));
  const compiler = loggingCompiler('git');
  project.run('npm', ['install', `git+file://${root}`], compiler.env);
  project.expectToWork();
  expectToDetect(project);
  expect(compiler.builds()).toBe(1);
});

test('where no binary fits, the tarball builds once and works', { timeout: TIMEOUT }, () => {
  const project = new Consumer(folder.path('misfit'));
  const { filename } = project.pack();
  project.run('tar', ['xzf', filename]);
  writeFileSync(join(project.folder, 'package', BINARIES, 'halfcore.node'), 'for another platform');
  project.run('tar', ['czf', filename, 'package']);
  rmSync(join(project.folder, 'package'), { recursive: true });

  const compiler = loggingCompiler('misfit');
  project.run('npm', ['install', `./${filename}`], compiler.env);
  project.expectToWork();
  expectToDetect(project);
  project.run('npm', ['rebuild', 'halfcore'], compiler.env);
  expect(compiler.builds()).toBe(1);
});

test('publint and Are the Types Wrong find nothing', { timeout: TIMEOUT }, () => {
  const project = new Consumer(folder.path('checkers'));
  const { filename } = project.pack();
  expect(project.run('npx', ['--yes', 'publint@0.3', '--strict', filename])).toMatch(/All good/);
  project.run('npx', ['--yes', '@arethetypeswrong/cli@0.18', '--profile=esm-only', filename]);
});
