import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { apiReference, apiSnapshot } from '../../scripts/api-reference.js';
import { packageProgram, root } from '../../scripts/commands.js';
import { useFolder } from '../support/files.ts';

const read = (name: string) => readFileSync(join(root, name), 'utf8');
const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

// A block that is not a whole program says so after its language, as in "ts fragment".
const blocks = pages.flatMap((page) =>
  Array.from(read(page).matchAll(/^```(js|ts)\n(.*?)^```/gms), ([, language, code], index) => {
    return { language, code, name: `${page.replace(/\W/g, '-')}-${index + 1}` };
  }),
);

describe('code blocks', () => {
  const project = useFolder();

  beforeAll(() => {
    mkdirSync(project.path('node_modules'));
    symlinkSync(root, project.path('node_modules/halfcore'));
    symlinkSync(join(root, 'node_modules/@types'), project.path('node_modules/@types'));
    project.write('package.json', '{ "type": "module" }');
    project.write('tsconfig.json', JSON.stringify({ extends: join(root, 'tsconfig.base.json'), include: ['*.ts'] }));
    for (const { name, language, code } of blocks) project.write(`${name}.${language}`, code);
    const { status, stdout } = spawnSync(packageProgram('tsc'), { cwd: project.path(''), encoding: 'utf8' });
    expect(status, stdout).toBe(0);
  });

  test.each(blocks)('$name runs, and prints what its arrows say', ({ name, code }) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [`${name}.js`], {
      cwd: project.path(''),
      encoding: 'utf8',
    });
    expect(status, stderr).toBe(0);
    const promised = Array.from(code.matchAll(/\/\/ → (.*)/g), ([, line]) => line);
    if (promised.length > 0) expect(stdout.trimEnd().split('\n')).toEqual(promised);
  });
});

test.each(pages)('the links of %s lead somewhere, and its npm scripts exist', (page) => {
  const text = read(page);
  for (const [, path, anchor] of text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const target = path === '' ? page : join(dirname(page), path);
    expect(existsSync(join(root, target)), target).toBe(true);
    if (anchor === undefined) continue;
    const headings = Array.from(read(target).matchAll(/^#+ (.*)/gm), ([, heading]) => heading.toLowerCase());
    expect(headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'))).toContain(anchor);
  }
  const scripts = Object.keys(JSON.parse(read('package.json')).scripts);
  expect(
    Array.from(text.matchAll(/npm run (?:-s |--silent )?([\w:-]+)/g), ([, name]) => name).filter(
      (name) => !scripts.includes(name),
    ),
  ).toEqual([]);
});

test('the README lists every page', () => {
  expect(pages.slice(1).filter((page) => !read('README.md').includes(`](${page})`))).toEqual([]);
});

test('the public declarations are those of the snapshot (after an addition, `npm run docs`)', () => {
  expect(apiSnapshot()).toBe(read('test/docs/declarations.txt'));
});

test('the reference has each type of options beside the first op that takes it', () => {
  const titles = Array.from(read('docs/api.md').matchAll(/^### (.*)/gm), ([, title]) => title);
  const after = (title: string) => titles[titles.indexOf(title) + 1];
  expect(['topk', 'crossEntropy', 'nn.Conv2d', 'optim.SGD'].map(after)).toEqual([
    'TopkOptions',
    'CrossEntropyOptions',
    'nn.Conv2dLayerOptions',
    'optim.SGDOptions',
  ]);
});

test('the API reference is up to date (`npm run docs`)', () => {
  expect(apiReference()).toBe(read('docs/api.md'));
});
