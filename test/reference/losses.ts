import { activations, sigmoid, softplus } from './activations.ts';
import { build, lift, Nd, range, total } from './array.ts';
import { indexing } from './indexing.ts';

interface Options {
  reduction?: 'mean' | 'batchmean' | 'sum' | 'none';
  labelSmoothing?: number;
  ignoreIndex?: number;
  alpha?: number;
  gamma?: number;
  beta?: number;
  weight?: Nd;
  posWeight?: Nd;
  logTarget?: boolean;
}

export function reduce(losses: Nd, { reduction = 'mean' }: Options, count = losses.data.length): Nd {
  if (reduction === 'none') return losses;
  return new Nd([], [total([...losses.data]) / ({ mean: count, batchmean: losses.shape[0] }[reduction] || 1)]);
}

function pointwise(formula: (x: number, target: number, options: Options) => number) {
  return (input: Nd, target: Nd, options: Options = {}) =>
    reduce(lift((x, t) => formula(x, t, options))(input, target), options);
}

const binaryEntropy = (x: number, target: number) => target * softplus(-x) + (1 - target) * softplus(x);

function crossEntropy(input: Nd, target: Nd, options: Options = {}): Nd {
  const { labelSmoothing = 0, ignoreIndex = -100 } = options;
  const classes = input.shape[1];
  const logProbabilities = activations.logSoftmax(input, 1);
  const classWeight = (label: number) => options.weight?.data[label] ?? 1;
  const soft = target.shape.length === input.shape.length;
  const losses = build(input.shape.toSpliced(1, 1), (index) => {
    if (!soft && target.at(index) === ignoreIndex) return 0;
    const terms = range(classes).map((c) => {
      const at = index.toSpliced(1, 0, c);
      const share = soft ? target.at(at) : Number(target.at(index) === c);
      const weight = share * (1 - labelSmoothing) + labelSmoothing / classes;
      return weight === 0 ? 0 : -weight * classWeight(c) * logProbabilities.at(at);
    });
    return total(terms);
  });
  return reduce(
    losses,
    options,
    soft ? undefined : total([...target.data].filter((label) => label !== ignoreIndex).map(classWeight)),
  );
}

const focalLoss = pointwise((x, target, { alpha = 0.25, gamma = 2 }) => {
  const miss = target * sigmoid(-x) + (1 - target) * sigmoid(x);
  const balance = alpha < 0 ? 1 : alpha * target + (1 - alpha) * (1 - target);
  return balance * miss ** gamma * binaryEntropy(x, target);
});

const weightedEntropy = lift(
  (x, t, weight, positive) => weight * (positive * t * softplus(-x) + (1 - t) * softplus(x)),
);

export const losses = {
  crossEntropy,
  binaryCrossEntropyWithLogits: (input: Nd, target: Nd, options: Options = {}) =>
    reduce(weightedEntropy(input, target, options.weight ?? 1, options.posWeight ?? 1), options),
  sigmoidFocalLoss: (input: Nd, target: Nd, options = {}) =>
    focalLoss(
      input,
      target.shape.length < input.shape.length ? indexing.oneHot(target, input.shape.at(-1)) : target,
      options,
    ),
  l1Loss: pointwise((x, target) => Math.abs(x - target)),
  klDiv: pointwise((x, target, { logTarget }) =>
    logTarget ? Math.exp(target) * (target - x) : target && target * (Math.log(target) - x),
  ),
  smoothL1Loss: pointwise((x, target, { beta = 1 }) => {
    const distance = Math.abs(x - target);
    return distance < beta ? distance ** 2 / (2 * beta) : distance - beta / 2;
  }),
  mseLoss: pointwise((x, target) => (x - target) ** 2),
};
