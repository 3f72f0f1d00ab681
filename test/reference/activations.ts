import { lift, mapLines, type Nd, total } from './array.ts';

export type Activation = keyof typeof named | 'relu' | 'silu' | { leakyRelu: number } | undefined;

export const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));
export const softplus = (x: number) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));

/** The standard normal distribution function: a power series near 0, a continued fraction in the tails. */
function normalDistribution(x: number): number {
  const density = Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);
  if (Math.abs(x) > 4) {
    let fraction = Math.abs(x);
    for (let k = 60; k > 0; k--) fraction = Math.abs(x) + k / fraction;
    return x < 0 ? density / fraction : 1 - density / fraction;
  }
  let series = 0;
  for (let k = 1, term = x; Math.abs(term) > 1e-20 * Math.abs(x); k += 2, term *= (x * x) / k) series += term;
  return 0.5 + density * series;
}

export function logSumExp(values: number[]): number {
  const peak = values.reduce((a, b) => Math.max(a, b), -Infinity);
  return Number.isFinite(peak) ? peak + Math.log(total(values.map((value) => Math.exp(value - peak)))) : peak;
}

const erf = (x: number) => 2 * normalDistribution(x * Math.SQRT2) - 1;
const relu6 = (x: number) => Math.min(Math.max(x, 0), 6);

const named = {
  relu6,
  hardswish: (x: number) => (x * relu6(x + 3)) / 6,
  mish: (x: number) => x * Math.tanh(softplus(x)),
  gelu: (x: number) => x * normalDistribution(x),
};

export function activate(x: number, activation: Activation): number {
  if (activation === undefined) return x;
  if (typeof activation === 'string' && activation in named) return named[activation](x);
  if (activation === 'silu') return x * sigmoid(x);
  if (activation === 'relu') return Math.max(x, 0);
  return x > 0 ? x : x * activation.leakyRelu;
}

export function activationSlope(x: number, activation: Activation): number {
  if (activation === undefined) return 1;
  if (activation === 'silu') return sigmoid(x) * (1 + x * sigmoid(-x));
  if (x > 0) return 1;
  return activation === 'relu' ? 0 : activation.leakyRelu;
}

const logSoftmax = (x: Nd, dim: number) =>
  mapLines(x, dim, (line) => {
    const normaliser = logSumExp(line);
    return line.map((value) => value - normaliser);
  });

export const activations = {
  relu: lift((x) => activate(x, 'relu')),
  sigmoid: lift(sigmoid),
  tanh: lift(Math.tanh),
  silu: lift((x) => activate(x, 'silu')),
  gelu: (x: Nd, { approximate = 'none' } = {}) =>
    x.map(
      approximate === 'none'
        ? named.gelu
        : (v) => 0.5 * v * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (v + 0.044715 * v ** 3))),
    ),
  relu6: lift(relu6),
  hardsigmoid: lift((x) => relu6(x + 3) / 6),
  hardswish: lift(named.hardswish),
  mish: lift(named.mish),
  elu: (x: Nd, { alpha = 1 } = {}) => x.map((value) => (value > 0 ? value : alpha * Math.expm1(value))),
  erf: lift(erf),
  softplus: lift(softplus),
  leakyRelu: (x: Nd, { slope = 0.01 } = {}) => x.map((value) => activate(value, { leakyRelu: slope })),
  softmax: (x: Nd, dim: number) => logSoftmax(x, dim).map(Math.exp),
  logSoftmax,
  /** Only the settings that leave nothing to chance. */
  dropout: (x: Nd, { p = 0.5, training = true }) => x.map((value) => (training && p === 1 ? 0 : value)),
  bernoulli: (certainties: Nd) => certainties,
};
