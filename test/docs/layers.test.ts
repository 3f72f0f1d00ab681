// Holds the tree to the tables in docs/architecture.md.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/commands.js';

function importsUnder(folder: string, pattern: RegExp): { file: string; target: string }[] {
  const files = readdirSync(join(root, folder), { recursive: true }).filter((file) => /\.(ts|h|cc|cu|cuh)$/.test(file));
  const found = files.flatMap((file) =>
    Array.from(readFileSync(join(root, folder, file), 'utf8').matchAll(pattern), ([, target]) => ({ file, target })),
  );
  expect(found.length).toBeGreaterThan(0);
  return found;
}

const topFolder = (path: string) => path.split('/')[0];

const SOURCE_IMPORT = /(?:from|import) '(\.[^']*)'/g;
/** Types are erased, so only these can load a module too early. */
const VALUE_IMPORT = /^(?:import|export) (?!type )(?:[^;']* from )?'(\.[^']*)'/gm;
const resolved = ({ file, target }) => join(dirname(file), target).replace(/\.js$/, '.ts');

test('src imports only downwards', () => {
  const order = 'vision cli index perf compile io dist amp optim nn ops autograd core launch context native'.split(' ');
  const level = (path: string) => order.indexOf(topFolder(path).replace(/\.ts$/, ''));
  // The context names the types of its fields, wherever they are declared.
  const imports = [
    ...importsUnder('src', SOURCE_IMPORT).filter(({ file }) => file !== 'context.ts'),
    ...importsUnder('src', VALUE_IMPORT),
  ];
  expect(imports.filter((each) => level(each.file) < 0 || level(resolved(each)) < level(each.file))).toEqual([]);
});

function findCircle(imports: { file: string; target: string }[]): string[] | undefined {
  const finished = new Set<string>();
  const search = (file: string, path: string[]): string[] | undefined => {
    if (path.includes(file)) return [...path.slice(path.indexOf(file)), file];
    if (finished.has(file)) return undefined;
    for (const each of imports.filter((other) => other.file === file)) {
      const circle = search(resolved(each), [...path, file]);
      if (circle) return circle;
    }
    finished.add(file);
  };
  return imports.map(({ file }) => search(file, [])).find(Boolean);
}

test('src has no circle of imports', () => {
  const imports = importsUnder('src', VALUE_IMPORT);
  expect(findCircle(imports)).toBeUndefined();
  expect(findCircle([...imports, { file: 'ops/indexing.ts', target: './order.js' }])).toContain('ops/order.ts');
});

test('only src/native calls the addon, and only src/launch reaches buffers and kernels', () => {
  const foldersOf = (pattern: RegExp) => [...new Set(importsUnder('src', pattern).map(({ file }) => topFolder(file)))];
  expect(foldersOf(/\b(addon)(?:\.\w|[^;\n]* from ')/g)).toEqual(['native']);
  expect(foldersOf(/(\* as buffers|submission\b.*) from '/g)).toEqual(['launch']);
});

test('only the addon includes a backend, or Node-API', () => {
  const allowed = ({ file, target }) => ['addon', topFolder(target)].includes(topFolder(file));
  const includes = importsUnder('native', /#include ["<]((?:addon|cpu|cuda|comm)\/|napi\.h|node_api\.h)/g);
  expect(includes.filter((include) => !allowed(include))).toEqual([]);
});

test('the examples reach the library only by its name', () => {
  const imports = importsUnder('examples', /(?:from |import\()'([^']*)'/g);
  const leaves = ({ file, target }) => target.startsWith('.') && join(dirname(file), target).startsWith('..');
  expect(imports.filter((each) => leaves(each) || each.target.startsWith('#'))).toEqual([]);
});

test('vision reaches the library only by its name, and loads its optional packages in one file', () => {
  const imports = importsUnder('src/vision', /(?:^(?:import|export) (?!type )[^;']*from |import\()'([^']*)'/gm);
  const isOwn = ({ file, target }) => target.startsWith('.') && !join(dirname(file), target).startsWith('..');
  const outside = imports.filter((each) => !isOwn(each) && !/^(halfcore$|node:)/.test(each.target));
  expect([...new Set(outside.map(({ file }) => file))]).toEqual(['peers.ts']);
  expect(importsUnder('src/vision', SOURCE_IMPORT).filter((each) => !isOwn(each))).toEqual([]);
});
