// Rows that time an op forward and backward.
import * as hc from 'halfcore';
import { gradientOf, type Prepared } from './workload.js';

/** Of a relative L2 error: a few roundings to 16 bits, or what another order of summation changes. */
const TOLERANCES: Record<hc.FloatType, number> = { float32: 1e-4, float16: 2 ** -9, bfloat16: 2 ** -6 };

type Forward = (...inputs: hc.Tensor[]) => hc.Tensor;

function differentiate(forward: Forward, leaves: hc.Tensor[], upstream: hc.Tensor): hc.Tensor {
  for (const leaf of leaves) leaf.grad = null;
  const output = forward(...leaves);
  output.backward(upstream);
  return output;
}

/** The check holds the result and the gradients to those of `composed`, the same work by other ops, in float32. */
export function bothWays(inputs: hc.Tensor[], forward: Forward, composed: Forward): Prepared {
  const upstream = hc.scope(() => {
    const output = forward(...inputs);
    return output.zerosLike().assign(hc.randn(output.shape));
  });
  const asLeaves = (tensors: hc.Tensor[]) => tensors.map((x) => Object.assign(x.detach(), { requiresGrad: true }));
  const leaves = asLeaves(inputs);
  const run = () => differentiate(forward, leaves, upstream);
  const check = () => {
    const wide = asLeaves(inputs.map((x) => x.to('float32')));
    const wanted = [differentiate(composed, wide, upstream.to('float32')), ...wide.map(gradientOf)];
    for (const [index, got] of [run(), ...leaves.map(gradientOf)].entries()) {
      const want = wanted[index] as hc.Tensor;
      const error = got.sub(want).norm().div(want.norm()).item();
      if (!(error <= TOLERANCES[upstream.dtype])) throw new Error(`tensor ${index} is off by ${error} of its norm`);
    }
  };
  return { run, check };
}
