// `npm run bench -- [program] [its arguments]`. Without a program's name, it times the kernels.

/** Each runs when it is imported, and reads its own arguments from `process.argv`. */
const PROGRAMS = new Map<string, () => Promise<unknown>>([
  ['scaling', () => import('./scaling.js')],
  ['page', () => import('./page.js')],
  ['gpu-page', () => import('./gpu-page.js')],
  ['timings', () => import('./timings.js')],
  ['plans', () => import('./plans.js')],
  ['steps', () => import('./steps.js')],
  ['loader', () => import('./loader.js')],
  ['serve', () => import('./serve.js')],
  ['memory', () => import('./memory.js')],
]);

const named = PROGRAMS.get(process.argv[2] ?? '');
if (named) process.argv.splice(2, 1);
await (named ? named() : import('./timings.js'));
