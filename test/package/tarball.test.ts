import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { ResNet } from 'halfcore/vision';
import { beforeAll, describe, expect, test } from 'vitest';
import { packageProgram, root } from '../../scripts/commands.js';
import { BINARIES, Consumer } from '../support/consumer.ts';
import { useFolder } from '../support/files.ts';
import { writeVoc } from '../vision/scenes.ts';
import { testBuildingOn } from './building-on.ts';

const folder = useFolder();
let project: Consumer;
let tarball: ReturnType<Consumer['pack']>;
const info = () => project.attempt('npx', ['--offline', 'halfcore', 'info']);

beforeAll(() => {
  project = new Consumer(folder.path('project'));
  tarball = project.pack();
  const noDownload = ['--offline', `--cache=${folder.path('empty-cache')}`];
  project.run('npm', ['install', '--ignore-scripts', ...noDownload, `./${tarball.filename}`]);
}, 1_800_000);

test('the tarball is under 30 MB, and has the binaries but no tests', () => {
  const paths = tarball.files.map(({ path }) => path);
  expect(tarball.size).toBeLessThan(30e6);
  expect(paths).toEqual(expect.arrayContaining(['LICENSE', 'README.md', `${BINARIES}/halfcore.node`]));
  expect(paths.includes(`${BINARIES}/halfcore_cuda.so`)).toBe(existsSync(join(root, 'out/halfcore_cuda.so')));
  expect(paths.filter((path) => /^(test|out|build|src)\//.test(path))).toEqual([]);
});

test('it works with no compiler, no download and no install script', () => {
  project.expectToWork();
  expect(project.run('npx', ['--offline', 'halfcore', 'check', 'matmul'])).toMatch(/3 passed, 0 failed/);
});

test('its install script finds the binary, and builds no addon', () => {
  project.run('npm', ['rebuild', 'halfcore']);
  expect(existsSync(join(project.installed, 'build'))).toBe(false);
});

testBuildingOn(() => project);

describe("the docs' program that fine-tunes a detector", () => {
  const [, program] = readFileSync(join(root, 'docs/vision.md'), 'utf8').match(/```ts program\n(.*?)```/s);
  const hub = () => ({ HF_HUB_CACHE: folder.path('hub'), HF_HUB_OFFLINE: '1' });

  test('has at most 25 lines of strict TypeScript, and names the optional package that it lacks', async () => {
    expect(program.trimEnd().split('\n').length).toBeLessThanOrEqual(25);
    project.write('tune.ts', program.replace('[384, 288]', '[96, 64]').replace('steps: 700', 'steps: 5'));
    const compilerOptions = { module: 'nodenext', target: 'es2022', strict: true, types: [] };
    project.write('tsconfig.json', JSON.stringify({ compilerOptions, files: ['tune.ts'] }));
    project.run(packageProgram('tsc'), []);
    await writeVoc(folder, 'project/BCCD', { trainval: 8, test: 4 });
    expect(project.attempt(process.execPath, ['tune.js'], hub()).stderr).toContain('run `npm install fast-xml-parser`');
  });

  test('runs with the optional packages', async () => {
    for (const name of ['sharp', '@huggingface', 'fast-xml-parser'])
      symlinkSync(join(root, 'node_modules', name), join(project.folder, 'node_modules', name));
    const cache = 'hub/models--timm--resnet18.a1_in1k';
    folder.write(`${cache}/refs/main`, 'abc');
    await hc.io.save(folder.write(`${cache}/snapshots/abc/model.safetensors`, ''), new ResNet(18).stateDict());
    expect(project.run(process.execPath, ['tune.js'], hub())).toMatch(/^mAP@0.5 0\.\d+/);
    expect(existsSync(join(project.folder, 'detector.safetensors'))).toBe(true);
  });
});

test('info says why there is no CUDA, if the module is damaged or not there', () => {
  const module = join(project.installed, BINARIES, 'halfcore_cuda.so');
  writeFileSync(module, 'damaged');
  expect(info().stdout).toMatch(/No CUDA +the CUDA module did not load: .*halfcore_cuda.so/);
  rmSync(module);
  expect(info().stdout).toMatch(/No CUDA +the CUDA module is not built.*npm rebuild halfcore/);
});

test('an addon that is damaged or not there says so, and what to do', () => {
  const addon = join(project.installed, BINARIES, 'halfcore.node');
  writeFileSync(addon, 'damaged');
  expect(info()).toMatchObject({ status: 1, stderr: expect.stringMatching(/npm rebuild halfcore.*halfcore.node/s) });
  rmSync(addon);
  const { status, stderr } = project.attempt(process.execPath, ['--input-type=module', '-e', "import 'halfcore'"]);
  expect(status).toBe(1);
  expect(stderr).toMatch(/did not load on .*C\+\+ compiler.*npm rebuild halfcore/s);
});
