// The rows of op-table.ts, eager and in float32.
import * as hc from 'halfcore';
import { OP_ROWS, type OpRow } from './op-table.js';
import { gradientOf, type Setting, type Workload } from './workload.js';

type Any = hc.Tensor<hc.DType>;

/** One repetition gives the result, and then each gradient.  */
function prepareRow({ inputs: makeInputs, run: forward }: OpRow) {
  hc.manualSeed(0);
  const inputs = makeInputs();
  const leaves = inputs.filter(({ requiresGrad }) => requiresGrad).map((leaf) => leaf.as('float'));
  const first = forward(...(inputs as never[]));
  const upstream = first.requiresGrad ? first.as('float').detach().mul(3).cos() : undefined;
  const run = (): Any[] => {
    const output = forward(...(inputs as never[]));
    for (const leaf of leaves) leaf.grad = null;
    if (upstream) output.as('float').backward(upstream);
    return upstream ? [output, ...leaves.map(gradientOf)] : [output];
  };
  return { inputs, upstream, run };
}

const normsOf = (tensors: Any[]): number[] => tensors.map((each) => each.to('float32').norm().item());

function encoded(x: Any) {
  const { shape, strides, dtype, requiresGrad } = x;
  return {
    shape,
    strides,
    dtype,
    requiresGrad,
    float32: Buffer.from(x.to('float32').data().buffer).toString('base64'),
  };
}

const workloadOf = (row: OpRow): Workload => ({
  group: 'ops',
  shape: row.name,
  dtype: 'float32',
  work: undefined,
  isBrief: true,
  // PyTorch gets the same inputs, and stops the benchmark unless its results have the same norms.
  peer() {
    const { inputs, upstream, run } = prepareRow(row);
    const given = { inputs: inputs.map(encoded), upstream: upstream ? encoded(upstream) : null, norms: normsOf(run()) };
    return { kind: 'expression', dtype: 'float32', text: row.pytorch, tolerance: row.isRandom ? 0.02 : 1e-3, ...given };
  },
  prepare() {
    const { run } = prepareRow(row);
    const check = () => {
      const norms = normsOf(run());
      if (!norms.every((norm) => norm > 0 && norm < Infinity)) throw new Error(`its results have the norms ${norms}`);
    };
    return { run, check };
  },
});

export const opWorkloads = ({ suite }: Setting): Workload[] => (suite === 'cpu' ? OP_ROWS.map(workloadOf) : []);
