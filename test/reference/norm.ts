import { type Activation, activate, activationSlope } from './activations.ts';
import { Nd, product, range, total } from './array.ts';
import { mean, variance } from './reductions.ts';

export interface NormOptions {
  weight?: Nd;
  bias?: Nd;
  runningMean?: Nd;
  runningVar?: Nd;
  training?: boolean;
  momentum?: number;
  eps?: number;
  residual?: Nd;
  activation?: Activation;
}

/** Batch norm with everything that it works out on the way, and its backward pass. */
export function analyseBatchNorm(x: Nd, options: NormOptions) {
  const { weight, bias, runningMean, runningVar, training, momentum = 0.1, eps = 1e-5, residual, activation } = options;
  const pixels = product(x.shape.slice(2));
  const channel = (position: number) => Math.floor(position / pixels) % x.shape[1];
  const perChannel = (array: Nd, combine: (values: number[]) => number) => {
    const groups: number[][] = range(x.shape[1]).map(() => []);
    for (const [position, value] of array.data.entries()) groups[channel(position)].push(value);
    return new Nd([x.shape[1]], groups.map(combine));
  };
  const count = x.shape[0] * pixels;
  const centre = !training && runningMean ? runningMean : perChannel(x, mean);
  const spread = !training && runningVar ? runningVar : perChannel(x, (values) => variance(values, 0));
  const inverse = (i: number) => 1 / Math.sqrt(spread.data[channel(i)] + eps);
  const gain = (i: number) => weight?.data[channel(i)] ?? 1;
  const normalised = x.map((value, i) => (value - centre.data[channel(i)]) * inverse(i));
  const linear = normalised.map(
    (value, i) => value * gain(i) + (bias?.data[channel(i)] ?? 0) + (residual?.data[i] ?? 0),
  );
  const blend = (old: number, fresh: number) => (training ? (1 - momentum) * old + momentum * fresh : old);

  function gradients(upstream: Nd) {
    const flow = upstream.map((value, i) => value * activationSlope(linear.data[i], activation));
    const weighted = flow.map((value, i) => value * normalised.data[i]);
    const [ofBias, ofWeight] = [perChannel(flow, total), perChannel(weighted, total)];
    const viaStatistics = (i: number) =>
      (ofBias.data[channel(i)] + normalised.data[i] * ofWeight.data[channel(i)]) / count;
    const ofX = flow.map((value, i) => gain(i) * inverse(i) * (value - (training ? viaStatistics(i) : 0)));
    return { x: ofX, weight: ofWeight, bias: ofBias, residual: flow };
  }

  return {
    linear,
    output: linear.map((value) => activate(value, activation)),
    runningMean: runningMean?.map((old, c) => blend(old, centre.data[c])),
    runningVar: runningVar?.map((old, c) => blend(old, (spread.data[c] * count) / (count - 1))),
    gradients,
  };
}

export const batchNorm = (x: Nd, options: NormOptions) => analyseBatchNorm(x, options).output;

type SampleNormOptions = Pick<NormOptions, 'weight' | 'bias' | 'eps'>;

/** Normalises each run of `length` elements. `parameterAt` says which weight an element gets. */
function analyseRuns(x: Nd, length: number, parameterAt: (position: number) => number, options: SampleNormOptions) {
  const { weight, bias, eps = 1e-5 } = options;
  const perRun = (array: Nd, measure: (values: number[]) => number) => {
    const found = range(x.data.length / length || 0).map((run) =>
      measure([...array.data.subarray(run * length, (run + 1) * length)]),
    );
    return (position: number) => found[Math.floor(position / length)];
  };
  const [centre, inverse] = [perRun(x, mean), perRun(x, (values) => 1 / Math.sqrt(variance(values, 0) + eps))];
  const normalised = x.map((value, i) => (value - centre(i)) * inverse(i));
  const gain = (i: number) => weight?.data[parameterAt(i)] ?? 1;

  function gradients(upstream: Nd): Nd[] {
    const flow = upstream.map((value, i) => value * gain(i));
    const [offset, slope] = [flow, flow.map((value, i) => value * normalised.data[i])].map((each) =>
      perRun(each, mean),
    );
    const [ofWeight, ofBias] = [new Nd(weight.shape), new Nd(weight.shape)];
    for (const [i, value] of upstream.data.entries()) {
      ofWeight.data[parameterAt(i)] += value * normalised.data[i];
      ofBias.data[parameterAt(i)] += value;
    }
    return [flow.map((value, i) => inverse(i) * (value - offset(i) - normalised.data[i] * slope(i))), ofWeight, ofBias];
  }

  return { output: normalised.map((value, i) => value * gain(i) + (bias?.data[parameterAt(i)] ?? 0)), gradients };
}

export function analyseLayerNorm(x: Nd, shape: number | number[], options: SampleNormOptions = {}) {
  const length = product([shape].flat());
  return analyseRuns(x, length, (position) => position % length, options);
}

export function analyseGroupNorm(x: Nd, groups: number, options: SampleNormOptions = {}) {
  const pixels = product(x.shape.slice(2));
  return analyseRuns(
    x,
    (x.shape[1] / groups) * pixels,
    (position) => Math.floor(position / pixels) % x.shape[1],
    options,
  );
}

export const sampleNorms = {
  layerNorm: (x: Nd, shape: number | number[], options = {}) => analyseLayerNorm(x, shape, options).output,
  groupNorm: (x: Nd, groups: number, options = {}) => analyseGroupNorm(x, groups, options).output,
  instanceNorm: (x: Nd, options = {}) => analyseGroupNorm(x, x.shape[1], options).output,
};
