// Compares halfcore with PyTorch. Arguments go to vitest, as in: npm run test:pytorch -- resnet
import { packageProgram, run } from './commands.js';
import { pythonEnvironment } from './python-environment.js';
import { buildAddon, buildCuda, buildDist, buildPrograms, hasGpuDriver, installPackages } from './targets.js';

installPackages();
buildDist();
buildPrograms();
buildAddon();
if (process.env.HALFCORE_SIM || (hasGpuDriver() && process.env.HALFCORE_DEVICE !== 'cpu')) buildCuda();
pythonEnvironment();
run(packageProgram('vitest'), ['run', ...process.argv.slice(2)], {
  env: { ...process.env, HALFCORE_SUITE: 'pytorch' },
});
