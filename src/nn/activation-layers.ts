import { checkInteger } from '../core/checks.js';
import { named } from '../core/errors.js';
import type { Tensor } from '../core/tensor.js';
import {
  checkElu,
  checkGelu,
  checkSlope,
  type EluOptions,
  elu,
  type GeluOptions,
  gelu,
  hardsigmoid,
  hardswish,
  type LeakyReluOptions,
  leakyRelu,
  mish,
  relu,
  relu6,
  sigmoid,
  silu,
  softplus,
  tanh,
} from '../ops/activations.js';
import { softmax } from '../ops/softmax.js';
import { Module } from './module.js';

/** `relu` as a layer. */
export class ReLU extends Module {
  forward(x: Tensor): Tensor {
    return relu(x);
  }
}

/** `relu6` as a layer. */
export class ReLU6 extends Module {
  forward(x: Tensor): Tensor {
    return relu6(x);
  }
}

/** `silu` as a layer. */
export class SiLU extends Module {
  forward(x: Tensor): Tensor {
    return silu(x);
  }
}

/** `sigmoid` as a layer. */
export class Sigmoid extends Module {
  forward(x: Tensor): Tensor {
    return sigmoid(x);
  }
}

/** `tanh` as a layer. */
export class Tanh extends Module {
  forward(x: Tensor): Tensor {
    return tanh(x);
  }
}

/** `hardswish` as a layer. */
export class Hardswish extends Module {
  forward(x: Tensor): Tensor {
    return hardswish(x);
  }
}

/** `hardsigmoid` as a layer. */
export class Hardsigmoid extends Module {
  forward(x: Tensor): Tensor {
    return hardsigmoid(x);
  }
}

/** `mish` as a layer. */
export class Mish extends Module {
  forward(x: Tensor): Tensor {
    return mish(x);
  }
}

/** `softplus` as a layer. */
export class Softplus extends Module {
  forward(x: Tensor): Tensor {
    return softplus(x);
  }
}

/** `leakyRelu` as a layer. */
export class LeakyReLU extends Module {
  readonly slope: number;

  constructor(options?: LeakyReluOptions) {
    super();
    this.slope = named('LeakyReLU', () => checkSlope(options));
  }

  forward(x: Tensor): Tensor {
    return leakyRelu(x, { slope: this.slope });
  }
}

/** `gelu` as a layer. */
export class GELU extends Module {
  constructor(readonly options?: Readonly<GeluOptions>) {
    super();
    named('GELU', () => checkGelu(options));
  }

  forward(x: Tensor): Tensor {
    return gelu(x, this.options);
  }
}

/** `elu` as a layer. */
export class ELU extends Module {
  constructor(readonly options?: Readonly<EluOptions>) {
    super();
    named('ELU', () => checkElu(options));
  }

  forward(x: Tensor): Tensor {
    return elu(x, this.options);
  }
}

/** `softmax` as a layer. */
export class Softmax extends Module {
  constructor(readonly dim: number) {
    super();
    named('Softmax', () => checkInteger(dim, 'the dim'));
  }

  forward(x: Tensor): Tensor {
    return softmax(x, this.dim);
  }
}
