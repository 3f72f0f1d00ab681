// What a compiled function returns: new tensors, outside the graph.
import { type Node, Output } from '../autograd/graph.js';
import { within } from '../context.js';
import { checkTensor } from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import { map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, Tensor, untrackedView } from '../core/tensor.js';
import { mapTensors, tensorsIn } from '../core/tree.js';
import type { Storage } from '../launch/storage.js';
import type { Recorder } from './recorder.js';
import type { Slot } from './steps.js';
import { identityOf, keyOf } from './structure-key.js';

/** Whether it has a graph that no backward pass has been through any part of. */
function awaitsBackward({ history }: AnyTensor): boolean {
  const nodes = new Set<Node>(history instanceof Output ? [history.node] : []);
  for (const { hasRun, edges } of nodes) {
    if (hasRun) return false;
    for (const edge of edges) if (edge?.source instanceof Output) nodes.add(edge.source.node);
  }
  return nodes.size > 0;
}

const copyOf = (tensor: AnyTensor): AnyTensor => map('copy', tensor.dtype, [tensor]);

/** For a call that is not recorded, where nothing tells which of the tensors are the call's own. */
export function copyResults(result: unknown): unknown {
  return operation('compile', () => mapTensors(result, copyOf));
}

/** Part of the recorded call. A tensor that the call made is itself, less its graph, and any other is copied. */
export function detachResults(result: unknown, recorder: Recorder): unknown {
  const leaves = [...recorder.leaves.records.keys()];
  const gradients = within({ recorder: undefined }, () => new Set(leaves.map((leaf) => leaf.gradient?.storage)));
  const check = (tensor: AnyTensor): string => {
    checkTensor(tensor, 'a result');
    if (!awaitsBackward(tensor)) return '';
    const remedy = 'call backward() inside the function, run it under noGrad(), or return the detach()';
    return fail('ARGUMENT', `a compiled function cannot return a graph that awaits its backward; ${remedy}`);
  };
  const checkInstance = (instance: object): string => {
    if ([...tensorsIn(instance)].every(({ role }) => role !== undefined)) return '';
    return fail(
      'ARGUMENT',
      `the result has ${describe(instance)} with tensors in it; return a plain object, an array or a Map`,
    );
  };
  return operation('compile', () => {
    keyOf([result], check, checkInstance);
    return mapTensors(result, (tensor) => {
      const slot = recorder.knownSlot(tensor.storage);
      if (slot?.kind !== 'temporary' || slot.isWeightCopy || gradients.has(tensor.storage) || tensor.history?.isLeaf) {
        return copyOf(tensor);
      }
      tensor.forgetRemains();
      tensor.history?.release();
      tensor.history = undefined;
      return tensor;
    });
  });
}

/** The form of a recorded call's result. */
export class ResultTemplate {
  /** Equal in two recordings that agree. */
  readonly key: string;
  /** By each tensor of the structure, which is disposed, and so has only its form. */
  readonly slots = new Map<AnyTensor, Slot>();
  readonly #structure: unknown;

  constructor(result: unknown, recorder: Recorder) {
    this.#structure = mapTensors(result, (tensor) => {
      const form = untrackedView(tensor);
      const slot = recorder.slotOf(tensor.storage);
      slot.kind = 'result';
      this.slots.set(form, slot);
      form.dispose();
      return form;
    });
    const keyOfForm = ({ dtype, layout, offset }: AnyTensor): string =>
      `${dtype} ${layout.shape} ${layout.strides} ${offset}`;
    this.key = keyOf([this.#structure], keyOfForm, identityOf);
  }

  /** `adopt` gets each new tensor, with its first hold. */
  fill(storageOf: (slot: Slot) => Storage, adopt: (tensor: AnyTensor) => void): unknown {
    const make = (form: AnyTensor): AnyTensor => {
      const tensor = new Tensor(storageOf(this.slots.get(form) as Slot), form.dtype, form.layout, form.offset);
      adopt(tensor);
      return tensor;
    };
    return Tensor.is(this.#structure) ? make(this.#structure) : mapTensors(this.#structure, make);
  }
}
