// npm's prepare step, for a tarball or a git URL: builds the library, and copies the binaries to where a package keeps them.
import { copyFileSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { prebuilds, root } from './commands.js';
import { buildAddon, buildDist, installPackages } from './targets.js';

installPackages();
buildDist();
buildAddon();
rmSync(prebuilds, { recursive: true, force: true });
mkdirSync(prebuilds, { recursive: true });
const binaries = ['build/Release/halfcore.node', 'out/halfcore_cuda.so'].map((path) => join(root, path));
for (const binary of binaries.filter(existsSync)) copyFileSync(binary, join(prebuilds, basename(binary)));
