import { named } from '../core/errors.js';
import type { Tensor } from '../core/tensor.js';
import { BatchNorm2d } from './batch-norm.js';
import { checkLayer, type Layer, Module } from './module.js';

/** Runs its layers in order. A `Conv2d` followed by a `BatchNorm2d` runs as `convBatchNorm`, unless a hook watches either. */
export class Sequential extends Module {
  /** In state keys, each is named by its position alone. */
  readonly layers: Layer[];

  constructor(...layers: Layer[]) {
    super();
    named('Sequential', () => {
      for (const [index, layer] of layers.entries()) checkLayer(layer, `layer ${index}`);
    });
    this.layers = layers;
  }

  forward(x: Tensor): Tensor {
    let result = x;
    for (let index = 0; index < this.layers.length; index++) {
      const [layer, next] = [this.layers[index] as Layer, this.layers[index + 1]];
      if (next instanceof BatchNorm2d) {
        result = next.forwardAfter(layer, result);
        index++;
      } else {
        result = layer.forward(result);
      }
    }
    return result;
  }

  /** @internal */
  override fields(): [string, unknown][] {
    return super
      .fields()
      .flatMap(([key, value]) => (key === 'layers' ? Object.entries<unknown>(this.layers) : [[key, value]]));
  }
}
