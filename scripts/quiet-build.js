import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { root } from './commands.js';

/** make's line for a file, and CMake's. */
const COMPILING = /^ +CXX\(|Building (CXX|CUDA) object/;
/** A build that has nothing to do is over before this, and shows nothing. */
const PATIENCE_SECONDS = 4;
const SECONDS_BETWEEN_LINES = 30;

/**
 * Runs a build script, and shows how far it is. Its output is shown only if it fails. Returns whether it succeeded.
 * @param {string[]} args Node's
 */
export async function buildQuietly(args) {
  const build = spawn(process.execPath, args, { cwd: root, stdio: ['ignore', 'pipe', 'pipe'] });
  /** @type {string[]} */
  const log = [];
  for (const input of [build.stdout, build.stderr]) createInterface({ input }).on('line', (line) => log.push(line));
  const { isTTY } = process.stderr;
  const say = (/** @type {string} */ text, isLast = false) =>
    process.stderr.write(isTTY ? `\r${text}\x1b[K${isLast ? '\n' : ''}` : `${text}\n`);
  let seconds = 0;
  const timer = setInterval(() => {
    const waited = ++seconds - PATIENCE_SECONDS;
    if (waited < 0 || (!isTTY && waited % SECONDS_BETWEEN_LINES !== 0)) return;
    say(
      `Building halfcore, which takes minutes the first time: ${log.filter((line) => COMPILING.test(line)).length} files, ${seconds} s`,
    );
  }, 1000);
  const [status] = await once(build, 'close');
  clearInterval(timer);
  if (seconds >= PATIENCE_SECONDS) say(status === 0 ? `Built in ${seconds} s.` : 'The build failed.', true);
  if (status !== 0) console.error(log.join('\n'));
  return status === 0;
}
