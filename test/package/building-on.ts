// What the author of a package, or of a service, does with an installed halfcore.
import { cpSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
import { describe, expect, test } from 'vitest';
import { packageProgram, root } from '../../scripts/commands.js';
import type { Consumer } from '../support/consumer.ts';

/** Statements that each export something whose type the compiler must infer, and so must be able to name. */
function exportsOfEverything(namespace: object, path: string): string[] {
  return Object.entries(namespace).flatMap(([name, value]) => {
    const member = `${path}.${name}`;
    if (typeof value !== 'function') return exportsOfEverything(value, member);
    const isClass = /^class\b/.test(String(value));
    return [member, ...(isClass ? [`membersOf(${member})`] : [`partsOf(${member})`])];
  });
}

const PREAMBLE = `import * as hc from 'halfcore';
import * as vision from 'halfcore/vision';
declare function partsOf<A extends unknown[], R>(call: (...inputs: A) => R): [A, R];
declare function membersOf<T>(type: abstract new (...inputs: never) => T): { [K in keyof T]: T[K] };
export const best = <D extends hc.NumericType>(x: hc.Tensor<D>) => [x.topk(1), x.sort(), x.sum(), x.split([1, 2]), x.data()];
export const loaded = () => hc.io.load('weights.pth');
`;

export function testBuildingOn(projectOf: () => Consumer): void {
  const node = (...args: string[]) => projectOf().attempt(process.execPath, args);

  test('a package with declarations can export whatever the library takes or returns', () => {
    const project = projectOf();
    const values = [...exportsOfEverything(hc, 'hc'), ...exportsOfEverything(vision, 'vision')];
    expect(values.length).toBeGreaterThan(600);
    project.write(
      'library.ts',
      PREAMBLE + values.map((value, index) => `export const e${index} = ${value};`).join('\n'),
    );
    const compilerOptions = {
      module: 'nodenext',
      target: 'es2022',
      strict: true,
      types: [],
      declaration: true,
      outDir: 'built',
    };
    project.write('tsconfig.json', JSON.stringify({ compilerOptions, files: ['library.ts'] }));
    project.run(packageProgram('tsc'), []);
    expect(readFileSync(join(project.folder, 'built/library.d.ts'), 'utf8')).not.toContain('halfcore/dist');
  });

  test('objects of a second copy get an error that names both, wherever they are mixed', () => {
    const project = projectOf();
    const second = join(project.folder, 'node_modules/layers/node_modules/halfcore');
    cpSync(project.installed, second, { recursive: true, filter: (path) => !path.endsWith('.so') });
    project.write('node_modules/layers/index.mjs', "export * from 'halfcore';");
    project.write(
      'mixed.js',
      `import * as hc from 'halfcore';
      import * as other from 'layers/index.mjs';
      const layer = new other.nn.Linear(1, 1);
      const mixes = [
        () => Object.assign(new hc.nn.Module(), { layers: [layer] }).parameters(),
        () => new hc.nn.Sequential(layer).parameters(),
        () => hc.ones([1]).add(other.ones([1])),
        () => layer.forward(hc.ones([1, 1])),
        () => new hc.optim.SGD(layer.parameters()),
        () => new hc.optim.StepLR(new other.optim.SGD(layer.parameters()), 1),
        () => hc.compile((x) => x.neg())(other.ones([1])),
        () => hc.compile(() => other.ones([1]))(),
      ];
      console.log(JSON.stringify(mixes.map((mix) => { try { mix(); } catch (error) { return error.message; } })));`,
    );
    const messages = JSON.parse(project.run(process.execPath, ['mixed.js']));
    expect(messages).toHaveLength(8);
    for (const message of messages) {
      for (const part of [`${project.installed}/`, `${second}/`, 'peer dependency']) expect(message).toContain(part);
    }
  });

  describe.each([
    ['esm', 'mjs'],
    ['cjs', 'cjs'],
  ])('bundled by esbuild as %s', (format, extension) => {
    function bundleAndRun(...flags: string[]) {
      projectOf().write('app.js', "import('halfcore').then((hc) => console.log(hc.ones([3]).sum().item()));");
      const output = `bundled/deep/app.${extension}`;
      const args = ['app.js', '--bundle', '--platform=node', `--format=${format}`, `--outfile=${output}`, ...flags];
      projectOf().run(packageProgram('esbuild'), args);
      return node(output);
    }

    test('it says what to mark external', () =>
      expect(bundleAndRun().stderr).toContain('--external:halfcore for esbuild'));
    test('it works once that is done', () => expect(bundleAndRun('--external:halfcore').stdout).toBe('3\n'));
  });

  test("the docs' commands make a small runtime, which reads PyTorch's files", () => {
    const project = projectOf();
    const [, commands] = readFileSync(join(root, 'docs/serving.md'), 'utf8').match(/```sh runtime\n(.*?)```/s);
    project.run('sh', ['-ec', commands]);
    const deployed = join(project.folder, 'deploy');
    const files = readdirSync(deployed, { recursive: true }).map((name) => statSync(join(deployed, name)));
    expect(files.reduce((bytes, file) => bytes + (file.isFile() ? file.size : 0), 0)).toBeLessThan(7e6);
    const weights = JSON.stringify(join(root, 'test/io/torch/zip.pth'));
    project.write(
      'deploy/app.mjs',
      `import * as hc from 'halfcore';
      console.log(import.meta.resolve('halfcore').includes('/deploy/'), (await hc.io.load(${weights}))['views.0'].sum().item());`,
    );
    expect(project.run(process.execPath, ['deploy/app.mjs'])).toBe('true 108\n');
  });
}
