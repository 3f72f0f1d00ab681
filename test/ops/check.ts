import * as hc from 'halfcore';
import { expect } from 'vitest';
import type { Gradient } from '../reference/differences.ts';
import { reference } from '../reference/index.ts';
import { isFloat, roundoff } from '../reference/rounding.ts';
import { device } from '../support/device.ts';
import { EXACT, expectArray, float32Slack, type Slack } from '../support/expect.ts';
import { truncationShare, watchTensorCores, withTruncation } from '../support/tensor-cores.ts';
import { type AnyTensor, type Layout, leaf, toTensor } from '../support/tensors.ts';
import { isOptions, resultsOf, substitute, type Trial } from './trial.ts';

export interface Variation {
  layout?: Layout;
  /** Makes the inputs parameters, whose gradients are float32. */
  parameters?: boolean;
  /** Overrides the length of the sums that the tolerance for values allows for. */
  terms?: number;
  /** Wraps the op's call, as autocast does. */
  around?: (call: () => unknown) => unknown;
}

export function tensorsFor(inputs: Trial['inputs'], { layout, parameters }: Variation = {}): AnyTensor[] {
  return inputs.map(({ array, dtype, wantsGradient }) => {
    const tensor = toTensor(array, dtype, layout);
    if (!wantsGradient) return tensor;
    return parameters ? hc.nn.parameter(tensor) : leaf(tensor);
  });
}

/** The library's exports, for looking up by name. */
export const library = { ...hc };

export const call = (op: string, args: unknown[], tensors: AnyTensor[]): AnyTensor[] =>
  resultsOf(library[op](...substitute(args, (_, n) => tensors[n])));

/** The length of the longest sum that the op could form. */
const termsOf = ({ row, inputs }: Trial) => (row.sums ? Math.max(...inputs.map(({ array }) => array.data.length)) : 0);

function valueSlack(trial: Trial, { terms }: Variation, truncated: boolean): Slack {
  const { row, args, inputs } = trial;
  const slack = float32Slack(terms ?? termsOf(trial));
  if (row.roundsFactor) {
    // The weights add up to 1, and each is off by a rounding of its own size.
    const share = roundoff(trial.outputs[0].dtype) + (truncated ? truncationShare(termsOf(trial)) : 0);
    const largest = inputs[2].array.data.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
    return (expected, i) => slack(expected, i) + share * largest;
  }
  // This one's rows convolve whole numbers, which tensor cores add exactly.
  if (!truncated || row.op === 'convBatchNorm') return slack;
  const linear = args.map((argument) => (isOptions(argument) ? { ...argument, activation: undefined } : argument));
  const sumsOf = (...operands) => reference[row.op](...substitute(linear, (_, n) => operands[n]));
  return withTruncation(
    slack,
    sumsOf,
    inputs.map(({ array }) => array),
  );
}

/**
 * A gradient is a sum of terms, each of which may be rounded to the narrowest dtype on its way, and may come from a
 * rounded result. Terms can cancel inside a formula, so the largest element's mass is allowed to all.
 */
function gradientSlack(trial: Trial, { mass }: Gradient, dtypes: string[], truncated: boolean): Slack {
  const storage = Math.max(...dtypes.filter(isFloat).map(roundoff));
  // Each element of the result gives at most one product.
  const share = 2 * storage + (truncated ? truncationShare(trial.outputs[0].array.data.length) : 0);
  const arithmetic = float32Slack(termsOf(trial));
  const largest = mass.data.reduce((a, b) => Math.max(a, b), 0);
  return (_, i) => share * (mass.data[i] + largest) + arithmetic(mass.data[i] + largest, i);
}

function checkGradients(trial: Trial, tensors: AnyTensor[], results: AnyTensor[], variation: Variation): void {
  const floats = trial.outputs.map((output, n) => ({ ...output, result: results[n] })).filter((o) => isFloat(o.dtype));
  const { truncated } = watchTensorCores(() => {
    for (const [n, { result, upstream, dtype }] of floats.entries()) {
      result.backward(toTensor(upstream, dtype, variation.layout), { retainGraph: n < floats.length - 1 });
    }
  });
  for (const [n, gradient] of trial.gradients.entries()) {
    if (!gradient) continue;
    const { dtype, grad } = tensors[n];
    const label = `gradient ${n} of ${trial.label}`;
    expect(grad?.dtype, `dtype of ${label}`).toBe(variation.parameters ? 'float32' : dtype);
    expectArray(grad, gradient.values, gradientSlack(trial, gradient, [dtype, floats[0].dtype], truncated), label);
  }
}

/** Runs a trial on the device: dtypes, shapes, values and gradients, and that the inputs are left as they were. */
export function check(trial: Trial, variation: Variation = {}): void {
  hc.scope(() => {
    const { row, args, label, inputs, outputs } = trial;
    const tensors = tensorsFor(inputs, variation);
    const run = () => call(row.op, args, tensors);
    const { result: results, truncated } = watchTensorCores(() => (variation.around ? variation.around(run) : run()));
    const described = results.map((result) => `${result.dtype} on ${result.device}`);
    expect(described, label).toEqual(outputs.map(({ dtype }) => `${dtype} on ${device}`));
    for (const [n, { array }] of outputs.entries()) {
      expectArray(results[n], array, valueSlack(trial, variation, truncated), `result ${n} of ${label}`);
    }
    if (trial.gradients.some(Boolean)) checkGradients(trial, tensors, results, variation);
    for (const [n, { array }] of inputs.entries()) expectArray(tensors[n], array, EXACT, `input ${n} after ${label}`);
  });
}
