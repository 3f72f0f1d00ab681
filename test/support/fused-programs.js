// Fused programs as data, with a way to run each as one launch and as the separate launches that it stands for.
import * as hc from 'halfcore';
import { launch, withStrides } from '../../dist/launch/launch.js';
import { addon } from '../../dist/native/binding.js';

/** In the order of their codes. */
export const DTYPES = ['float16', 'bfloat16', 'float32', 'int32', 'int64', 'uint8', 'bool'];

/**
 * A program is { extents, inputs, steps, sum }. Inputs are numbers, and tensors that broadcast to the extents.
 * A step is { formula, of, dtype, integer, alpha, beta, into }: `of` numbers earlier values, the inputs first, and `into`
 * is the tensor that it is stored to, if any. `sum` is { from, to, scale, into }, over the dims `from` up to `to`.
 */

function broadcast(input, extents) {
  if (typeof input === 'number') return input;
  const { shape, strides } = input.layout;
  const strideFromEnd = (dim) => (shape.at(dim) > 1 ? strides.at(dim) : 0);
  return withStrides(
    input,
    extents.map((_, dim) => strideFromEnd(dim - extents.length)),
  );
}

const broadcastInputs = ({ extents, inputs }) => inputs.map((input) => broadcast(input, extents));
const formulaOf = ({ formula, integer = false, alpha = 0, beta = 0 }) => ({
  formula,
  integer,
  coefficients: { alpha, beta },
});

function isAccepted(step, arity) {
  const [a, b, c] = Array(arity).fill(1);
  try {
    launch('map', { ...formulaOf(step), extents: [1] }, { out: hc.zeros([1], { device: 'cpu' }), a, b, c });
    return true;
  } catch (error) {
    if (!/another number of inputs|no integer form/.test(error.message)) throw error;
    return false;
  }
}

/** Found by asking the addon, so that a new formula is tested without being listed. */
export function describeFormulas() {
  const { formulas } = addon;
  const arities = Object.fromEntries(
    formulas.map((formula) => [formula, [1, 2, 3].find((arity) => isAccepted({ formula }, arity))]),
  );
  const integerFormulas = formulas.filter((formula) => isAccepted({ formula, integer: true }, arities[formula]));
  return { formulas, integerFormulas, arities };
}

export const resultsOf = ({ steps, sum }) => [...steps, sum].flatMap((part) => part?.into ?? []);

export function runFused(program) {
  const { extents, steps, sum } = program;
  const instructions = steps.map((step) => {
    const [a, b = 0, c = 0] = step.of;
    return { ...formulaOf(step), a, b, c, dtype: DTYPES.indexOf(step.dtype), isStored: step.into !== undefined };
  });
  launch(
    'fused',
    {
      extents,
      instructions,
      sum: { firstLengthDim: sum?.from ?? 0, firstInnerDim: sum?.to ?? 0, scale: sum?.scale ?? 1 },
    },
    {
      inputs: broadcastInputs(program).map((value) => ({ value })),
      outputs: steps.flatMap(({ into }) => (into === undefined ? [] : [{ value: into }])),
      sums: sum?.into,
    },
  );
}

export function runSeparately(program) {
  const { extents, inputs, steps, sum } = program;
  const values = broadcastInputs(program);
  for (const step of steps) {
    const [a, b, c] = step.of.map((source) => values[source]);
    const out = hc.zeros(extents, { dtype: step.dtype });
    launch('map', { ...formulaOf(step), extents }, { out, a, b, c });
    values.push(out);
  }
  for (const [index, { dtype, into }] of steps.entries()) {
    const copy = formulaOf({ formula: 'copy', integer: !dtype.includes('float') });
    if (into !== undefined) launch('map', { ...copy, extents }, { out: into, a: values[inputs.length + index] });
  }
  if (sum === undefined) return;
  const count = (from, to) => extents.slice(from, to).reduce((product, size) => product * size, 1);
  const lines = { outer: count(0, sum.from), length: count(sum.from, sum.to), inner: count(sum.to) };
  launch('reduce', { kind: 'sum', lines, scale: sum.scale ?? 1 }, { x: values.at(-1), out: sum.into });
}

/** What a compiled detector's step is made of, over channels-last `extents`. `make(shape, dtype)` gives each tensor. */
export function usualPrograms(extents, dtype, make) {
  const [batch, , , channels] = extents;
  const image = (type = dtype) => make(extents, type);
  const perChannel = () => make([channels], 'float32');
  const step = (formula, of, type, rest) => ({ formula, of, dtype: type, ...rest });
  const last = (formula, of, rest) => step(formula, of, dtype, { into: image(), ...rest });
  const sumOf = (from, to, shape) => ({ from, to, into: make(shape, 'float32') });
  const focal = { alpha: 0.25, beta: 2 };
  const programs = {
    'batch norm and SiLU': () => ({
      inputs: [image(), perChannel(), perChannel(), perChannel()],
      steps: [step('sub', [0, 1], 'float32'), step('fma', [4, 2, 3], dtype), last('silu', [5])],
    }),
    'a bias': () => ({ inputs: [image(), perChannel()], steps: [last('add', [0, 1])] }),
    "a bias's gradient": () => ({
      inputs: [image(), image()],
      steps: [last('siluGradient', [0, 1])],
      sum: sumOf(0, 3, [channels]),
    }),
    'squeeze and excite': () => ({
      inputs: [image(), make([batch, 1, 1, channels], dtype)],
      steps: [step('sigmoid', [1], dtype), last('mul', [0, 2])],
    }),
    "squeeze and excite's gradient": () => ({
      inputs: [image(), image(), make([batch, 1, 1, channels], dtype)],
      steps: [last('mul', [0, 2]), step('mul', [0, 1], 'float32')],
      sum: sumOf(1, 3, [batch, channels]),
    }),
    'a weighted sum': () => ({
      inputs: [image(), image(), make([], 'float32'), make([], 'float32')],
      steps: [step('mul', [0, 2], dtype), step('mul', [1, 3], dtype), last('add', [4, 5]), last('silu', [6])],
    }),
    "a weight's gradient": () => ({
      inputs: [image(), image()],
      steps: [step('mul', [0, 1], 'float32')],
      sum: sumOf(0, 4, []),
    }),
    'focal loss': () => ({
      inputs: [image(), make([...extents.slice(0, 3), 1], 'int32'), make([channels], 'int32')],
      steps: [step('eq', [1, 2], 'bool', { integer: true }), step('focalLoss', [0, 3], 'float32', focal)],
      sum: { ...sumOf(3, 4, extents.slice(0, 3)), scale: 0.1 },
    }),
    "focal loss's gradient": () => ({
      inputs: [make([], 'float32'), image(), image('bool')],
      steps: [last('focalLossGradient', [0, 1, 2], focal)],
    }),
    'normalising bytes': () => ({
      inputs: [image('uint8'), 255, perChannel(), perChannel()],
      steps: [step('div', [0, 1], 'float32'), step('sub', [4, 2], 'float32'), last('div', [5, 3])],
    }),
    'accumulating a gradient': () => {
      const total = image('float32');
      return { inputs: [total, image()], steps: [step('add', [0, 1], 'float32', { into: total })] };
    },
  };
  return Object.entries(programs).map(([name, build]) => ({ name, build: () => ({ extents, ...build() }) }));
}
