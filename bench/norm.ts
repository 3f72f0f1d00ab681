import * as hc from 'halfcore';
import { checkSum, samplesOf } from './check.js';
import {
  backwardAgain,
  bytesOf,
  dtypesOf,
  gradientOf,
  type Prepared,
  randomImages,
  type Setting,
  type Workload,
} from './workload.js';

/** The channels and side of the block outputs in each stage of ResNet-50. */
const STAGES = [
  [256, 56],
  [512, 28],
  [1024, 14],
  [2048, 7],
] as const;

type Pass = 'forward' | 'backward';

const lastChannel = (tensor: hc.Tensor) => Array.from(tensor.select(1, tensor.size(1) - 1).data());
const meanOf = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;
const at = (values: number[], index: number) => values[index] ?? Number.NaN;

function normalised(x: hc.Tensor): { values: number[]; invStd: number } {
  const raw = lastChannel(x);
  const mean = meanOf(raw);
  const invStd = 1 / Math.sqrt(meanOf(raw.map((value) => (value - mean) ** 2)) + 1e-5);
  return { values: raw.map((value) => (value - mean) * invStd), invStd };
}

function checkForward(x: hc.Tensor, residual: hc.Tensor, y: hc.Tensor): void {
  const [{ values }, added, actual] = [normalised(x), lastChannel(residual), lastChannel(y)];
  for (let i = 0; i < values.length; i += 7) {
    const terms = [at(values, i), at(added, i), Math.max(0, -at(values, i) - at(added, i))];
    checkSum(at(actual, i), y.dtype, [3], (term) => at(terms, term));
  }
}

function checkBackward(x: hc.Tensor, residual: hc.Tensor, dy: hc.Tensor): void {
  const [{ values, invStd }, added] = [normalised(x), lastChannel(residual)];
  const [dx, dResidual] = [lastChannel(gradientOf(x)), lastChannel(gradientOf(residual))];
  // An input within rounding of the kink may fall on either side of it.
  const passes = (i: number) => {
    const input = at(values, i) + at(added, i);
    return Math.abs(input) < 1e-5 ? at(dResidual, i) !== 0 : input > 0;
  };
  const g = lastChannel(dy).map((value, i) => (passes(i) ? value : 0));
  const [offset, tilt] = [meanOf(g), meanOf(g.map((value, i) => value * at(values, i)))];
  for (const i of samplesOf(g.length)) {
    checkSum(at(dResidual, i), x.dtype, [1], () => at(g, i));
    checkSum(at(dx, i), x.dtype, [3], (term) => invStd * at([at(g, i), -offset, -tilt * at(values, i)], term));
  }
}

function prepare(batch: number, channels: number, side: number, pass: Pass, dtype: hc.FloatType): Prepared {
  const images = () => randomImages(batch, channels, side, side, dtype);
  const [x, residual] = [images(), images()];
  x.requiresGrad = true;
  residual.requiresGrad = true;
  const norm = new hc.nn.BatchNorm2d(channels, { activation: 'relu' });
  const forward = () => norm.forward(x, residual);
  if (pass === 'forward') return { run: forward, check: () => checkForward(x, residual, forward()) };

  const [y, dy] = [forward(), images()];
  const leaves = [x, residual, ...norm.parameters()];
  const run = () => backwardAgain(y, dy, leaves);
  const check = () => {
    run();
    checkBackward(x, residual, dy);
  };
  return { run, check };
}

/** Training-mode batch norm, a residual and a ReLU. PyTorch is quick at these in halves, so it runs the same dtype. */
export function normWorkloads(setting: Setting): Workload[] {
  const batch = setting.scaledDown ? 1 : { cpu: 8, gpu: 128 }[setting.suite];
  // Forward reads x twice and the residual, and writes y. Backward reads x and dy twice, and writes two gradients.
  const tensorsMoved = { forward: 4, backward: 6 };
  return dtypesOf(setting).flatMap((dtype) =>
    (['forward', 'backward'] as const).flatMap((pass) =>
      STAGES.map(([channels, side]) => ({
        group: `norm ${pass}`,
        shape: `${batch}×${channels}×${side}²`,
        dtype,
        work: { bytes: tensorsMoved[pass] * batch * channels * side ** 2 * bytesOf(dtype) },
        peer: () => ({ kind: 'norm', dtype, batch, channels, side, part: pass }),
        prepare: () => prepare(batch, channels, side, pass, dtype),
      })),
    ),
  );
}
