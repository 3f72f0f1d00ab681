// The figures that compare the library with itself: memory, start-up, and growth with size.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';
import { collectGarbage } from '#diagnostics';
import { median, type Peaks } from '#timing';
import { convWorkload } from './conv.js';
import { addWorkload } from './elementwise.js';
import { measure } from './harness.js';
import { trainingStep } from './models.js';
import { nmsWorkload } from './nms.js';
import { ROOT } from './peers/process.js';
import type { Result } from './targets.js';
import type { Setting, Workload } from './workload.js';

/** Runs a program in a new process, and returns the number that it prints. */
function numberFrom(program: string): number {
  const options = { cwd: fileURLToPath(ROOT), encoding: 'utf8' } as const;
  return Number(execFileSync(process.execPath, ['--input-type=module', '--eval', program], options));
}

/** The peak of tensor memory, with the model and its optimizer, over a few warm steps of ResNet-50 at batch 16. */
export function peakBytes(dtype: hc.FloatType, isScoped: boolean): number {
  const step = trainingStep(50, 16, 224, dtype);
  const run = isScoped ? () => hc.scope(() => void step()) : step;
  run();
  collectGarbage();
  hc.resetPeakMemory();
  for (let i = 0; i < (isScoped ? 1 : 3); i++) run();
  return hc.memoryStats().peakBytes;
}

function memoryResults(): Result[] {
  const peak = (dtype: hc.FloatType, isScoped: boolean) =>
    numberFrom(`console.log(String((await import('${import.meta.url}')).peakBytes('${dtype}', ${isScoped})))`);
  const [full, half, unscoped] = [peak('float32', true), peak('float16', true), peak('float16', false)];
  const mebibytes = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;
  const ratio = (label: string, a: number, b: number, atMost: number): Result => {
    return { label: `${label} (${mebibytes(a)} / ${mebibytes(b)})`, value: a / b, unit: '×', atMost };
  };
  return [
    ratio('memory of a ResNet-50 step in scope, float16 over float32', half, full, 0.65),
    ratio('memory of that float16 step, without scope over with', unscoped, half, 1.6),
  ];
}

function importResults(): Result[] {
  const program = `
    const start = performance.now();
    const hc = await import('halfcore');
    hc.tensor([1, 2]).add(1).data();
    console.log(String(performance.now() - start));`;
  const value = median(Array.from({ length: 5 }, () => numberFrom(program)));
  return [{ label: 'import to first result', value, unit: ' ms', atMost: 100 }];
}

async function growthResults(setting: Setting, peaks: Peaks): Promise<Result[]> {
  const conv = (batch: number) => convWorkload(setting, batch, [56, 64, 64, 3, 1], 'forward', 'float16');
  const cases: [string, Workload, Workload, number][] = [
    ['3×3 conv, batch 8 to 80', conv(8), conv(80), 10],
    ['NMS, 10,000 to 100,000 boxes', nmsWorkload(10_000, 1), nmsWorkload(100_000, 1), 100],
    ['add, 10 to 100 million elements', addWorkload(10_000_000), addWorkload(100_000_000), 10],
  ];
  const results: Result[] = [];
  for (const [label, small, large, growth] of cases) {
    // The sizes take turns, as the peers do, so that a change in the machine's mood meets both.
    const ratios: number[] = [];
    for (let round = 0; round < 5; round++) {
      const before = await measure(small, setting.device, peaks, []);
      ratios.push((await measure(large, setting.device, peaks, [])).ms / before.ms);
      collectGarbage();
    }
    results.push({ label: `growth of time: ${label}`, value: median(ratios), unit: '×', atMost: growth });
  }
  return results;
}

export async function footprintResults(setting: Setting, peaks: Peaks, filter: RegExp): Promise<Result[]> {
  if (setting.suite !== 'cpu') return [];
  return [
    ...(filter.test('footprint') ? memoryResults() : []),
    ...(filter.test('import') ? importResults() : []),
    ...(filter.test('growth') ? await growthResults(setting, peaks) : []),
  ];
}
