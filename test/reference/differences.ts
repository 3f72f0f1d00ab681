import { Nd } from './array.ts';

const STEP = 2 ** -20;
// A smooth function bends by about STEP² over one step, and a kink by about STEP.
const KINK = 2 ** -27;

export interface Gradient {
  values: Nd;
  /** For each element, the sum of the absolute values of its terms: what rounding errors scale with. */
  mass: Nd;
}

/**
 * The gradient of `sum(upstream * evaluate())` with respect to `input`, by central differences.
 * `evaluate` must read `input`, which is nudged in place. Returns null at a kink, where differences mean nothing.
 */
export function differentiate(evaluate: () => ArrayLike<number>, input: Nd, upstream: number[]): Gradient | null {
  const gradient = { values: new Nd(input.shape), mass: new Nd(input.shape) };
  const centre = evaluate();
  input.detached = new Nd(input.shape, input.data.slice());
  for (const [i, value] of input.data.entries()) {
    const [above, below] = [STEP, -STEP].map((nudge) => {
      input.data[i] = value + nudge;
      return evaluate();
    });
    input.data[i] = value;
    for (let j = 0; j < centre.length; j++) {
      if (Math.abs(above[j] - 2 * centre[j] + below[j]) > KINK * (1 + Math.abs(centre[j]))) return null;
      const term = (upstream[j] * (above[j] - below[j])) / (2 * STEP);
      gradient.values.data[i] += term;
      gradient.mass.data[i] += Math.abs(term);
    }
  }
  return gradient;
}
