// Marks tensors as a module's parameters and buffers.
import { Output } from '../autograd/graph.js';
import { Leaf, leafOf } from '../autograd/leaf.js';
import { checkBoolean, checkFloat, checkOptions, checkTensor } from '../core/checks.js';
import type { DType } from '../core/dtype.js';
import { fail } from '../core/errors.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { checkWritable } from '../ops/convert.js';

function mark(tensor: AnyTensor, role: AnyTensor['role']): void {
  if (tensor.history instanceof Output)
    fail('AUTOGRAD', "expected a tensor outside any graph, got an op's result; use detach()");
  checkWritable(tensor, 'the tensor');
  tensor.role = role;
  tensor.hold();
}

/** Marks a tensor as trainable, and returns it. It then outlives every scope, and its gradient is float32. */
export function parameter(tensor: Tensor): Tensor {
  return operation('parameter', () => {
    checkFloat(tensor, 'a parameter');
    mark(tensor, 'parameter');
    tensor.storage.isWeight = true;
    if (tensor.history instanceof Leaf) tensor.history.conformGradient();
    leafOf(tensor).requiresGrad = true;
    return tensor;
  });
}

/** Marks a tensor as state that is not trained, and returns it. Unless `persistent` is false, `stateDict` has it. */
export function buffer<D extends DType>(tensor: Tensor<D>, options?: { persistent?: boolean }): Tensor<D> {
  return operation('buffer', () => {
    checkTensor(tensor, 'a buffer');
    const { persistent = true } = checkOptions(options, ['persistent']);
    mark(tensor, checkBoolean(persistent, 'persistent') ? 'buffer' : 'transientBuffer');
    return tensor;
  });
}

/** Gives the `renamed` fields PyTorch's snake_case names, so that its weights load unchanged. */
export function underStateKeys(fields: [string, unknown][], renamed: readonly string[]): [string, unknown][] {
  const snakeCase = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return fields.map(([key, value]) => [renamed.includes(key) ? snakeCase(key) : key, value]);
}
