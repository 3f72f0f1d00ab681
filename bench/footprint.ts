// The figures that compare the library with itself: memory, start-up, compiling, and growth with size.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { collectGarbage } from '#diagnostics';
import { median, type Peaks } from '#timing';
import { type compileProbes, INFERENCE_SIDE, LARGEST_ACTIVATION_BYTES } from './compile-probes.js';
import { convWorkload } from './conv.js';
import { addWorkload } from './elementwise.js';
import { measure } from './harness.js';
import { ANNOTATIONS, type probes } from './memory-probes.js';
import { nmsWorkload } from './nms.js';
import { ROOT } from './peers/process.js';
import type { Result } from './targets.js';
import type { Setting, Workload } from './workload.js';

/** Runs a program in a new process, and returns the number that it prints. */
function numberFrom(program: string): number {
  const options = { cwd: fileURLToPath(ROOT), encoding: 'utf8' } as const;
  return Number(execFileSync(process.execPath, ['--input-type=module', '--eval', program], options));
}

type Probes = typeof probes & typeof compileProbes;

function probe<Name extends keyof Probes>(name: Name, ...args: Parameters<Probes[Name]>): number {
  return numberFrom(`
    import { compileProbes } from '${new URL('compile-probes.js', import.meta.url)}';
    import { probes } from '${new URL('memory-probes.js', import.meta.url)}';
    console.log(String(await { ...probes, ...compileProbes }.${name}(...${JSON.stringify(args)})));`);
}

function ratio(label: string, a: number, b: number, atMost: number): Result {
  const mebibytes = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;
  return { label: `${label} (${mebibytes(a)} / ${mebibytes(b)})`, value: a / b, unit: '×', atMost };
}

function memoryResults(): Result[] {
  const [full, half] = [probe('trainingPeak', 'float32', true), probe('trainingPeak', 'float16', true)];
  return [
    ratio('memory of a ResNet-50 step in scope, float16 over float32', half, full, 0.65),
    ratio('memory of that float16 step, without scope over with', probe('trainingPeak', 'float16', false), half, 1.6),
    ratio(
      'memory of ResNet-50 inference at 800×1200, with scope over without',
      probe('inferencePeak', true),
      probe('inferencePeak', false),
      1,
    ),
    {
      label: "ResNet-50's float16 weights with their cached copies, over the weights",
      value: probe('weightCopies', 'float16'),
      unit: '×',
      atMost: 2,
    },
  ];
}

function compiledMemoryResults(): Result[] {
  const step = (name: string, network: 'mobile' | 'efficientDet') => {
    const [compiled, eager] = [probe('stepPeak', network, true), probe('stepPeak', network, false)];
    return ratio(`memory of a compiled ${name} step, over eager's in scope`, compiled, eager, 1);
  };
  const inference = `memory of compiled ResNet-50 inference at ${INFERENCE_SIDE}², over its largest activation`;
  return [
    step('MobileNetV3', 'mobile'),
    step('EfficientDet-D0', 'efficientDet'),
    ratio(inference, probe('compiledInferencePeak'), LARGEST_ACTIVATION_BYTES, 3),
  ];
}

function compiledLatencyResults(): Result[] {
  const usual = (name: 'compileTime' | 'longestStall') => median([probe(name), probe(name), probe(name)]);
  const stall = `the event loop's longest stall during async ResNet-50 inference at ${INFERENCE_SIDE}²`;
  return [
    {
      label: "compiling EfficientDet-D0's step, beyond running it",
      value: usual('compileTime'),
      unit: ' ms',
      atMost: 1000,
    },
    { label: stall, value: usual('longestStall'), unit: ' ms', atMost: 5 },
  ];
}

function heapResults(): Result[] {
  return (['training', 'inference'] as const).map((job) => {
    const round = () => probe('unscopedStep', job, ANNOTATIONS) / probe('unscopedStep', job, 0);
    const label = `time of ${job} with no scope, beside ${ANNOTATIONS.toLocaleString('en')} annotations over none`;
    return { label, value: median([round(), round(), round()]), unit: '×', atMost: 1.3 };
  });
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
    ['3×3 conv, batch 8 to 80', conv(8), conv(80), 12],
    ['NMS, 10,000 to 100,000 boxes in one image', nmsWorkload(10_000, 1), nmsWorkload(100_000, 1), 100],
    [
      'NMS, 10,000 to 100,000 boxes at one density',
      nmsWorkload(10_000, 1, 10_000),
      nmsWorkload(100_000, 1, 31_623),
      15,
    ],
    ['add, 10 to 100 million elements', addWorkload(10_000_000), addWorkload(100_000_000), 12],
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
    ...(filter.test('compiled memory') ? compiledMemoryResults() : []),
    ...(filter.test('compiled latency') ? compiledLatencyResults() : []),
    ...(filter.test('heap') ? heapResults() : []),
    ...(filter.test('import') ? importResults() : []),
    ...(filter.test('growth') ? await growthResults(setting, peaks) : []),
  ];
}
