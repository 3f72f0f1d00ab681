import { checkBoolean, checkInteger, checkOptions } from '../core/checks.js';
import { defaultDevice } from '../core/device.js';
import type { IndexType } from '../core/dtype.js';
import { Layout, product } from '../core/layout.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import { randn } from '../ops/creation.js';
import { embedding } from '../ops/indexing.js';
import { linear } from '../ops/matmul.js';
import { uniform } from './init.js';
import { parameter } from './members.js';
import { Module } from './module.js';

export interface BiasOption {
  /** Default true. */
  bias?: boolean;
}

/** PyTorch's default: uniform within 1 / sqrt(fanIn). */
export function initialParameters(
  weight: Layout,
  outputs: number,
  { bias = true }: BiasOption,
): [Tensor, Tensor | undefined] {
  const bound = 1 / Math.sqrt(product(weight.shape.slice(1)));
  const make = (layout: Layout): Tensor =>
    parameter(uniform(empty(layout, 'float32', defaultDevice()), { a: -bound, b: bound }));
  const hasBias = checkBoolean(bias, 'bias');
  return [make(weight), hasBias ? make(Layout.dense([outputs])) : undefined];
}

/** `linear` with a weight and a bias of its own, initialised as in PyTorch. */
export class Linear extends Module {
  /** [outFeatures, inFeatures] */
  weight: Tensor;
  bias: Tensor | undefined;

  constructor(inFeatures: number, outFeatures: number, options?: BiasOption) {
    super();
    [this.weight, this.bias] = operation('Linear', () => {
      const shape = [checkInteger(outFeatures, 'outFeatures', 1), checkInteger(inFeatures, 'inFeatures', 1)];
      return initialParameters(Layout.dense(shape), outFeatures, checkOptions(options, ['bias']));
    });
  }

  forward(x: Tensor): Tensor {
    return linear(x, this.weight, { bias: this.bias });
  }
}

/** `embedding` with a table of its own, which starts out normal, as in PyTorch. */
export class Embedding extends Module {
  /** [entries, size] */
  weight: Tensor;

  constructor(entries: number, size: number) {
    super();
    this.weight = operation('Embedding', () =>
      parameter(randn([checkInteger(entries, 'the entry count', 1), checkInteger(size, 'the size', 1)])),
    );
  }

  forward(indices: Tensor<IndexType>): Tensor {
    return embedding(indices, this.weight);
  }
}
