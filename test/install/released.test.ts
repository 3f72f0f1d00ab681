// Programs written against a release keep working. This needs the repository's history.
import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageProgram, root } from '../../scripts/commands.js';
import { Consumer } from '../support/consumer.ts';
import { useFolder } from '../support/files.ts';

const RELEASE = '1d05cf6';
const folder = useFolder();

test("the first release's examples compile and run unchanged, and today's resume the runs that they save", {
  timeout: 1_800_000,
}, () => {
  const project = new Consumer(folder.path('released'));
  project.run('npm', ['install', '--ignore-scripts', `./${project.pack().filename}`]);
  for (const name of ['sharp', '@types'])
    symlinkSync(join(root, 'node_modules', name), join(project.folder, 'node_modules', name));
  execFileSync('git', ['archive', '--output', folder.path('released.tar'), RELEASE, 'examples', 'tsconfig.base.json'], {
    cwd: root,
  });
  project.run('tar', ['xf', folder.path('released.tar')]);
  project.write('tsconfig.json', readFileSync(join(root, 'tsconfig.programs.json'), 'utf8'));
  project.run(packageProgram('tsc'), []);

  for (const name of ['detector', 'retinanet', 'unet', 'yolov2', 'efficientdet']) {
    const program = `compiled/examples/${name}/main.js`;
    const flags = ['--steps', '6', '--batch', '2', '--held-out', '2', '--save', `runs/${name}`];
    expect(project.run(process.execPath, [program, ...flags])).toMatch(/held-out/);
    expect(project.run(process.execPath, [join(root, program), ...flags, '--resume'])).toMatch(/held-out/);
  }
  for (const name of ['resnet', 'fashion-mnist', 'accuracy']) {
    expect(project.run(process.execPath, [`compiled/examples/${name}/main.js`, '--help'])).toContain('--');
  }
});
