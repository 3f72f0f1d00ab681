// npm's install step: builds from source what the package lacks for this machine. Only the addon must succeed.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { prebuilds } from './commands.js';
import { attemptComm, attemptCuda, buildAddon, canBuildCuda, hasGpuDriver, hasMpi } from './targets.js';

function packedAddonLoads() {
  try {
    createRequire(import.meta.url)(join(prebuilds, 'halfcore.node'));
    return true;
  } catch {
    return false;
  }
}

const fits = packedAddonLoads();
if (!fits) buildAddon();
const hasCuda = fits && existsSync(join(prebuilds, 'halfcore_cuda.so'));
if (!hasCuda && hasGpuDriver() && canBuildCuda() && !attemptCuda()) {
  console.error('The CUDA module did not build, so halfcore will not use the GPU. It needs nvcc 13 and CMake 3.25.');
}
if (hasMpi() && !attemptComm()) console.error('The comm module did not build, so dist will not work under mpirun.');
