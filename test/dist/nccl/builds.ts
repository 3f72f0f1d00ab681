import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../../scripts/commands.js';
import { findNvcc } from '../../../scripts/targets.js';

const PACKAGE = 'nvidia-nccl-cu13==2.30.7';
const folder = join(root, '.cache/nccl');

/** The folder of NVIDIA's package, with include/ and lib/. PyTorch brings one, and otherwise pip installs it. */
export function realNccl(): string {
  const libraries = join(root, '.cache/python/lib');
  const fromPytorch = (existsSync(libraries) ? readdirSync(libraries) : [])
    .map((python) => join(libraries, python, 'site-packages/nvidia/nccl'))
    .find(existsSync);
  const own = join(folder, 'package/nvidia/nccl');
  if (fromPytorch === undefined && !existsSync(own)) {
    const options = ['--quiet', '--no-deps', '--target', join(folder, 'package')];
    execFileSync(process.env.PYTHON ?? 'python3', ['-m', 'pip', 'install', ...options, PACKAGE], { stdio: 'inherit' });
  }
  return fromPytorch ?? own;
}

/** Runs the C++ compiler with the headers of NCCL and of the CUDA toolkit in reach. */
export function compileWithNccl(args: string[]): void {
  const { stderr } = spawnSync(findNvcc(), ['--dryrun', '-c', 'none.cu'], { encoding: 'utf8' });
  const toolkit = /INCLUDES="-I([^"]+)"/.exec(stderr)[1];
  const includes = ['-Inative', '-isystem', toolkit, '-isystem', join(realNccl(), 'include')];
  execFileSync(process.env.CXX ?? 'c++', ['-std=c++20', '-Wall', '-Werror', ...includes, ...args], { cwd: root });
}

let standIn: string | undefined;

/** The path of the library that takes NCCL's place on the simulator. */
export function standInNccl(): string {
  if (standIn !== undefined) return standIn;
  const work = join(folder, `stand-in-${process.env.VITEST_POOL_ID}`);
  rmSync(work, { recursive: true, force: true });
  mkdirSync(work, { recursive: true });
  const [object, library] = [join(work, 'stand_in.o'), join(work, 'libnccl.so.2')];
  compileWithNccl(['-c', '-fPIC', `-DSTAND_IN_FOLDER="${work}"`, 'test/dist/nccl/stand_in.cc', '-o', object]);
  const simulator = join(root, 'out/sim');
  compileWithNccl(['-shared', object, join(simulator, 'libcudart.so.13'), `-Wl,-rpath,${simulator}`, '-o', library]);
  standIn = library;
  return library;
}
