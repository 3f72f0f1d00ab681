// The workloads are too large for the float64 reference. The CPU backend, which the op table holds to that reference
// and which shares no kernel with CUDA, stands in for it.
import { CASES, inputsOn } from '../workloads.js';
import { peakLoopSection, section } from './section.js';

const ROUNDOFF = { float16: 2 ** -11, bfloat16: 2 ** -8, float32: 2 ** -24 };
const kindOf = (tensor) => `${tensor.dtype}[${tensor.shape}]`;

function differenceOf(actual, expected, exact) {
  if (actual.device === 'cpu') return 'it was computed on the CPU';
  if (kindOf(actual) !== kindOf(expected)) return `it is ${kindOf(actual)}, not ${kindOf(expected)}`;
  const [got, wanted] = [actual, expected].map((tensor) => Float64Array.from(tensor.data(), Number));
  // Each side rounds once to the dtype, after float32 sums that may differ by a few places of their largest value.
  const ofSums = 32 * ROUNDOFF.float32 * wanted.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const slack = (value) => (exact ? 0 : ofSums + 2 * ROUNDOFF[actual.dtype] * Math.abs(value));
  const at = got.findIndex((value, i) => !(Math.abs(value - wanted[i]) <= slack(wanted[i])));
  return at < 0 ? undefined : `${kindOf(actual)} holds ${got[at]} at ${at}, not ${wanted[at]}`;
}

for (const { name, exact, run } of CASES) {
  const differences = [];
  const compare = () => {
    const [actual, expected] = ['cuda', 'cpu'].map((device) => run(inputsOn(device)));
    for (const [i, tensor] of actual.entries()) {
      const difference = differenceOf(tensor, expected[i], exact);
      if (difference !== undefined) differences.push(`${name}, result ${i}: ${difference}`);
    }
  };
  section(name, compare, { differences });
}
peakLoopSection();
