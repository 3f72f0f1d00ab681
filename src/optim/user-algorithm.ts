// The rule of an optimizer that a user writes, as a function of tensors.
import { context, within } from '../context.js';
import {
  checkFloat,
  checkNumber,
  checkNumeric,
  checkRecord,
  checkSameDevice,
  checkShapeOf,
  isRecord,
  runSynchronous,
} from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import { noOverflow } from '../core/gradient-kernels.js';
import { copyInto, map, mapInto, scalar } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
import { type Algorithm, type Batch, overlaid } from './algorithm.js';
import { gradientOf, mapState, type NamedState, type ParameterState } from './parameter-state.js';

export type UpdateFunction = (parameter: Tensor, gradient: Tensor, state: never, options: never) => unknown;

/** What `update` made of one parameter. Nothing has been written yet. */
interface Proposal {
  readonly value: AnyTensor;
  readonly state: NamedState;
}

const copyOf = (tensor: AnyTensor): AnyTensor => map('copy', tensor.dtype, [tensor]);

function isJson(value: unknown, depth = 0): boolean {
  if (!Array.isArray(value) && !isRecord(value)) {
    return value === null || ['number', 'string', 'boolean', 'undefined'].includes(typeof value);
  }
  return depth < 16 && Object.values(value).every((inner) => isJson(inner, depth + 1));
}

/** `update` gets copies, so whatever it does to them, a step that is skipped or throws has changed nothing. */
function propose(update: UpdateFunction, member: ParameterState, value: Tensor, batch: Batch): Proposal {
  const { device, rate } = batch;
  const state = mapState(member.namedState(), copyOf);
  const lr = typeof rate === 'number' ? scalar(rate, 'float32', device) : view(rate);
  const options = { ...structuredClone(batch.options), lr };
  const [current, gradient] = [copyOf(value) as Tensor, view(gradientOf(member.parameter) as Tensor)];
  const result = within({ recordsGradients: false, autocast: undefined }, () =>
    runSynchronous('update', () => update(current, gradient, state as never, options as never)),
  );
  checkFloat(result, 'what update returns');
  checkShapeOf(result, 'what update returns', value.shape);
  for (const [key, tensor] of Object.entries(state)) checkNumeric(tensor, `state.${key}`);
  checkSameDevice(value, result, ...Object.values(state));
  return { value: result, state };
}

function fitsInto(state: NamedState, kept: NamedState): boolean {
  const formOf = (tensors: NamedState): string =>
    JSON.stringify(
      Object.entries(tensors)
        .map(([key, { dtype, shape }]) => [key, dtype, shape])
        .sort(),
    );
  return formOf(state) === formOf(kept);
}

/** Waits for the device. A recording that asks is for this answer alone, and is never replayed. */
function hasOverflowed(firstOverflow: Tensor<'int32'>): boolean {
  const flag = new Int32Array(1);
  context.recorder?.watch(flag, () => ({ check: () => 'expired' }));
  within({ recorder: undefined }, () =>
    firstOverflow.storage.download(flag, firstOverflow.offset * flag.BYTES_PER_ELEMENT),
  );
  return flag[0] !== noOverflow;
}

/** Runs `update` on each member, and returns the functions that write the results. Those allocate nothing. */
function proposeAll(update: UpdateFunction, batch: Batch): (() => void)[] {
  const { firstOverflow } = batch;
  const takesStep = firstOverflow && map('eq', 'bool', [firstOverflow, noOverflow]);
  const write = (target: AnyTensor, source: AnyTensor): void =>
    takesStep ? mapInto(target, 'where', [takesStep, source, target]) : copyInto(target, source);
  return batch.members.flatMap((member) => {
    const { value, finish } = member.stageValue();
    const proposal = operation('update', () => propose(update, member, value, batch));
    const kept = member.namedState();
    // State of a new form has no earlier value for the device to keep in its place, so the host must decide.
    const isReshaped = !fitsInto(proposal.state, kept);
    if (isReshaped && firstOverflow && hasOverflowed(firstOverflow)) return [];
    const replacement = isReshaped ? mapState(proposal.state, copyOf) : undefined;
    for (const tensor of Object.values(kept)) tensor.storage.prepareWrite();
    return () => {
      write(value, proposal.value);
      if (replacement) member.replaceNamedState(replacement);
      else for (const [key, tensor] of Object.entries(kept)) write(tensor, proposal.state[key] as AnyTensor);
      finish();
    };
  });
}

/** `findUpdate` is asked at each step, since a subclass's fields do not exist yet while its base is constructed. */
export function userAlgorithm(name: string, findUpdate: () => UpdateFunction | undefined): Algorithm {
  return {
    name,
    defaults: { lr: 1e-3 },
    merge(base, given = {}) {
      checkRecord(given, 'the options');
      for (const [key, value] of Object.entries(given)) {
        if (isJson(value)) continue;
        fail(
          'ARGUMENT',
          `options go into checkpoints, so ${key} must be JSON, got ${describe(value)}; keep it in a field`,
        );
      }
      const merged = overlaid(base, given);
      checkNumber(merged.lr, 'lr', 0);
      return structuredClone(merged);
    },
    stage(batches) {
      const update = findUpdate() ?? fail('ARGUMENT', 'expected a subclass of Optimizer that implements update()');
      return () => {
        for (const write of batches.flatMap((batch) => proposeAll(update, batch))) write();
      };
    },
  };
}
