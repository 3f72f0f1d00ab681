// A convolution of known geometry, and its gradient.
import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { arranged, arrangedWeight, cast, floatVector, reshapeNoGrad } from '../core/arrange.js';
import { checkOptionalVector } from '../core/checks.js';
import type { FloatType } from '../core/dtype.js';
import { Layout, type Order, withDimLast } from '../core/layout.js';
import { sumTo } from '../core/lines.js';
import { type Formula, filled, map } from '../core/map.js';
import { productDtype } from '../core/precision.js';
import { empty, type Tensor } from '../core/tensor.js';
import { type FusedActivation, suitsProducts } from '../launch/activations.js';
import { type ConvGeometry, type PassOptions, type RunPass, runPlanarPass } from './conv-passes.js';
import { runVolumePass, volumeFilterOrder } from './conv-volumes.js';

/** How the kernels want a weight of this rank to lie. */
export function filterOrder(rank: number): Order {
  return rank === 5 ? volumeFilterOrder : withDimLast(rank, 1);
}

const runnerOf = ({ axes }: ConvGeometry): RunPass => (axes.length === 3 ? runVolumePass : runPlanarPass);

/** The forward pass or the data gradient. A transposed convolution has the two the other way round. */
function convolvePass(
  pass: 'forward' | 'data',
  geometry: ConvGeometry,
  source: Tensor,
  w: Tensor,
  dtype: FloatType,
  options?: PassOptions,
): Tensor {
  const shape = [geometry.batch, pass === 'data' ? geometry.inChannels : geometry.outChannels];
  for (const axis of geometry.axes) shape.push(pass === 'data' ? axis.input : axis.output);
  const out = empty(Layout.dense(shape, withDimLast(shape.length, 1)), dtype, source.device);
  if (geometry.batch > 0) runnerOf(geometry)(pass, geometry, source, w, out, options);
  return out;
}

function weightGradient(geometry: ConvGeometry, x: Tensor, y: Tensor, want: Want): Tensor {
  const layout = Layout.dense(want.shape, filterOrder(want.shape.length));
  if (geometry.batch === 0) return filled(layout, 'float32', want.device, 0);
  const w = empty(layout, 'float32', want.device);
  runnerOf(geometry)('weight', geometry, x, y, w);
  return w;
}

interface Saved {
  geometry: ConvGeometry;
  transposed: boolean;
  activation: FusedActivation;
  input: Tensor | undefined;
  weight: Tensor | undefined;
  /** The activation's output or, where its slope cannot be told from that, its input. */
  savedActivation: Tensor | undefined;
}

const convRule: Rule<Saved> = (gradient, saved, [forInput, forWeight, forBias]) => {
  const { geometry, transposed, activation, input, weight, savedActivation } = saved;
  const { dtype } = gradient;
  const slope = { alpha: activation.slope, beta: 0 };
  const inner =
    savedActivation && activation.kind !== 'none'
      ? map(`${activation.kind}Gradient`, dtype, [gradient, savedActivation], slope)
      : gradient;
  const upstream = arranged(inner, dtype, withDimLast(inner.ndim, 1));
  const [x, y] = transposed ? [upstream, input] : [input, upstream];
  return [
    forInput &&
      weight &&
      convolvePass(
        transposed ? 'forward' : 'data',
        geometry,
        upstream,
        weight,
        forInput.dtype === dtype ? dtype : 'float32',
      ),
    forWeight && x && y && weightGradient(geometry, x, y, forWeight),
    forBias &&
      reshapeNoGrad(sumTo(upstream, [...forBias.shape, ...geometry.axes.map(() => 1)], forBias.dtype), forBias.shape),
  ];
};

interface Convolution {
  geometry: ConvGeometry;
  transposed: boolean;
  activation: FusedActivation;
  bias: Tensor | undefined;
  /** Filled with the result's per-channel count, mean and M2. */
  moments?: Tensor;
}

export function convolve(
  x: Tensor,
  weight: Tensor,
  { geometry, transposed, activation, bias, moments }: Convolution,
): Tensor {
  checkOptionalVector(bias, 'the bias', transposed ? geometry.inChannels : geometry.outChannels, x);
  const dtype = productDtype(x, weight, bias);
  const input = arranged(x, dtype, withDimLast(x.ndim, 1));
  const filters = arrangedWeight(weight, dtype, filterOrder(weight.ndim));
  const offsets = floatVector(bias);
  const reusesWeight = filters.storage.isWeight && !needsGrad(weight);
  const pass = transposed ? 'data' : 'forward';
  let output: Tensor;
  let savedActivation: Tensor | undefined;
  const outputHidesSlope = activation.kind === 'silu' || (activation.kind === 'leakyRelu' && activation.slope < 0);
  if (suitsProducts(activation) && !(outputHidesSlope && [x, weight, bias].some(needsGrad))) {
    output = convolvePass(pass, geometry, input, filters, dtype, { bias: offsets, reusesWeight, activation, moments });
    savedActivation = activation.kind === 'none' ? undefined : output;
  } else {
    // Going through float32 keeps the fused kernel's single rounding.
    const sums = convolvePass(pass, geometry, input, filters, 'float32', { bias: offsets, reusesWeight });
    output = map(activation.kind as Formula, dtype, [sums], { alpha: activation.slope, beta: 0 });
    savedActivation = [x, weight, bias].some(needsGrad) ? cast(sums, dtype) : undefined;
  }
  return record(output, [x, weight, bias], convRule, {
    geometry,
    transposed,
    activation,
    savedActivation,
    input: needsGrad(weight) ? input : undefined,
    weight: needsGrad(x) ? filters : undefined,
  });
}
