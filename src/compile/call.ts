// One call of a compiled function: which recordings could serve it, and where its tensors' elements are.
import { Output, sourceOf } from '../autograd/graph.js';
import { Leaf, leafOf } from '../autograd/leaf.js';
import { context } from '../context.js';
import { checkTensor } from '../core/checks.js';
import { defaultDevice } from '../core/device.js';
import { isFloat, sizeOf } from '../core/dtype.js';
import { describe, fail } from '../core/errors.js';
import { at } from '../core/layout.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, Tensor, tensorOn } from '../core/tensor.js';
import { entriesOf, mapTensors, tensorsIn } from '../core/tree.js';
import type { Storage } from '../launch/storage.js';
import { Module } from '../nn/module.js';
import type { Recorder } from './recorder.js';
import type { Slot } from './steps.js';
import { identityOf, keyOf } from './structure-key.js';

/** The bytes of a storage that one or more overlapping arguments lie in. It starts at an aligned address. */
export interface Region {
  readonly storage: Storage;
  start: number;
  end: number;
  /** Those of the elements, which are few if the tensors are narrow slices. */
  usedBytes: number;
}

const vectorBytes = 16;

const overlap = (a: Region, b: Region): boolean => a.start < b.end && b.start < a.end;

function regionOf({ storage, layout: { shape, strides, numel }, offset, dtype }: AnyTensor): Region {
  if (numel === 0) return { storage, start: 0, end: 0, usedBytes: 0 };
  let [first, last] = [offset, offset];
  for (let dim = 0; dim < shape.length; dim++) {
    const span = (at(shape, dim) - 1) * at(strides, dim);
    if (span < 0) first += span;
    else last += span;
  }
  const size = sizeOf(dtype);
  return {
    storage,
    start: first * size - ((first * size) % vectorBytes),
    end: (last + 1) * size,
    usedBytes: numel * size,
  };
}

export class Call {
  /** Equal for two calls that a recording cannot tell apart, but for the state that it watches. */
  readonly key: string;
  /** The distinct tensors among the arguments, but for parameters and buffers, which count as themselves. */
  readonly tensors: AnyTensor[] = [];
  readonly regions: Region[] = [];
  /** Objects other than collections, which also count as themselves. */
  readonly instances: object[] = [];
  /** By tensor. */
  readonly #regionNumbers: number[] = [];
  readonly #regionsByStorage = new Map<Storage, number[]>();

