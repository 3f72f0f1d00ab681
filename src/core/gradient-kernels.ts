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

/** What a schedule changes: each a number, or a 0-d tensor that a replay refills. */
export interface ScheduledNumbers {
  readonly rate: AnyTensor | number;
  /** SGD's momentum, or 1 less Adam's first beta. */
  readonly momentum?: AnyTensor | number;
}

const onDevice = (value: AnyTensor | number | undefined): AnyTensor | undefined =>
  typeof value === 'object' ? value : undefined;

/** `scheduled` takes the place of the rule's own numbers. */
export function update(
  given: UpdateRule,
  scheduled: ScheduledNumbers,
  tensors: readonly UpdateTensor[],
  firstOverflow?: AnyTensor,
): void {
  const { kind, weightDecay, momentum = 0, dampening = 0, nesterov = false, betas = [0, 0], eps = 0 } = given;
  const [oneMinusBeta1, oneMinusBeta2] = [1 - betas[0], 1 - betas[1]];
  const lr = typeof scheduled.rate === 'number' ? scheduled.rate : 0;
  const rule = { kind, lr, weightDecay, momentum, dampening, nesterov, oneMinusBeta1, oneMinusBeta2, eps };
  if (scheduled.momentum !== undefined) {
    // Beside a tensor, the number only says that there is momentum.
    rule[kind === 'sgd' ? 'momentum' : 'oneMinusBeta1'] =
      typeof scheduled.momentum === 'number' ? scheduled.momentum : 1;
  }
  const operands = { firstOverflow, rate: onDevice(scheduled.rate), momentum: onDevice(scheduled.momentum), tensors };
  launch('update', { rule }, operands);
}

export function rescale(tensors: readonly AnyTensor[], factor: AnyTensor, firstOverflow?: AnyTensor): void {
  launch('rescale', {}, { tensors: tensors.map((value) => ({ value })), factor, firstOverflow });
}

export function totalNorm(tensors: readonly AnyTensor[], out: AnyTensor): void {
  launch('totalNorm', {}, { tensors: tensors.map((value) => ({ value })), out });
}
