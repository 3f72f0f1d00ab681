// The API reference, and the snapshot of declarations that makes a break visible.
import { mentionedBy, publicDeclarations, withoutComments } from './declarations.js';

/** @import { Declaration } from './declarations.js' */

/** Headings, each with the source files whose exports it lists. The first match wins. */
const SECTIONS = /** @type {const} */ ([
  ['Tensor', /^(core\/(tensor|dtype|reading|checks)|ops\/(methods|convert|operands))/],
  ['Creation', /^(ops\/creation|core\/random)/],
  ['Products, convolution and attention', /^ops\/(matmul|einsum|conv|window|attention)/],
  ['Norms', /^ops\/(batch-norm|sample-norms)/],
  ['Boxes', /^ops\/box/],
  ['Elementwise', /^ops\/(unary|binary|logic)/],
  ['Activations', /^ops\/(activations|softmax)/],
  ['Reductions and order', /^ops\/(reductions|magnitudes|order)/],
  ['Shape and indexing', /^ops\/(views|rearrange|padding|indexing|advanced-indexing|counting)/],
  ['Images', /^ops\/(pooling|interpolate|sampling)/],
  ['Losses', /^ops\/(losses|cross-entropy)/],
  ['Autograd', /^autograd\//],
  ['Kernels of your own', /^ops\/kernel/],
  ['nn', /^nn\//],
  ['optim', /^optim\//],
  ['amp', /^amp\//],
  ['io', /^io\//],
  ['dist', /^dist\//],
  ['Compiling', /^compile\//],
  ['Profiling and tuning', /^perf\//],
  ['Testing', /^core\/assert-close/],
  ['Devices, memory and errors', /^(core|native)\//],
  ['vision', /^vision\//],
]);

/** @type {(title: string, text: string) => string} */
function entry(title, text) {
  const [comment = ''] = text.match(/^\/\*\*[\s\S]*?\*\/\n/) ?? [];
  const prose = comment.replace(/^\/\*\*\s*|\s*\*\/\n$/g, '').replace(/^ ?\* ?/gm, '');
  const code = text.slice(comment.length).replace(/^( {4})+/gm, (indent) => indent.slice(indent.length / 2));
  return [`### ${title}`, prose, `\`\`\`ts declaration\n${code}\n\`\`\``].filter(Boolean).join('\n\n');
}

export function apiReference() {
  const { exported, supporting } = publicDeclarations();
  /** @type {Map<string, string[]>} */
  const sections = new Map(SECTIONS.map(([heading]) => [heading, []]));
  const titles = new Map(Array.from(exported, ([title, declaration]) => [declaration, title]));
  const isOptions = (/** @type {Declaration} */ { name }) => /Options?$/.test(name);
  /** @type {(declaration: Declaration) => string[]} Its entry, and those of the options that it is the first to take. */
  const entriesFor = (declaration) => {
    const title = titles.get(declaration);
    if (title === undefined) return [];
    titles.delete(declaration);
    // The methods repeat the ops, whose own entries have the options.
    const options = declaration.file.startsWith('ops/methods') ? [] : mentionedBy(declaration).filter(isOptions);
    return [entry(title, declaration.text), ...options.flatMap(entriesFor)];
  };
  for (const declaration of [...titles.keys()].sort((a, b) => Number(isOptions(a)) - Number(isOptions(b)))) {
    const [heading] = SECTIONS.find(([, files]) => files.test(declaration.file)) ?? [];
    if (heading === undefined) throw new Error(`No section of the reference takes ${declaration.file}`);
    sections.get(heading)?.push(...entriesFor(declaration));
  }
  sections.set(
    'Shorthands in these declarations',
    supporting.map(({ name, text }) => entry(name, text)),
  );
  const filled = [...sections].filter(([, entries]) => entries.length > 0);
  const anchorOf = (/** @type {string} */ heading) => heading.toLowerCase().replaceAll(',', '').replaceAll(' ', '-');
  const blocks = [
    '# API reference',
    '`npm run docs` makes this page from the doc comments in `src/`.',
    "Everything is under `import * as hc from 'halfcore'`. An op that takes a tensor first is also a method: `hc.add(a, b)` is\n" +
      "`a.add(b)`. Where nothing is said, behaviour and defaults are PyTorch's. An unknown option is an error. Names that\n" +
      'start with `vision.` are imported from `halfcore/vision`.',
    filled.map(([heading]) => `- [${heading}](#${anchorOf(heading)})`).join('\n'),
    ...filled.flatMap(([heading, entries]) => [`## ${heading}`, ...entries]),
  ];
  return `${blocks.join('\n\n')}\n`;
}

/** Without comments and in a fixed order, so that it changes only when the API does. */
export function apiSnapshot() {
  const { exported, supporting } = publicDeclarations();
  const exports = [...exported].map(([name, { text }]) => `// ${name}\n${withoutComments(text)}`).sort();
  return `${[...exports, '// Not exported', ...supporting.map(({ text }) => withoutComments(text))].join('\n')}\n`;
}
