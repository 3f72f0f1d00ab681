import { logSumExp } from './activations.ts';
import { build, lift, mapLines, type Nd, range, total } from './array.ts';
import { matmul, matmulGradients } from './matmul.ts';
import { shapes } from './shape.ts';

export interface AttentionOptions {
  mask?: Nd;
  isCausal?: boolean;
  scale?: number;
}

const transposed = (x: Nd) => shapes.transpose(x, -2, -1);
const scaleOf = (query: Nd, options: AttentionOptions) => options.scale ?? 1 / Math.sqrt(query.shape.at(-1));

export function attentionWeights(query: Nd, key: Nd, options: AttentionOptions): Nd {
  const { mask, isCausal } = options;
  const bias = mask?.isBool ? mask.map(Math.log) : mask;
  const products = matmul(query, transposed(key));
  const scores = build(products.shape, (at) =>
    isCausal && at.at(-1) > at.at(-2)
      ? -Infinity
      : products.at(at) * scaleOf(query, options) + (bias?.broadcastAt(at) ?? 0),
  );
  return mapLines(scores, -1, (line) => {
    const normaliser = logSumExp(line);
    return line.map((score) => (normaliser === -Infinity ? 0 : Math.exp(score - normaliser)));
  });
}

export const scaledDotProductAttention = (query: Nd, key: Nd, value: Nd, options: AttentionOptions = {}) =>
  matmul(attentionWeights(query, key, options), value);

/** By the formulas, for sizes at which differences are too slow. `gains` are dropout's, and multiply the weights. */
export function analyseAttention(
  [query, key, value]: Nd[],
  options: AttentionOptions,
  upstream: Nd,
  gains: Nd | number = 1,
) {
  const times = lift((a, b) => a * b);
  const weights = attentionWeights(query, key, options);
  const kept = times(weights, gains);
  const [ofKept, ofValue] = matmulGradients(kept, value, upstream);
  const flows = times(ofKept, kept);
  const totals = mapLines(flows, -1, (line) => range(line.length).fill(total(line)));
  const ofScores = flows.map((flow, i) => flow - weights.data[i] * totals.data[i]);
  const [ofQuery, ofKey] = matmulGradients(query, transposed(key), times(ofScores, scaleOf(query, options)));
  return { output: matmul(kept, value), gradients: [ofQuery, transposed(ofKey), ofValue] };
}
