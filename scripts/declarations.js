// Reads the public API out of dist/*.d.ts. It relies on how tsc writes those: each statement starts at column 0.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { root } from './commands.js';

/**
 * @typedef {object} Declaration
 * @property {string} name
 * @property {string} file Relative to dist/.
 * @property {string} text Its statements, overloads and doc comments included.
 */

/** @typedef {{ file: string, name: string }} Link Where a name comes from. The name '*' is a whole module. */

const DIST = join(root, 'dist');
const STATEMENT = /^(?:\/\*\*[\s\S]*?\*\/\n)?[a-z].*(?:\n[ })\]].*)*/gm;
const DECLARED_NAME = /^(export )?(?:declare )?(?:abstract )?(?:class|function|const|interface|type) (\w+)/m;

/** @param {string} text */
export const withoutComments = (text) => text.replace(/^ *\/\*\*[\s\S]*?\*\/\n/gm, '');

class SourceModule {
  /** @type {Map<string, Declaration>} */
  declared = new Map();
  /** @type {Map<string, Link>} */
  imported = new Map();
  /** @type {Map<string, Link>} */
  exported = new Map();

  /** @param {string} file */
  constructor(file) {
    this.file = file;
    for (const [statement] of readFileSync(join(DIST, file), 'utf8').matchAll(STATEMENT)) {
      const link = withoutComments(statement).match(
        /^(import|export) (?:type )?(\{.*\}|\*.*?)(?: from '(\..*)\.js')?;$/,
      );
      if (link) this.#addLinks(link[1] === 'import' ? this.imported : this.exported, `${link[2]}`, link[3]);
      else this.#addDeclaration(statement);
    }
  }

  /** @type {(links: Map<string, Link>, clause: string, path: string | undefined) => void} */
  #addLinks(links, clause, path) {
    const file = path === undefined ? this.file : join(dirname(this.file), `${path}.d.ts`);
    if (clause === '*') {
      for (const name of moduleAt(file).exported.keys()) links.set(name, { file, name });
      return;
    }
    for (const [, name = '', alias] of clause.matchAll(/(?:type )?(\w+|\*)(?: as (\w+))?/g)) {
      links.set(alias ?? name, { file, name });
    }
  }

  /** @param {string} statement */
  #addDeclaration(statement) {
    const augments = statement.startsWith('declare module');
    const unwrapped = augments ? statement.split('\n').slice(1, -1).join('\n').replace(/^ {4}/gm, '') : statement;
    const [, isExported, name] = unwrapped.match(DECLARED_NAME) ?? [];
    if (name === undefined) return;
    const text = unwrapped.replace(/^(export )?(declare )?/gm, '').replace(/^ +(#private|private .*);\n/gm, '');
    const earlier = this.declared.get(name)?.text;
    this.declared.set(name, { name, file: this.file, text: earlier ? `${earlier}\n${text}` : text });
    if (isExported) this.exported.set(name, { file: this.file, name });
  }

  /** @type {(name: string) => Declaration | SourceModule | undefined} */
  lookUp(name) {
    if (name === '*') return this;
    const link = this.imported.get(name) ?? this.exported.get(name);
    return this.declared.get(name) ?? (link && moduleAt(link.file).lookUp(link.name));
  }
}

/** @type {Map<string, SourceModule>} */
const modules = new Map();

/** @type {(file: string) => SourceModule} */
function moduleAt(file) {
  const module = modules.get(file) ?? new SourceModule(file);
  modules.set(file, module);
  return module;
}

/** @type {(module: SourceModule, prefix: string) => [string, Declaration][]} */
function exportsOf(module, prefix) {
  return [...module.exported.keys()].flatMap((name) => {
    const found = module.lookUp(name);
    if (found === undefined) throw new Error(`${module.file} exports ${name}, whose declaration was not found`);
    if (found instanceof SourceModule) return exportsOf(found, `${prefix}${name}.`);
    return [[prefix + name, found.name === name ? found : { ...found, text: found.text.replace(found.name, name) }]];
  });
}

/** @type {(declaration: Declaration) => Declaration[]} */
export function mentionedBy({ file, text }) {
  return Array.from(withoutComments(text).matchAll(/\b[A-Z]\w+|(?<=typeof )\w+/g)).flatMap(([name]) => {
    const found = moduleAt(file).lookUp(name);
    return found === undefined || found instanceof SourceModule ? [] : [found];
  });
}

/** Each export by its dotted name, and the unexported types that they mention. */
export function publicDeclarations() {
  const methods = /** @type {Declaration} */ (moduleAt('ops/methods.d.ts').declared.get('Tensor'));
  const exported = new Map([
    ...exportsOf(moduleAt('index.d.ts'), ''),
    ['Tensor (methods)', methods],
    ...exportsOf(moduleAt('vision/index.d.ts'), 'vision.'),
  ]);
  const known = new Set(exported.values());
  for (const declaration of known) for (const found of mentionedBy(declaration)) known.add(found);
  const supporting = [...known].slice(new Set(exported.values()).size);
  return { exported, supporting: supporting.sort((a, b) => a.name.localeCompare(b.name, 'en')) };
}
