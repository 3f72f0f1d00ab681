// Two copies of halfcore in one process share nothing: no memory, no graph, no autocast. Their objects must not mix.
import { packageRoot } from '../native/loader.js';

/** The same symbol in every copy. */
const homeOfCopy = Symbol.for('halfcore.home');

export function markAsOurs({ prototype }: { prototype: object }): void {
  Object.defineProperty(prototype, homeOfCopy, { value: { folder: packageRoot, copy: markAsOurs } });
}

/** For a tensor, module or optimizer of another copy, what to tell the user. */
export function explainOtherCopy(value: object): string | undefined {
  const home = (Object.getPrototypeOf(value) as Record<symbol, { folder: string; copy: unknown } | undefined> | null)?.[
    homeOfCopy
  ];
  if (home === undefined || home.copy === markAsOurs) return undefined;
  return (
    `from another copy of halfcore, at ${home.folder}, while this one is at ${packageRoot}. A package that builds on ` +
    'halfcore must make it a peer dependency, so that one copy is installed; `npm ls halfcore` shows who brings each'
  );
}
