// Launches the families that cover many tensors at once, with no autograd. native/core/families/update.h has their contracts.
import type { FamilyOperands } from '../launch/families.js';
import { launch } from '../launch/launch.js';
import type { AnyTensor } from './tensor.js';

/** What an overflow flag holds while every gradient is finite. */
export const noOverflow = 2 ** 31 - 1;

export type UpdateTensor = FamilyOperands<'update'>['tensors'][number];

export interface UpdateRule {
  kind: 'sgd' | 'adam' | 'adamW';
  lr: number;
  weightDecay: number;
  momentum?: number;
  dampening?: number;
  nesterov?: boolean;
  betas?: readonly [number, number];
  eps?: number;
}

/** `rate` takes the place of the rule's `lr`. */
export function update(
  given: UpdateRule,
  rate: AnyTensor | number,
  tensors: readonly UpdateTensor[],
  firstOverflow?: AnyTensor,
): void {
  const { kind, weightDecay, momentum = 0, dampening = 0, nesterov = false, betas = [0, 0], eps = 0 } = given;
  const [oneMinusBeta1, oneMinusBeta2] = [1 - betas[0], 1 - betas[1]];
  const [lr, onDevice] = typeof rate === 'number' ? [rate, undefined] : [0, rate];
  const rule = { kind, lr, weightDecay, momentum, dampening, nesterov, oneMinusBeta1, oneMinusBeta2, eps };
  launch('update', { rule }, { firstOverflow, rate: onDevice, tensors });
}

export function rescale(tensors: readonly AnyTensor[], factor: AnyTensor, firstOverflow?: AnyTensor): void {
  launch('rescale', {}, { tensors: tensors.map((value) => ({ value })), factor, firstOverflow });
}

export function totalNorm(tensors: readonly AnyTensor[], out: AnyTensor): void {
  launch('totalNorm', {}, { tensors: tensors.map((value) => ({ value })), out });
}
