// What the other scripts share. Nothing here needs an installed package.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));
/** Where a package keeps this platform's binaries. */
export const prebuilds = join(root, 'prebuilds', `${process.platform}-${process.arch}`);

/**
 * Runs a command in the project's root, and returns whether it succeeded.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} [options]
 */
export function attempt(command, args, options = {}) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: 'inherit', ...options });
  if (error) console.error(`Could not run ${command}: ${error.message}`);
  return status === 0;
}

/**
 * As `attempt`, but a failure ends this process.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} [options]
 */
export function run(command, args, options) {
  if (attempt(command, args, options)) return;
  console.error(`Failed: ${command} ${args.join(' ')}`);
  process.exit(1);
}

/**
 * The path of a program on the PATH or in one of `folders`.
 * @param {string} name
 * @param {string[]} [folders]
 */
export function findProgram(name, folders = []) {
  const searched = [...(process.env.PATH ?? '').split(delimiter), ...folders];
  return searched.map((folder) => join(folder, name)).find(existsSync);
}

/** @param {string} name A program that one of the development packages installs. */
export function packageProgram(name) {
  return join(root, 'node_modules', '.bin', name);
}
