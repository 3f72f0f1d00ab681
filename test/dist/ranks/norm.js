import * as hc from 'halfcore';
import { errorOf, fixedValues, stateOf, summary, valuesOf } from './support.js';

const synchronised = (model) => hc.dist.replicate(model, { syncBatchNorm: true });
const column = (values, dtype) => hc.tensor(values, { shape: [values.length, 1], dtype });

export function unevenRanks({ rank }) {
  const norm = synchronised(new hc.nn.BatchNorm1d(1));
  return { y: valuesOf(norm.forward(column([[1, 2, 3], [10], []][rank]))), state: stateOf(norm) };
}

export function largeMean({ rank }) {
  const norm = synchronised(new hc.nn.BatchNorm1d(1));
  return summary(norm.forward(column([Array(63).fill(8192), [8200], []][rank], 'float16')));
}

export function tooFewValues({ rank }) {
  const norm = synchronised(new hc.nn.BatchNorm1d(1));
  const error = errorOf(() => norm.forward(column(rank === 1 ? [5] : [])));
  norm.forward(column([])).sum().backward();
  return { error, state: stateOf(norm), gradient: valuesOf(norm.weight.grad) };
}

/** Rank 0 has four of the five samples, rank 1 has one, and any other has none. One process has them all. */
export function fused({ rank, worldSize }) {
  const [start, end] =
    worldSize === 1
      ? [0, 5]
      : [
          [0, 4],
          [4, 5],
          [5, 5],
        ][rank];
  const run = (dtype, activation) => {
    const own = (seed) => fixedValues([5, 11, 2, 3], seed).slice(0, start, end).to(dtype).clone();
    const [x, residual, upstream] = [1, 2, 3].map(own);
    const norm = new hc.nn.BatchNorm2d(11, { activation });
    norm.weight.assign(fixedValues([11], 4));
    norm.bias.assign(fixedValues([11], 5));
    synchronised(norm);
    x.requiresGrad = residual.requiresGrad = true;
    const y = norm.forward(x, residual);
    y.backward(upstream);
    const sums = [norm.weight.grad.mul(worldSize), norm.bias.grad.mul(worldSize), norm.runningMean, norm.runningVar];
    return { dtype, bySample: [y, x.grad, residual.grad].map(valuesOf), byChannel: sums.map(valuesOf) };
  };
  const activations = [undefined, 'relu', 'silu', { leakyRelu: 0.1 }];
  return ['float32', 'float16'].flatMap((dtype) => activations.map((activation) => run(dtype, activation)));
}

/** Only rank 0 takes the gradient, of its first output, through a checkpoint. */
export function gradAlone({ rank, worldSize }) {
  const norm = synchronised(new hc.nn.BatchNorm1d(1));
  const x = column(worldSize === 1 ? [1, 2, 3, 10] : [[1, 2, 3], [10], []][rank]);
  x.requiresGrad = true;
  const y = hc.checkpoint((input) => norm.forward(input), x);
  return rank === 0 ? valuesOf(hc.grad(y.select(0, 0).sum(), [x])[0]).slice(0, 3) : null;
}

export function withoutStatistics({ rank }) {
  const evaluating = synchronised(new hc.nn.BatchNorm1d(1, { eps: 0 })).eval();
  const frozen = hc.nn.freezeBatchNorm(synchronised(new hc.nn.BatchNorm1d(1, { eps: 0 })));
  return rank === 1 ? [evaluating, frozen].map((norm) => norm.forward(column([3])).item()) : null;
}

export function unsynchronised({ rank }) {
  const norm = hc.dist.replicate(new hc.nn.BatchNorm1d(1, { momentum: 1 }), { compress: true });
  norm
    .forward(column([0, 12 * 1001 * rank]))
    .sum()
    .backward();
  return norm.runningMean.item();
}

export function differentNorms({ rank }) {
  const model = synchronised(new hc.nn.Sequential(new hc.nn.BatchNorm1d(1), new hc.nn.BatchNorm1d(1)));
  return errorOf(() => model.layers[rank === 1 ? 1 : 0].forward(column([1, 2])));
}
