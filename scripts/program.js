// Builds what an example or the benchmark needs, then runs it: node scripts/program.js examples/detector [arguments]
import { join } from 'node:path';
import { attempt, root } from './commands.js';
import { buildQuietly } from './quiet-build.js';
import { canBuildCuda, hasGpuDriver } from './targets.js';

const [folder = '', ...args] = process.argv.slice(2);
const wantsCuda = process.env.HALFCORE_SIM || (hasGpuDriver() && process.env.HALFCORE_DEVICE !== 'cpu');
const targets = [
  'dist',
  'programs',
  'addon',
  ...(wantsCuda && canBuildCuda() ? ['cuda'] : []),
  ...(args[0] === 'scaling' ? ['comm'] : []),
];
if (!(await buildQuietly([join(root, 'scripts/build.js'), ...targets]))) process.exit(1);
// Paths among the arguments are relative to where npm was called.
const cwd = process.env.INIT_CWD ?? process.cwd();
process.exitCode = attempt(process.execPath, [join(root, 'compiled', folder, 'main.js'), ...args], { cwd }) ? 0 : 1;
