import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../', import.meta.url));

export const output = (command: string, ...parameters: string[]) =>
  execFileSync(command, parameters, { cwd: root, encoding: 'utf8', maxBuffer: 2 ** 28 });

/** Runs the body of an async function of `hc` and `diagnostics` in a new process, and gives what it returns or throws. */
export function inChild(body: string, { under = [] as string[], env = {} } = {}) {
  const program = `
    import * as hc from 'halfcore';
    import * as diagnostics from '#diagnostics';
    const run = async () => { ${body} };
    console.log(JSON.stringify(await run().catch(({ code, message }) => ({ code, message }))));`;
  const [command, ...parameters] = [...under, process.execPath, '--input-type=module', '--eval', program];
  const { HALFCORE_THREADS, HALFCORE_CPU, ...inherited } = process.env;
  const options = { cwd: root, encoding: 'utf8', env: { ...inherited, HALFCORE_DEVICE: 'cpu', ...env } } as const;
  return JSON.parse(execFileSync(command, parameters, { ...options, stdio: 'pipe' }));
}
