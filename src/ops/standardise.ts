// Layer norm from reductions and maps, for rows that are too long for its kernel.
import { type Rule, record } from '../autograd/graph.js';
import { at, product } from '../core/layout.js';
import { centerOf, reduce } from '../core/lines.js';
import { map } from '../core/map.js';
import { promoteFloats } from '../core/precision.js';
import type { Tensor } from '../core/tensor.js';

interface Saved {
  dims: readonly number[];
  scale: number;
  x: Tensor;
  mean: Tensor;
  invStd: Tensor;
  weight: Tensor | undefined;
}

const standardiseRule: Rule<Saved> = (gradient, { dims, scale, x, mean, invStd, weight }, [forX, forWeight]) => {
  const standard = map('subMul', 'float32', [x, mean, invStd]);
  const forInput = (dtype: Tensor['dtype']): Tensor => {
    const inner = weight ? map('mul', 'float32', [gradient, weight]) : gradient;
    const offset = reduce('sum', inner, dims, 'float32', { scale });
    const slope = reduce('sum', map('mul', 'float32', [inner, standard]), dims, 'float32', { scale });
    return map('subMul', dtype, [inner, map('mulAdd', 'float32', [standard, slope, offset]), invStd]);
  };
  return [forX && forInput(forX.dtype), forWeight && map('mul', 'float32', [gradient, standard]), gradient];
};

/** `(x - mean) / sqrt(variance + eps) * weight + bias` over `dims`, in float32 and rounded once. It saves only `x`. */
export function standardise(x: Tensor, dims: readonly number[], eps: number, weight?: Tensor, bias?: Tensor): Tensor {
  const scale = 1 / product(dims.map((dim) => at(x.shape, dim)));
  const mean = centerOf(x, dims);
  const variance = reduce('sumSquares', x, dims, 'float32', { scale, center: mean });
  const invStd = map('rsqrt', 'float32', [map('add', 'float32', [variance, eps])]);
  const dtype = promoteFloats([x, weight, bias]) ?? x.dtype;
  const output = map('mulAdd', dtype, [map('subMul', 'float32', [x, mean, invStd]), weight ?? 1, bias ?? 0]);
  return record(output, [x, weight, bias], standardiseRule, { dims, scale, x, mean, invStd, weight });
}
