// Rewrites the API reference and the snapshot of declarations.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { apiReference, apiSnapshot } from './api-reference.js';
import { root } from './commands.js';
import { buildDist, installPackages } from './targets.js';

installPackages();
buildDist();
writeFileSync(join(root, 'docs/api.md'), apiReference());
writeFileSync(join(root, 'test/docs/declarations.txt'), apiSnapshot());
