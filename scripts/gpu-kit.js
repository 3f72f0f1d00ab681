// Packs one archive that runs the suite and the benchmarks on a host with no Node and no network. See kit/main.js.
import { createHash } from 'node:crypto';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { root, run } from './commands.js';
import { FOLDERS_LEFT_OUT, NCCL_CHECK } from './kit/plan.js';
import { buildAddon, buildCuda, buildDist, buildPrograms, installPackages } from './targets.js';

const NAME = 'halfcore-gpu-kit';
const LIMIT_MIB = 56;
const PACKAGES = ['vitest', 'fast-check', 'sharp', 'bindings'];

/** @param {string} message */
function refuse(message) {
  console.error(message);
  process.exit(1);
}

/** The folders of PACKAGES and of all that they need on this platform. */
function packageFolders() {
  const folders = new Set(PACKAGES.map((name) => `node_modules/${name}`));
  for (const folder of folders) {
    const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(root, folder, 'package.json'), 'utf8'));
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
      const found = [`${folder}/node_modules/${name}`, `node_modules/${name}`].find((path) =>
        existsSync(join(root, path)),
      );
      if (found && !name.endsWith('-musl')) folders.add(found);
    }
  }
  return [...folders];
}

function projectPaths() {
  const matching = (/** @type {string} */ folder, /** @type {(name: string) => boolean} */ keep) =>
    readdirSync(join(root, folder))
      .filter(keep)
      .map((name) => join(folder, name));
  return [
    ...['package.json', 'dist', 'compiled', 'bench', 'examples', 'scripts', 'build/Release/halfcore.node'],
    ...matching('.', (name) => /^(tsconfig.*\.json|vitest\.config\.ts|LICENSE)$/.test(name)),
    ...['out/halfcore_cuda.so', NCCL_CHECK],
    ...matching('test', (name) => !FOLDERS_LEFT_OUT.includes(name)),
  ];
}

/**
 * Writes part of the archive. With no end marker in the tar, parts can simply be joined.
 * @param {string} output
 * @param {[from: string, to: string][]} files
 */
function packPart(output, files) {
  const stage = mkdtempSync(join(tmpdir(), `${NAME}-`));
  process.on('exit', () => rmSync(stage, { recursive: true }));
  for (const [from, to] of files) cpSync(from, join(stage, NAME, to), { recursive: true, dereference: true });
  const tar = `tar --create --blocking-factor=1 --owner=0 --group=0 --directory="$1" ${NAME}`;
  run('bash', ['-o', 'pipefail', '-c', `${tar} | head --bytes=-1024 | xz >"$2"`, 'bash', stage, `${output}.partial`]);
  renameSync(`${output}.partial`, output);
}

/** @returns {[string, string]} */
const inPlace = (/** @type {string} */ path) => [join(root, path), path];

/**
 * Node and vitest take a minute to compress, and seldom change.
 * @param {string} cache
 */
function runtimePart(cache) {
  const folders = packageFolders();
  const hash = createHash('sha256').update(process.version).update(folders.join());
  for (const folder of folders) hash.update(readFileSync(join(root, folder, 'package.json')));
  const part = join(cache, `runtime-${hash.digest('hex').slice(0, 12)}.xz`);
  if (existsSync(part)) return part;
  console.error('Compressing Node and vitest, once.');
  const prefix = dirname(dirname(process.execPath));
  const licence = ['LICENSE', 'share/doc/nodejs/LICENSE'].map((path) => join(prefix, path)).find(existsSync);
  const files = folders.map(inPlace);
  files.push([process.execPath, 'bin/node']);
  if (licence) files.push([licence, 'bin/node-LICENSE']);
  packPart(part, files);
  return part;
}

if (/libnode\.so/.test(readFileSync('/proc/self/maps', 'utf8'))) {
  refuse(
    "This Node needs its system's shared libraries. Make the kit with a self-contained build, such as nodejs.org's.",
  );
}
installPackages();
buildDist();
buildPrograms();
buildAddon();
if (!buildCuda()) refuse('A kit needs the CUDA module.');

const cache = join(root, '.cache/gpu-kit');
mkdirSync(cache, { recursive: true });
const project = join(cache, 'project.xz');
packPart(project, [...projectPaths().map(inPlace), [join(root, 'scripts/kit/run.sh'), 'run']]);
const archive = join(root, `${NAME}.tar.xz`);
const joinParts = '{ cat "$1" "$2" && head --bytes=1024 /dev/zero | xz; } >"$3"';
run('bash', ['-c', joinParts, 'bash', runtimePart(cache), project, archive]);

const mebibytes = statSync(archive).size / 2 ** 20;
if (mebibytes >= LIMIT_MIB) refuse(`${archive} takes ${mebibytes.toFixed(1)} MiB, and must stay under ${LIMIT_MIB}.`);
console.log(`${archive}: ${mebibytes.toFixed(1)} MiB. On the GPU host:\n  tar xf ${NAME}.tar.xz && ${NAME}/run`);
