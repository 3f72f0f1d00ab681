// Builds what an example or the benchmark needs, then runs it: node scripts/program.js examples/detector [arguments]
import { join } from 'node:path';
import { attempt, root } from './commands.js';
import {
  buildAddon,
  buildComm,
  buildCuda,
  buildDist,
  buildPrograms,
  hasGpuDriver,
  installPackages,
} from './targets.js';

const [folder = '', ...args] = process.argv.slice(2);
installPackages();
buildDist();
buildPrograms();
buildAddon();
if (process.env.HALFCORE_SIM || (hasGpuDriver() && process.env.HALFCORE_DEVICE !== 'cpu')) buildCuda();
if (args[0] === 'scaling') buildComm();
// Paths among the arguments are relative to where npm was called.
const cwd = process.env.INIT_CWD ?? process.cwd();
process.exitCode = attempt(process.execPath, [join(root, 'compiled', folder, 'main.js'), ...args], { cwd }) ? 0 : 1;
