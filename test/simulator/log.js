// Reads what the simulator writes to HALFCORE_SIM_LOG. docs/simulator.md lists the fields.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/**
 * @typedef {object} Launch
 * @property {string} kernel
 * @property {string} symbol
 * @property {number} device
 * @property {number} architecture
 * @property {number[]} grid
 * @property {number[]} block
 * @property {number[]} cluster
 * @property {number} registers
 * @property {number} stackBytes
 * @property {number} sharedBytes
 * @property {number} blocksPerMultiprocessor
 * @property {number} occupancy
 * @property {Record<string, number>} [counters] absent in launch-only mode
 *
 * @typedef {object} Log
 * @property {Launch[]} launches
 * @property {object[]} graphs one for each launch of a graph, whose kernels are among the launches
 * @property {{ call: string, bytes: number }[]} mallocs
 * @property {{ call: string }[]} waits
 * @property {{ text: string }[]} instructions
 */

/**
 * @param {string} file
 * @returns {Log}
 */
export function readLog(file) {
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  const records = lines.filter(Boolean).map((line) => JSON.parse(line));
  const of = (/** @type {string} */ event) => records.filter((record) => record.event === event);
  return {
    launches: of('launch'),
    graphs: of('graph'),
    mallocs: of('malloc'),
    waits: of('wait'),
    instructions: of('instruction'),
  };
}

/**
 * Gives `run` the setting that makes a child process log, and returns what was logged.
 * @param {(settings: { HALFCORE_SIM_LOG: string }) => unknown} run
 */
export function collectLog(run) {
  const folder = mkdtempSync(join(tmpdir(), 'halfcore-log-'));
  try {
    const file = join(folder, 'log.jsonl');
    run({ HALFCORE_SIM_LOG: file });
    return readLog(file);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