  constructor(readonly inputs: readonly unknown[]) {
    const { autocast, recordsGradients, synchronizesGradients } = context;
    let key = `${autocast} ${recordsGradients} ${synchronizesGradients} ${defaultDevice()} `;
    key += keyOf(
      inputs,
      (tensor) => this.#addTensor(tensor),
      (instance) => this.#addInstance(instance),
    );
    for (const [index, tensor] of this.tensors.entries()) {
      const number = at(this.#regionNumbers, index);
      key += ` ${number}+${tensor.numel && tensor.offset * sizeOf(tensor.dtype) - at(this.regions, number).start}`;
    }
    this.key = key;
  }

  /**
   * Runs `body` on stand-ins for the tensors, which show the same memory. The recorder can then tell an argument from a
   * tensor that the function has by other means, even if the two are the same in this call.
   */
  withStandIns<T>(recorder: Recorder, body: (inputs: unknown[], slots: readonly Slot[]) => T): T {
    const slots: Slot[] = [];
    const standIns = operation('compile', () => {
      const windows = this.regions.map(({ storage, start, end }) => storage.window(start, end - start));
      for (const [number, window] of windows.entries()) slots.push(recorder.addInput(window, `argument ${number}`));
      return this.tensors.map(({ layout, dtype, offset, numel }, index) => {
        const number = at(this.#regionNumbers, index);
        return tensorOn(
          at(windows, number),
          layout,
          dtype,
          numel && offset - at(this.regions, number).start / sizeOf(dtype),
        );
      });
    });
    const leaves = standIns.map((standIn, index) => this.#lendLeaf(standIn, index, recorder));
    const byArgument = new Map(this.tensors.map((tensor, index) => [tensor, standIns[index]]));
    const replace = (tensor: AnyTensor): AnyTensor => byArgument.get(tensor) ?? tensor;
    const holdsArgument = (input: unknown): boolean => [...tensorsIn(input)].some((each) => replace(each) !== each);
    try {
      const result = body(
        this.inputs.map((input) => (holdsArgument(input) ? mapTensors(input, replace) : input)),
        slots,
      );
      if (leaves.some((leaf, index) => leaf?.additions && at(this.tensors, index).history instanceof Output)) {
        const remedy = 'compute that argument inside the function, or pass its detach()';
        fail('ARGUMENT', `a compiled function's backward cannot go on into the graph of an argument; ${remedy}`);
      }
      return result;
    } finally {
      for (const [index, leaf] of leaves.entries()) if (leaf) this.#returnLeaf(leaf, at(this.tensors, index));
    }
  }

  #lendLeaf(standIn: AnyTensor, index: number, recorder: Recorder): Leaf | undefined {
    const tensor = at(this.tensors, index);
    if (!isFloat(tensor.dtype)) return undefined;
    const leaf = leafOf(standIn as Tensor);
    leaf.requiresGrad = sourceOf(tensor) !== undefined;
    if (tensor.history instanceof Leaf) leaf.install(tensor.history.gradient?.hold());
    recorder.leaves.standsFor(leaf, index);
    return leaf;
  }

  #returnLeaf(leaf: Leaf, tensor: AnyTensor): void {
    const isUntouched = tensor.history === undefined && !leaf.requiresGrad && leaf.gradient === undefined;
    if (!isUntouched && !(tensor.history instanceof Output) && !leaf.tensor.isDisposed) {
      const own = leafOf(tensor as Tensor);
      own.requiresGrad = leaf.requiresGrad;
      own.clears += leaf.clears;
      own.additions += leaf.additions;
      own.install(leaf.gradient?.hold());
    }
    // A leaf and its tensor refer to each other, which would leave the argument's memory to a full collection.
    leaf.install(undefined);
    leaf.tensor.history = undefined;
  }

  #addTensor(tensor: AnyTensor): string {
    checkTensor(tensor, 'an argument');
    if (tensor.role !== undefined) return identityOf(tensor);
    this.tensors.push(tensor);
    this.#regionNumbers.push(this.#addRegion(regionOf(tensor)));
    const { dtype, device, layout, history } = tensor;
    const place = history instanceof Output ? 'result' : sourceOf(tensor) && 'leaf';
    return `${dtype} ${device} ${layout.shape} ${layout.strides} ${place}`;
  }

  /** Returns its number, which is that of an earlier one if it overlaps that. */
  #addRegion(region: Region): number {
    const { regions } = this;
    const siblings = this.#regionsByStorage.get(region.storage) ?? [];
    this.#regionsByStorage.set(region.storage, siblings);
    const number = siblings.find((each) => overlap(at(regions, each), region));
    if (number === undefined) {
      siblings.push(regions.length);
      return regions.push(region) - 1;
    }
    const earlier = at(regions, number);
    earlier.start = Math.min(earlier.start, region.start);
    earlier.end = Math.max(earlier.end, region.end);
    earlier.usedBytes += region.usedBytes;
    return number;
  }

  #addInstance(instance: object): string {
    const isHidden = ([, value]: readonly [unknown, unknown]): boolean => Tensor.is(value) && value.role === undefined;
    if (!(instance instanceof Module) && entriesOf(instance).some(isHidden)) {
      fail(
        'ARGUMENT',
        `an argument is ${describe(instance)} with tensors in it; pass them in a plain object, an array or a Map`,
      );
    }
    this.instances.push(instance);
    return identityOf(instance);
  }
}
