import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';

/** Runs a program in a process of its own, checks that it ended well, and returns the JSON that it printed. */
export function runProgram(program: URL, args: string[] = [], env: Record<string, string> = {}) {
  const options = { encoding: 'utf8', env: { ...process.env, ...env }, timeout: 280_000 } as const;
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, [fileURLToPath(program), ...args], options);
  expect({ status, signal }, stderr).toEqual({ status: 0, signal: null });
  return JSON.parse(stdout);
}
