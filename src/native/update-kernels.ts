// The families that cover many tensors in one call. native/core/families/update.h says what each computes.
import { addon } from './binding.js';
import { NumberWriter, type Operand } from './numbers.js';

/** What an overflow flag holds while every gradient is finite. */
export const noOverflow = 2 ** 31 - 1;

interface SizedOperand extends Operand {
  readonly numel: number;
}

export interface UpdateTensor {
  value: SizedOperand;
  rounded: Operand | undefined;
  gradient: Operand;
  first: Operand | undefined;
  second: Operand | undefined;
  steps: Operand;
}

const ruleKinds = { sgd: 0, adam: 1, adamW: 2 };

export interface UpdateRule {
  kind: keyof typeof ruleKinds;
  lr: number;
  weightDecay: number;
  momentum?: number;
  dampening?: number;
  nesterov?: boolean;
  betas?: readonly [number, number];
  eps?: number;
}

function beginListCall(tensorCount: number): NumberWriter {
  return new NumberWriter(new Float64Array(16 * (tensorCount + 1)));
}

export function update(rule: UpdateRule, tensors: readonly UpdateTensor[], firstOverflow?: Operand): void {
  const { lr, weightDecay, momentum = 0, dampening = 0, nesterov = false, betas = [0, 0], eps = 0 } = rule;
  const call = beginListCall(tensors.length).all([ruleKinds[rule.kind], lr, weightDecay, momentum, dampening]);
  call.flag(nesterov).all([1 - betas[0], 1 - betas[1], eps]);
  const handles = [call.dense(firstOverflow)];
  call.put(tensors.length);
  for (const { value, rounded, gradient, first, second, steps } of tensors) {
    call.put(value.numel);
    for (const operand of [value, rounded, gradient, first, second, steps]) handles.push(call.dense(operand));
  }
  addon.update(handles, call.numbers);
}

export function rescale(tensors: readonly SizedOperand[], factor: Operand, firstOverflow?: Operand): void {
  const call = beginListCall(tensors.length).put(tensors.length);
  const handles = tensors.map((tensor) => call.put(tensor.numel).dense(tensor));
  addon.rescale([...handles, call.dense(factor), call.dense(firstOverflow)], call.numbers);
}

export function totalNorm(tensors: readonly SizedOperand[], out: Operand): void {
  const call = beginListCall(tensors.length).put(tensors.length);
  const handles = tensors.map((tensor) => call.put(tensor.numel).dense(tensor));
  addon.totalNorm([...handles, call.dense(out)], call.numbers);
}
