import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const FOLDER = fileURLToPath(new URL('../.cache/python', import.meta.url));

// scikit-image is here for its sample photos.
const PACKAGES = [
  'torch==2.14.1',
  'torchvision==0.29.1',
  'safetensors',
  'numpy',
  'packaging',
  'scikit-image',
  'pycocotools',
  'transformers==5.27.1',
  'timm',
  'scipy',
];

/**
 * Makes the environment that holds PyTorch, unless it is up to date. `PYTHON` chooses the interpreter to make it from, and
 * `HALFCORE_PYTHON` names one that has the packages already.
 * @returns {string} the path of its interpreter
 */
export function pythonEnvironment() {
  if (process.env.HALFCORE_PYTHON) return process.env.HALFCORE_PYTHON;
  const python = join(FOLDER, 'bin', 'python');
  const stamp = join(FOLDER, 'installed.txt');
  const wanted = PACKAGES.join('\n');
  if (existsSync(python) && existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return python;

  console.error(`Installing PyTorch into ${FOLDER}. It takes about 6 GB, and a few minutes the first time.`);
  // Progress goes to stderr, so that a caller's JSON on stdout stays clean.
  const run = (/** @type {string} */ command, /** @type {string[]} */ args) =>
    execFileSync(command, args, { stdio: ['ignore', 2, 2] });
  if (!existsSync(python)) run(process.env.PYTHON ?? 'python3', ['-m', 'venv', FOLDER]);
  run(python, ['-m', 'pip', 'install', '--quiet', ...PACKAGES]);
  writeFileSync(stamp, wanted);
  return python;
}
