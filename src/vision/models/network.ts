import * as hc from 'halfcore';
import type { Sample } from '../data/dataset.js';
import { InputError } from '../errors.js';

/** A module with parts whose activations can be dropped, and recomputed in backward. */
export class Segmented extends hc.nn.Module {
  checkpointing = false;

  protected segment<Inputs extends unknown[], Result>(part: (...inputs: Inputs) => Result, ...inputs: Inputs): Result {
    return this.checkpointing ? hc.checkpoint(part, ...inputs) : part(...inputs);
  }

  /** Runs layers in order, each as one segment. */
  protected chain(layers: readonly hc.nn.Layer[], input: hc.Tensor): hc.Tensor {
    return layers.reduce((x, layer) => this.segment((given) => layer.forward(given), x), input);
  }
}

export function setCheckpointing(model: hc.nn.Module, isOn: boolean): void {
  for (const [, module] of model.namedModules()) if (module instanceof Segmented) module.checkpointing = isOn;
}

/** What `train` and `evaluate` need of a model. */
export interface Network<Prediction, Output = unknown, Targets = unknown> extends hc.nn.Module {
  forward(images: hc.Tensor): Output;
  /**
   * Uploads all that `loss` needs of a step's samples, as tensors whose shapes seldom change. `imagesSeen` counts those
   * of all earlier steps. A field named `masks` is moved along with the augmented images.
   */
  targets(samples: readonly Sample[], imagesSeen: number): Targets;
  /** The mean over the samples. It is compiled, as `forward` is, so it must not read a tensor. */
  loss(output: Output, targets: Targets): hc.Tensor;
  /** True if the loss does read a tensor. The step then runs eagerly. */
  readonly lossReadsTensors?: boolean;
  predict(output: Output): Prediction[];
  /** What head-only training leaves fixed. */
  trunk(): hc.nn.Module[];
}

export interface ConvNormOptions extends Pick<hc.nn.Conv2dLayerOptions, 'stride' | 'groups' | 'bias'> {
  norm?: hc.nn.BatchNormLayerOptions;
}

/** A convolution and a batch norm, which `Sequential` runs as one fused op. */
export function convNorm(inputs: number, outputs: number, kernel: number, options: ConvNormOptions): hc.nn.Sequential {
  const { norm, ...rest } = options;
  return new hc.nn.Sequential(
    new hc.nn.Conv2d(inputs, outputs, kernel, { padding: 'same', bias: false, ...rest }),
    new hc.nn.BatchNorm2d(outputs, norm),
  );
}

/** Nearest-neighbour upsampling to the height and width of `like`. */
export const resizedLike = (x: hc.Tensor, like: hc.Tensor): hc.Tensor =>
  x.interpolate({ size: [like.size(2), like.size(3)] });

/** `[batch, anchors × values, height, width]` to `[batch, height × width × anchors, values]`. */
export const perAnchor = (map: hc.Tensor, values: number): hc.Tensor =>
  map.permute([0, 2, 3, 1]).reshape([map.size(0), -1, values]);

/** A published design by its name, or one of your own. */
export function designOf<Design extends object>(
  given: string | number | Design,
  designs: Readonly<Record<string, Design>>,
): Design {
  const design = typeof given === 'object' ? given : Object.hasOwn(designs, given) ? designs[given] : undefined;
  if (design === undefined)
    throw new InputError(`expected a design, or one of ${Object.keys(designs).join(', ')}, got ${given}`);
  return design;
}
