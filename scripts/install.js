// npm's install step: builds the addon from source, unless the package has one that loads here.
import { createRequire } from 'node:module';
import { buildAddon } from './targets.js';

try {
  createRequire(import.meta.url)(`../prebuilds/${process.platform}-${process.arch}/halfcore.node`);
} catch {
  buildAddon();
}
