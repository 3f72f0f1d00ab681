// An empty project outside the checkout, which installs halfcore as a user would.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { packageProgram, root } from '../../scripts/commands.js';

export const BINARIES = `prebuilds/${process.platform}-${process.arch}`;

export class Consumer {
  readonly installed: string;

  constructor(readonly folder: string) {
    this.installed = join(folder, 'node_modules/halfcore');
    mkdirSync(folder);
    this.write('package.json', '{ "type": "module", "private": true }');
  }

  write(name: string, text: string): void {
    writeFileSync(join(this.folder, name), text);
  }

  attempt(command: string, args: string[], env = {}) {
    // What an enclosing npm set would point the inner one back at the checkout.
    const inherited = Object.entries(process.env).filter(
      ([key]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(key),
    );
    const options = { cwd: this.folder, env: { ...Object.fromEntries(inherited), ...env }, maxBuffer: 2 ** 26 };
    return spawnSync(command, args, { ...options, encoding: 'utf8' });
  }

  /** Checks that the command succeeds, and returns its output. */
  run(command: string, args: string[], env = {}): string {
    const { status, stdout, stderr } = this.attempt(command, args, env);
    expect(status, `${command} ${args.join(' ')}\n${stdout}\n${stderr}`).toBe(0);
    return stdout;
  }

  /** Packs the checkout into this folder. */
  pack(): { filename: string; size: number; files: { path: string }[] } {
    return Object.values(JSON.parse(this.run('npm', ['pack', '--json', root])))[0];
  }

  /** The README's first example runs with no other program on the PATH, and compiles both ways. */
  expectToWork(): void {
    const [, example] = readFileSync(join(root, 'README.md'), 'utf8').match(/```js\n(.*?)```/s);
    this.write('example.js', example);
    expect(this.run(process.execPath, ['example.js'], { PATH: '' }).trim()).toBe(example.match(/→ (.*)/)[1]);

    // Strict TypeScript wants the types of a function's parameters.
    const typed = example.replace('(images, labels) =>', "(images: hc.Tensor, labels: hc.Tensor<'int32'>) =>");
    this.write('typed.ts', `${typed}\n// @ts-expect-error The types are not any.\nimages.noSuchOp();`);
    for (const [module, moduleResolution] of [
      ['nodenext', 'nodenext'],
      ['preserve', 'bundler'],
    ]) {
      const compilerOptions = { module, moduleResolution, target: 'es2022', strict: true, noEmit: true, types: [] };
      this.write('tsconfig.json', JSON.stringify({ compilerOptions, files: ['typed.ts'] }));
      this.run(packageProgram('tsc'), []);
    }
  }
}
