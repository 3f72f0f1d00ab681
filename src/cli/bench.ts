import * as hc from '../index.js';
import { describeDevice } from '../native/diagnostics.js';
import { checkProbes, FLOAT_TYPES, formatFault } from './check.js';
import { formatColumns, type Outcome, type Request, selectRows } from './command.js';
import { chooseDevice, describeMachine, formatMachine } from './info.js';
import { PROBES } from './probes.js';
import { formatPeaks, measurePeaks, median, rateOf, sample, type Work } from './timing.js';

const MILLISECONDS_A_ROW = 150;

interface Prepared {
  shape: string;
  work?: Work;
  run(): unknown;
}

interface Benchmark {
  /** That of the probe that checks it. */
  name: string;
  prepare(dtype: hc.FloatType, onGpu: boolean): Prepared;
}

/** An activation of a ResNet's first stage, channels-last. */
function activation(dtype: hc.FloatType, onGpu: boolean): { x: hc.Tensor; bytes: number; shape: string } {
  const x = hc.randn([onGpu ? 128 : 8, 56, 56, 64], { dtype }).permute([0, 3, 1, 2]);
  return { x, bytes: x.numel * (dtype === 'float32' ? 4 : 2), shape: x.shape.join('×') };
}

const PREPARATIONS: Record<string, Benchmark['prepare']> = {
  matmul(dtype, onGpu) {
    const side = onGpu ? 4096 : 1024;
    const [a, b] = [hc.randn([side, side], { dtype }), hc.randn([side, side], { dtype })];
    return { shape: `${side}³`, work: { flops: 2 * side ** 3 }, run: () => hc.matmul(a, b) };
  },
  'conv dense'(dtype, onGpu) {
    const { x, shape } = activation(dtype, onGpu);
    const weight = hc.nn.parameter(hc.randn([64, 64, 3, 3], { dtype }));
    const run = () => hc.noGrad(() => hc.conv2d(x, weight, { padding: 1 }));
    return { shape: `3×3 on ${shape}`, work: { flops: 2 * x.numel * 64 * 9 }, run };
  },
  'conv depthwise'(dtype, onGpu) {
    const { x, bytes, shape } = activation(dtype, onGpu);
    const weight = hc.nn.parameter(hc.randn([64, 1, 3, 3], { dtype }));
    const run = () => hc.noGrad(() => hc.conv2d(x, weight, { padding: 1, groups: 64 }));
    return { shape: `3×3 on ${shape}`, work: { bytes: 2 * bytes }, run };
  },
  'batch norm'(dtype, onGpu) {
    const { x, bytes, shape } = activation(dtype, onGpu);
    const residual = activation(dtype, onGpu).x;
    const run = () => hc.batchNorm(x, { training: true, residual, activation: 'relu' });
    return { shape: `with add and ReLU on ${shape}`, work: { bytes: 4 * bytes }, run };
  },
  nms(dtype) {
    const corners = hc.rand([10_000, 2]).mul(1000);
    const boxes = hc.cat([corners, corners.add(hc.rand([10_000, 2]).mul(100)).add(10)], 1).to(dtype);
    const scores = hc.rand([10_000], { dtype });
    return { shape: '10,000 boxes', run: () => hc.nms(boxes, scores) };
  },
  elementwise(dtype, onGpu) {
    const { x, bytes, shape } = activation(dtype, onGpu);
    const other = activation(dtype, onGpu).x;
    return { shape: `add on ${shape}`, work: { bytes: 3 * bytes }, run: () => x.add(other) };
  },
};

const BENCHMARKS: Benchmark[] = Object.entries(PREPARATIONS).map(([name, prepare]) => ({ name, prepare }));

export function run(request: Request): Outcome {
  const benchmarks = selectRows(BENCHMARKS, request);
  const device = chooseDevice(request);
  if (describeDevice(device).simulated) throw new Error('The simulator says nothing about time. Use --device cpu.');
  const findings = checkProbes(PROBES.filter((probe) => benchmarks.some(({ name }) => name === probe.name)));
  const failures = findings.filter(({ fault }) => fault !== null);
  if (failures.length > 0) throw new Error(['A wrong kernel is not timed.', ...failures.map(formatFault)].join('\n'));

  const peaks = measurePeaks(device);
  const measure = ({ name, prepare }: Benchmark, dtype: hc.FloatType) => {
    const prepared = prepare(dtype, device !== 'cpu');
    const ms = median(sample(device, prepared.run, MILLISECONDS_A_ROW));
    return {
      name,
      shape: prepared.shape,
      dtype,
      ms,
      rate: prepared.work ? rateOf(prepared.work, dtype, ms, peaks) : null,
    };
  };
  const rows = benchmarks.flatMap((benchmark) => FLOAT_TYPES.map((dtype) => hc.scope(() => measure(benchmark, dtype))));
  const cells = rows.map(({ name, shape, dtype, ms, rate }) => [
    name,
    shape,
    dtype,
    `${ms.toFixed(3)} ms`.padStart(11),
    ...(rate
      ? [
          `${rate.value.toFixed(0).padStart(6)} ${rate.unit}`,
          `${(100 * rate.shareOfPeak).toFixed(0).padStart(3)}% of peak`,
        ]
      : []),
  ]);
  const machine = describeMachine(device);
  const text = [formatMachine(machine), formatPeaks(peaks), formatColumns(cells)].join('\n\n');
  return { report: { machine, peaks, rows }, text, succeeded: true };
}
