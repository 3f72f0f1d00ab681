// Bundles src/ into a few readable files. Node takes a millisecond for each module that it loads, which for the whole
// library would be most of the time to a first result.
import { build } from 'rolldown';
import { root } from './commands.js';

// Besides the library: the command line, and what the tests and benchmarks reach into.
const ENTRIES = [
  'index',
  'cli/main',
  'cli/reference-process',
  'cli/timing',
  'compile/passes',
  'compile/plan-memory',
  'launch/families',
  'launch/launch',
  'native/binding',
  'native/diagnostics',
];

await build({
  cwd: root,
  input: Object.fromEntries(ENTRIES.map((name) => [name, `src/${name}.ts`])),
  platform: 'node',
  external: ['yauzl'],
  transform: { target: 'es2022' },
  preserveEntrySignatures: 'strict',
  output: {
    dir: 'dist',
    cleanDir: true,
    keepNames: true,
    minifyInternalExports: false,
    // Code finds other files by its own path, so each chunk lies as deep as its sources, and the commands stay together.
    chunkFileNames: ({ moduleIds }) =>
      moduleIds.every((id) => id.includes('/src/cli/')) ? 'cli/[name].js' : 'chunks/[name].js',
  },
});
