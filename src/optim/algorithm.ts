// What an optimizer asks of its update rule. The optimizer itself keeps the groups, the rates and the state.
import type { Device } from '../core/device.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import type { ParameterState } from './parameter-state.js';

export type GroupOptions = Readonly<Record<string, unknown>> & { readonly lr: number };

/** One group's parameters that have a gradient, on one device. */
export interface Batch {
  readonly device: Device;
  readonly options: GroupOptions;
  readonly members: readonly ParameterState[];
  /** A tensor while a step is being recorded. */
  readonly rate: AnyTensor | number;
  /** Gives the momentum, if a schedule has taken it over. */
  readonly readMomentum: (() => number) | undefined;
  /** The device skips the step unless this says that no gradient overflowed. */
  readonly firstOverflow: Tensor<'int32'> | undefined;
}

export interface Algorithm {
  readonly name: string;
  readonly defaults: GroupOptions;
  /** Checks the given options, and returns `base` with them in it. */
  merge(base: GroupOptions, given: object | undefined): GroupOptions;
  /** Returns the function that takes the step. Gradients may still be unscaled before that is called. */
  stage(batches: readonly Batch[]): () => void;
}

/** An option that is `undefined` counts as left out. */
export function overlaid(base: GroupOptions, given: object): GroupOptions {
  return { ...base, ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)) };
}
