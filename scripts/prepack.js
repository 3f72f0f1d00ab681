// Builds everything, and puts this platform's binaries where a packed release keeps them.
import { copyFileSync, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { root } from './commands.js';
import { buildAddon, buildCuda, buildDist, installPackages } from './targets.js';

installPackages();
buildDist();
buildAddon();
const binaries = ['build/Release/halfcore.node', ...(buildCuda() ? ['out/halfcore_cuda.so'] : [])];
const folder = join(root, 'prebuilds', `${process.platform}-${process.arch}`);
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
for (const binary of binaries) copyFileSync(join(root, binary), join(folder, basename(binary)));
