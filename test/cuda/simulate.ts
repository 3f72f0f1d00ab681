import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export interface Card {
  profile: string;
  multiprocessors?: number;
  kernels?: string;
  launchOnly?: boolean;
  /** Any other variables. */
  settings?: Record<string, string>;
}

export const FAULTY_RUNTIME = fileURLToPath(new URL('../../out/sim/faulty_runtime.so', import.meta.url));

export const H100: Card = { profile: 'sm_90', multiprocessors: 132, launchOnly: true };

export const blocksOf = (launch): number => launch.grid[0] * launch.grid[1] * launch.grid[2];
export const isMatrixKernel = (launch): boolean => /gemm(Wgmma|Mma|Simt)/.test(launch.kernel);
const programPath = (name: string): string => fileURLToPath(new URL(`programs/${name}`, import.meta.url));

/** Runs a file of programs/ in a process of its own, with no setting of halfcore's but those given. */
export function runProgram(program: string, args: string[], settings: Record<string, string | undefined>): string {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('HALFCORE_'));
  const env = { ...Object.fromEntries(inherited), ...settings };
  return execFileSync(process.execPath, [programPath(program), ...args], { env, stdio: 'pipe', encoding: 'utf8' });
}

/** Runs a program on a simulated card, and returns what the simulator logged in each of its sections. */
export function simulate(program: string, card: Card, args: string[] = []) {
  const folder = mkdtempSync(join(tmpdir(), 'halfcore-'));
  const log = join(folder, 'log');
  try {
    runProgram(program, args, {
      HALFCORE_SIM: card.profile,
      HALFCORE_SIM_LOG: log,
      HALFCORE_SIM_SMS: card.multiprocessors?.toString(),
      HALFCORE_SIM_LAUNCH_ONLY: card.launchOnly ? '1' : undefined,
      HALFCORE_CUDA_KERNELS: card.kernels,
      // So that a kernel's overrun of a tensor is one of an allocation.
      HALFCORE_EXACT_ALLOCATIONS: card.launchOnly ? undefined : '1',
      ...card.settings,
    });
    return splitIntoSections(
      readFileSync(log, 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line)),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function splitIntoSections(entries) {
  return entries.flatMap(({ event, name, notes, facts }, end) => {
    if (event !== 'end') return [];
    const inside = entries.slice(
      entries.findLastIndex((entry, i) => i < end && entry.event === 'begin'),
      end,
    );
    const [launches, graphs, libraries, mallocs, waits] = ['launch', 'graph', 'library', 'malloc', 'wait'].map((kind) =>
      inside.filter((entry) => entry.event === kind),
    );
    return [{ name, notes, facts, launches, graphs, libraries, mallocs, waits }];
  });
}
