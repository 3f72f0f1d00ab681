import { checkInteger, checkOptions } from '../core/checks.js';
import { fail } from '../core/errors.js';
import { Layout } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { type Activation, checkActivation } from '../ops/activations.js';
import {
  checkOutputPadding,
  checkWindow,
  conv1d,
  conv2d,
  conv3d,
  convTranspose2d,
  convTranspose3d,
  type WindowOptions,
  windowOptions,
} from '../ops/conv.js';
import { filterOrder } from '../ops/convolve.js';
import {
  type AxisCount,
  checkSides,
  type Padding,
  type Padding1d,
  type Padding3d,
  type Size1d,
  type Size2d,
  type Size3d,
} from '../ops/window.js';
import { Module } from './module.js';
import { type BiasOption, initialParameters } from './weighted-layers.js';

interface ConvForm {
  axes: AxisCount;
  transposed: boolean;
  inChannels: number;
  outChannels: number;
  kernel: unknown;
}

interface AnyConvOptions extends WindowOptions<unknown, unknown>, BiasOption {
  activation?: Activation;
  outputPadding?: unknown;
}

/** The weight, which lies as the kernels read it, the bias, and the options for the op. */
function convFields<Options extends AnyConvOptions>(
  { axes, transposed, inChannels, outChannels, kernel }: ConvForm,
  options: Options | undefined,
): [Tensor, Tensor | undefined, Omit<Partial<Options>, 'bias'>] {
  const { bias, ...rest } = checkOptions(options, [
    ...windowOptions,
    'bias',
    transposed ? 'outputPadding' : 'activation',
  ]);
  const window = checkWindow(rest, axes);
  checkActivation(options?.activation);
  checkOutputPadding(options?.outputPadding, window);
  const { groups } = window;
  if (
    checkInteger(inChannels, 'inChannels', 1) % groups !== 0 ||
    checkInteger(outChannels, 'outChannels', 1) % groups !== 0
  ) {
    fail('ARGUMENT', `${groups} groups do not divide both ${inChannels} input and ${outChannels} output channels`);
  }
  const channels = transposed ? [inChannels, outChannels / groups] : [outChannels, inChannels / groups];
  const weight = Layout.dense([...channels, ...checkSides(kernel, 'the kernel', axes)], filterOrder(axes + 2));
  return [...initialParameters(weight, outChannels, { bias }), rest];
}

export interface Conv1dLayerOptions extends WindowOptions<Size1d, Padding1d>, BiasOption {
  activation?: Activation;
}

/** `conv1d` with a weight and a bias of its own, initialised as in PyTorch. */
export class Conv1d extends Module {
  /** [outChannels, inChannels / groups, k] */
  weight: Tensor;
  bias: Tensor | undefined;
  readonly options: Readonly<Omit<Conv1dLayerOptions, 'bias'>>;

  constructor(inChannels: number, outChannels: number, kernel: Size1d, options?: Conv1dLayerOptions) {
    super();
    const form = { axes: 1, transposed: false, inChannels, outChannels, kernel } as const;
    [this.weight, this.bias, this.options] = operation('Conv1d', () => convFields(form, options));
  }

  forward(x: Tensor): Tensor {
    return conv1d(x, this.weight, { bias: this.bias, ...this.options });
  }
}

export interface Conv2dLayerOptions extends WindowOptions<Size2d, Padding>, BiasOption {
  activation?: Activation;
}

/** `conv2d` with a weight and a bias of its own, initialised as in PyTorch. */
export class Conv2d extends Module {
  /** [outChannels, inChannels / groups, kh, kw] */
  weight: Tensor;
  bias: Tensor | undefined;
  readonly options: Readonly<Omit<Conv2dLayerOptions, 'bias'>>;

  constructor(inChannels: number, outChannels: number, kernel: Size2d, options?: Conv2dLayerOptions) {
    super();
    const form = { axes: 2, transposed: false, inChannels, outChannels, kernel } as const;
    [this.weight, this.bias, this.options] = operation('Conv2d', () => convFields(form, options));
  }

  forward(x: Tensor): Tensor {
    return conv2d(x, this.weight, { bias: this.bias, ...this.options });
  }
}

export interface Conv3dLayerOptions extends WindowOptions<Size3d, Padding3d>, BiasOption {
  activation?: Activation;
}

/** `conv3d` with a weight and a bias of its own, initialised as in PyTorch. */
export class Conv3d extends Module {
  /** [outChannels, inChannels / groups, kd, kh, kw] */
  weight: Tensor;
  bias: Tensor | undefined;
  readonly options: Readonly<Omit<Conv3dLayerOptions, 'bias'>>;

  constructor(inChannels: number, outChannels: number, kernel: Size3d, options?: Conv3dLayerOptions) {
    super();
    const form = { axes: 3, transposed: false, inChannels, outChannels, kernel } as const;
    [this.weight, this.bias, this.options] = operation('Conv3d', () => convFields(form, options));
  }

  forward(x: Tensor): Tensor {
    return conv3d(x, this.weight, { bias: this.bias, ...this.options });
  }
}

export interface ConvTranspose2dLayerOptions extends WindowOptions<Size2d, Padding>, BiasOption {
  outputPadding?: Size2d;
}

/** `convTranspose2d` with a weight and a bias of its own, initialised as in PyTorch. */
export class ConvTranspose2d extends Module {
  /** [inChannels, outChannels / groups, kh, kw] */
  weight: Tensor;
  bias: Tensor | undefined;
  readonly options: Readonly<Omit<ConvTranspose2dLayerOptions, 'bias'>>;

  constructor(inChannels: number, outChannels: number, kernel: Size2d, options?: ConvTranspose2dLayerOptions) {
    super();
    const form = { axes: 2, transposed: true, inChannels, outChannels, kernel } as const;
    [this.weight, this.bias, this.options] = operation('ConvTranspose2d', () => convFields(form, options));
  }

  forward(x: Tensor): Tensor {
    return convTranspose2d(x, this.weight, { bias: this.bias, ...this.options });
  }
}

export interface ConvTranspose3dLayerOptions extends WindowOptions<Size3d, Padding3d>, BiasOption {
  outputPadding?: Size3d;
}

/** `convTranspose3d` with a weight and a bias of its own, initialised as in PyTorch. */
export class ConvTranspose3d extends Module {
  /** [inChannels, outChannels / groups, kd, kh, kw] */
  weight: Tensor;
  bias: Tensor | undefined;
  readonly options: Readonly<Omit<ConvTranspose3dLayerOptions, 'bias'>>;

  constructor(inChannels: number, outChannels: number, kernel: Size3d, options?: ConvTranspose3dLayerOptions) {
    super();
    const form = { axes: 3, transposed: true, inChannels, outChannels, kernel } as const;
    [this.weight, this.bias, this.options] = operation('ConvTranspose3d', () => convFields(form, options));
  }

  forward(x: Tensor): Tensor {
    return convTranspose3d(x, this.weight, { bias: this.bias, ...this.options });
  }
}
