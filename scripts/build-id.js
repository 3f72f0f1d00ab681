// Prints a hash of the headers that the addon and its optional modules share, so that a stale module is refused.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

const native = new URL('../native/', import.meta.url);
const families = readdirSync(new URL('core/families/', native))
  .filter((name) => name.endsWith('.h'))
  .map((name) => `core/families/${name}`);
const names = [
  'backend',
  'comm_module',
  'cuda_module',
  'dtype',
  'error',
  'families',
  'fixed_list',
  'graph',
  'host',
  'side_stream',
  'tuned_plans',
  'view',
];
const core = names.map((name) => `core/${name}.h`);

const hash = createHash('sha256');
for (const path of [...core, ...families.sort(), 'math/elementwise.h'])
  hash.update(readFileSync(new URL(path, native)));
console.log(hash.digest('hex').slice(0, 16));
