// npm's install step: builds the addon from source, unless the package has one that loads here.
// Where there is MPI it builds the comm module too, which nothing but `dist` needs.
import { createRequire } from 'node:module';
import { attemptComm, buildAddon, hasMpi } from './targets.js';

try {
  createRequire(import.meta.url)(`../prebuilds/${process.platform}-${process.arch}/halfcore.node`);
} catch {
  buildAddon();
}
if (hasMpi() && !attemptComm()) console.error('The comm module did not build, so dist will not work under mpirun.');
