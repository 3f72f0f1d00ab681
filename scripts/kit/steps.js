// Runs the GPU kit's steps against the clock, and writes down each result as it comes.
import { spawn } from 'node:child_process';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { root } from '../commands.js';

/** @import { Phase, Step } from './plan.js' */
/** @typedef {{ status: 'passed' | 'FAILED' | 'TIMED OUT' | 'NOT RUN' | 'skipped', note?: string, report?: unknown }} Outcome */

/** A step leaves this long for each that must run after it, if the time goes that far. */
const RESERVED_SECONDS = 20;

/** @type {Set<import('node:child_process').ChildProcess>} */
const running = new Set();
const now = () => performance.now() / 1000;

/** @param {import('node:child_process').ChildProcess} child Leads a process group, which holds all that it started. */
function kill(child) {
  running.delete(child);
  try {
    if (child.pid !== undefined) process.kill(-child.pid, 'SIGKILL');
  } catch {
    // The group has already ended.
  }
}
process.on('exit', () => running.forEach(kill));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

export class Results {
  allPassed = true;

  /** @param {string} folder */
  constructor(folder) {
    this.folder = folder;
    mkdirSync(folder, { recursive: true });
    for (const file of ['summary.txt', 'log.txt', 'results.jsonl']) writeFileSync(join(folder, file), '');
  }

  /** @param {string} line */
  say(line) {
    console.log(line);
    appendFileSync(join(this.folder, 'summary.txt'), `${line}\n`);
  }

  /** @type {(step: Step, line: string) => void} */
  log(step, line) {
    if (line.trim() !== '') appendFileSync(join(this.folder, 'log.txt'), `[${step.name}] ${line}\n`);
  }

  /** @type {(step: Step, outcome: Outcome, seconds: number) => void} */
  record({ name }, outcome, seconds) {
    const { status, note = '' } = outcome;
    this.allPassed &&= status === 'passed' || status === 'skipped';
    appendFileSync(join(this.folder, 'results.jsonl'), `${JSON.stringify({ name, seconds, ...outcome })}\n`);
    this.say(`${status.padEnd(10)}${seconds.toFixed(1).padStart(6)} s  ${name.padEnd(40)} ${note}`.trimEnd());
  }
}

/**
 * @param {Step} step
 * @param {string} stdout
 * @param {number | null} exitCode
 * @returns {Outcome}
 */
function outcomeOf(step, stdout, exitCode) {
  const excuse = step.excuses?.[exitCode ?? 0];
  if (excuse) return { status: 'skipped', note: excuse };
  const note = /^\s+Tests\s+(.*)$/m.exec(stdout)?.[1];
  if (exitCode !== 0) return { status: 'FAILED', note };
  if (!step.printsReport) return { status: note?.match(/^\d+ skipped/) ? 'skipped' : 'passed', note };
  try {
    return { status: 'passed', report: JSON.parse(stdout) };
  } catch {
    return { status: 'FAILED', note: 'its report is not JSON' };
  }
}

/**
 * @param {Step} step
 * @param {number} seconds
 * @param {Results} results
 * @returns {Promise<Outcome>}
 */
async function runStep(step, seconds, results) {
  if (step.unavailable) return { status: 'skipped', note: step.unavailable };
  if (seconds <= 0) return { status: 'NOT RUN', note: 'the time had run out' };
  const [program = '', ...args] = step.command;
  const child = spawn(program, args, { cwd: root, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  running.add(child);
  let stdout = '';
  createInterface(child.stderr).on('line', (line) => results.log(step, line));
  createInterface(child.stdout).on('line', (line) => {
    stdout += `${line}\n`;
    if (!step.printsReport) results.log(step, line);
  });
  return new Promise((resolve) => {
    // A process stuck in the driver may outlive even SIGKILL, so nothing waits for it.
    const timer = setTimeout(() => finish({ status: 'TIMED OUT' }), 1000 * seconds);
    const finish = (/** @type {Outcome} */ outcome) => {
      clearTimeout(timer);
      if (running.has(child)) kill(child);
      resolve(outcome);
    };
    child.on('error', ({ message }) => finish({ status: 'FAILED', note: message }));
    child.on('close', (exitCode) => finish(outcomeOf(step, stdout, exitCode)));
  });
}

/**
 * Each phase has its share of the time that is left when it starts.
 * @param {Phase[]} phases
 * @param {number} seconds since this process started
 * @param {Results} results
 */
export async function runPhases(phases, seconds, results) {
  for (const [index, { steps, share, parallel, stepSeconds }] of phases.entries()) {
    const shares = phases.slice(index).reduce((sum, phase) => sum + phase.share, 0);
    const deadline = now() + ((seconds - now()) * share) / shares;
    const queue = [...steps];
    const work = async () => {
      for (let step = queue.shift(); step; step = queue.shift()) {
        const start = now();
        const left = deadline - start;
        const allowed = stepSeconds ?? Math.max(left - RESERVED_SECONDS * queue.length, left / (queue.length + 1));
        results.record(step, await runStep(step, Math.min(allowed, left), results), now() - start);
      }
    };
    await Promise.all(Array.from({ length: parallel }, work));
  }
}
