import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { deserialize } from 'node:v8';
import type { FloatType } from '../core/dtype.js';
import { traceKernels } from '../native/diagnostics.js';
import { formatColumns, messageOf, type Outcome, type Request, selectRows } from './command.js';
import { chooseDevice, describeMachine, formatMachine } from './info.js';
import { PROBES, type Probe, type Results, runProbe } from './probes.js';

/** Two roundings to 16 bits; in float32, what another order of summation changes. */
const TOLERANCES: Record<FloatType, number> = { float16: 2 ** -10, bfloat16: 2 ** -7, float32: 2 ** -16 };

export const FLOAT_TYPES = Object.keys(TOLERANCES) as FloatType[];

export interface Finding {
  name: string;
  dtype: FloatType;
  kernels: string[];
  /** Null if the results are right. */
  fault: string | null;
}

function referenceResults(probes: readonly Probe[]): Map<string, Results> {
  const program = fileURLToPath(new URL('reference-process.js', import.meta.url));
  const env = { ...process.env, HALFCORE_DEVICE: 'cpu', HALFCORE_CPU: 'portable', HALFCORE_THREADS: '1' };
  return deserialize(
    execFileSync(process.execPath, [program, ...probes.map(({ name }) => name)], { env, maxBuffer: 2 ** 28 }),
  );
}

/** Integers must be equal. A float's error is measured against its own size plus that of a typical element. */
function firstDifference(actual: Results, expected: Results, tolerance: number): string | null {
  for (const [result, wanted] of expected.entries()) {
    const got = actual[result];
    if (got?.length !== wanted.length) return `result ${result} has ${got?.length ?? 0} values, not ${wanted.length}`;
    const typical = Math.sqrt(Float64Array.from(wanted).reduce((sum, value) => sum + value * value, 0) / wanted.length);
    for (const [position, value] of wanted.entries()) {
      const allowed = wanted instanceof Int32Array ? 0 : tolerance * (Math.abs(value) + typical);
      if (Math.abs((got[position] as number) - value) <= allowed) continue;
      return `element ${position} of result ${result} is ${got[position]}, not ${value}`;
    }
  }
  return null;
}

function examine(probe: Probe, dtype: FloatType, expected: Results): Finding {
  const { name } = probe;
  try {
    let actual: Results = [];
    const kernels = traceKernels(() => {
      actual = runProbe(probe, dtype);
    });
    return { name, dtype, kernels: [...new Set(kernels)], fault: firstDifference(actual, expected, TOLERANCES[dtype]) };
  } catch (error) {
    return { name, dtype, kernels: [], fault: messageOf(error) };
  }
}

/** Runs each probe in each dtype on the default device. */
export function checkProbes(probes: readonly Probe[]): Finding[] {
  const reference = referenceResults(probes.filter(({ checksItself }) => !checksItself));
  return probes.flatMap((probe) =>
    FLOAT_TYPES.map((dtype) => examine(probe, dtype, probe.checksItself ? [] : (reference.get(probe.name) as Results))),
  );
}

export function formatFault({ name, dtype, fault, kernels }: Finding): string {
  return `${name}, ${dtype}: ${fault}${kernels.length > 0 ? `\n  Kernels: ${kernels.join(', ')}` : ''}`;
}

export function run(request: Request): Outcome {
  const probes = selectRows(PROBES, request);
  const machine = describeMachine(chooseDevice(request));
  const findings = checkProbes(probes);
  const failures = findings.filter(({ fault }) => fault !== null);
  const verdicts = probes.map(({ name }) => [
    name,
    ...findings.filter((finding) => finding.name === name).map(({ fault }) => (fault === null ? 'ok' : 'FAILED')),
  ]);
  const text = [
    formatMachine(machine),
    formatColumns([['', ...FLOAT_TYPES], ...verdicts]),
    ...failures.map(formatFault),
    `${findings.length - failures.length} passed, ${failures.length} failed`,
  ].join('\n\n');
  return { report: { machine, findings, failed: failures.length }, text, succeeded: failures.length === 0 };
}
