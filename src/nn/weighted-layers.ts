import { checkBoolean, checkInteger, checkOptions } from '../core/checks.js';
import { defaultDevice } from '../core/device.js';
import { fail, named } from '../core/errors.js';
import { channelsLast, Layout, product, type Shape } from '../core/layout.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor } from '../core/tensor.js';
import { type Activation, checkActivation } from '../ops/activations.js';
import {
  checkOutputPadding,
  checkWindow,
  conv2d,
  convTranspose2d,
  type WindowOptions,
  windowOptions,
} from '../ops/conv.js';
import { linear } from '../ops/matmul.js';
import { checkPair, type Size2d } from '../ops/window.js';
import { uniform } from './init.js';
import { parameter } from './members.js';
import { Module } from './module.js';

interface BiasOption {
  /** Default true. */
  bias?: boolean;
}

/** PyTorch's default: uniform within 1 / sqrt(fanIn). Filters lie channels-last, as the kernels read them. */
function initialParameters(shape: Shape, outputs: number, { bias = true }: BiasOption): [Tensor, Tensor | undefined] {
  const bound = 1 / Math.sqrt(product(shape.slice(1)));
  const make = (layout: Layout): Tensor =>
    parameter(uniform(empty(layout, 'float32', defaultDevice()), { a: -bound, b: bound }));
  const hasBias = checkBoolean(bias, 'bias');
  return [
    make(Layout.dense(shape, shape.length === 4 ? channelsLast : undefined)),
    hasBias ? make(Layout.dense([outputs])) : undefined,
  ];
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
      return initialParameters(shape, outFeatures, checkOptions(options, ['bias']));
    });
  }

  forward(x: Tensor): Tensor {
    return linear(x, this.weight, { bias: this.bias });
  }
}

function checkGroups(inChannels: number, outChannels: number, options: WindowOptions): number {
  const { groups } = checkWindow(options);
  if (
    checkInteger(inChannels, 'inChannels', 1) % groups !== 0 ||
    checkInteger(outChannels, 'outChannels', 1) % groups !== 0
  ) {
    fail('ARGUMENT', `${groups} groups do not divide both ${inChannels} input and ${outChannels} output channels`);
  }
  return groups;
}

export interface Conv2dLayerOptions extends WindowOptions, BiasOption {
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
    const { bias, ...rest } = named('Conv2d', () => checkOptions(options, [...windowOptions, 'bias', 'activation']));
    this.options = rest;
    [this.weight, this.bias] = operation('Conv2d', () => {
      checkActivation(rest.activation);
      const groups = checkGroups(inChannels, outChannels, rest);
      return initialParameters([outChannels, inChannels / groups, ...checkPair(kernel, 'the kernel')], outChannels, {
        bias,
      });
    });
  }

  forward(x: Tensor): Tensor {
    return conv2d(x, this.weight, { bias: this.bias, ...this.options });
  }
}

export interface ConvTranspose2dLayerOptions extends WindowOptions, BiasOption {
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
    const { bias, ...rest } = named('ConvTranspose2d', () =>
      checkOptions(options, [...windowOptions, 'bias', 'outputPadding']),
    );
    this.options = rest;
    [this.weight, this.bias] = operation('ConvTranspose2d', () => {
      checkOutputPadding(rest.outputPadding, checkWindow(rest));
      const groups = checkGroups(inChannels, outChannels, rest);
      return initialParameters([inChannels, outChannels / groups, ...checkPair(kernel, 'the kernel')], outChannels, {
        bias,
      });
    });
  }

  forward(x: Tensor): Tensor {
    return convTranspose2d(x, this.weight, { bias: this.bias, ...this.options });
  }
}
