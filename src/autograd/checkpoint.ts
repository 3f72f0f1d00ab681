import { checkFunction, checkTensor, runSynchronous, watchingUses } from '../core/checks.js';
import { fail, formatShape, named } from '../core/errors.js';
import { type Shape, sameNumbers } from '../core/layout.js';
import { autocastDtype, withAutocast } from '../core/precision.js';
import { randomState, setRandomState } from '../core/random.js';
import { scope } from '../core/scope.js';
import type { Storage } from '../core/storage.js';
import { mapLeaves, tensorsIn } from '../core/structure.js';
import { type AnyTensor, Tensor, untrackedView, view } from '../core/tensor.js';
import { holdsSince, scopeSize } from '../core/tracking.js';
import { needsGrad } from './graph.js';
import { leafOf } from './leaf.js';
import { isRecording, withRecording } from './mode.js';
import { currentSaver, failOverwritten, HeldTensor, type SavedTensor, type Saver, withSaver } from './saved.js';
import { copyOf, WriteLog } from './write-log.js';

interface Moded {
  training: boolean;
}

const openRegions: Region[] = [];
const replayingRegions: Region[] = [];

/** Whether a checkpointed function is running for the second time, when it must leave buffers and hooks alone. */
export function isReplaying(): boolean {
  return replayingRegions.length > 0;
}

/** Whether a write to `tensor` would repeat one that a checkpointed function made on its first run. */
export function isRepeatedWrite(tensor: AnyTensor): boolean {
  return replayingRegions.some((region) => region.updated.has(tensor.storage));
}

/** Tells the open checkpoints that `tensor` is about to be overwritten. */
export function noteWrite(tensor: AnyTensor): void {
  for (const region of openRegions) region.writes.note(tensor);
}

let checkingStatistics = false;

/** Runs the checks of running statistics that an op will update, and whose values do not reach its result. */
export function checkUnread(check: () => void): void {
  checkingStatistics = true;
  try {
    check();
  } finally {
    checkingStatistics = false;
  }
}

/** Tells the open checkpoints that a running statistic is about to be updated. A second run calls this in place of that. */
export function noteUpdate(statistic: AnyTensor): void {
  if (isReplaying()) replayingRegions.at(-1)?.writes.repeatUpdate();
  else for (const region of openRegions) region.writes.noteUpdate(statistic);
}

/** Tells the open checkpoints that a module ran, so that they can run it in the same mode again. */
export function noteMode(module: Moded): void {
  for (const region of openRegions) region.modes.set(module, module.training);
}

/** For a small result that other ranks have a part in. A checkpoint keeps it, and its second run does not ask again. */
export function computedOnce(compute: () => Tensor): Tensor {
  const result = replayingRegions.at(-1)?.recall() ?? compute();
  for (const region of openRegions) region.kept.push(untrackedView(result));
  return result;
}

/** A tensor among a function's arguments. */
class SavedInput {
  readonly saved: SavedTensor;
  readonly requiresGrad: boolean;
  readonly role: AnyTensor['role'];

  constructor(readonly tensor: AnyTensor) {
    checkTensor(tensor, 'an input');
    this.saved = currentSaver().save(tensor);
    this.requiresGrad = needsGrad(tensor);
    this.role = tensor.role;
  }

  /** Stands in for the tensor, such that ops save what they saved the first time. The function may also close over it. */
  revive(): AnyTensor {
    const values = this.saved.open();
    const tensor = this.tensor.isDisposed ? this.tensor.revive(values) : view(values);
    tensor.role = this.role;
    if (this.requiresGrad) leafOf(tensor as Tensor).requiresGrad = true;
    return tensor;
  }
}

/**
 * One checkpointed call. Its graph is recorded as usual, but in place of each saved tensor it holds a number. The first
 * one that backward asks for runs the function again, which saves the same tensors in the same order.
 */
class Region implements Saver {
  readonly modes = new Map<Moded, boolean>();
  /** What the function wrote to that outlived it. */
  readonly updated = new Set<Storage>();
  readonly writes = new WriteLog();
  /** The results of `computedOnce`, in order. */
  readonly kept: Tensor[] = [];
  readonly #random = randomState();
  readonly #autocast = autocastDtype();
  readonly #inputs: SavedInput[] = [];
  readonly #arguments: unknown[];
  /** Each tensor that the function used, as it first was. Once closed, only those from outside it, each with a hold. */
  readonly #used = new Map<AnyTensor, { storage: Storage; version: number }>();
  /** By number: the shape of each tensor that the graph still needs. */
  readonly #needed = new Map<number, Shape>();
  readonly #replayed = new Map<number, HeldTensor>();
  #count = 0;
  #recalled = 0;
  #isOpen = true;

  constructor(
    readonly fn: (...inputs: unknown[]) => unknown,
    inputs: unknown[],
  ) {
    const saveInput = (leaf: unknown): unknown =>
      Tensor.is(leaf) ? this.#inputs[this.#inputs.push(new SavedInput(leaf)) - 1] : leaf;
    this.#arguments = mapLeaves(inputs, saveInput) as unknown[];
  }

  noteUse(tensor: AnyTensor): void {
    if (!checkingStatistics) this.writes.noteRead(tensor.storage);
    if (!this.#used.has(tensor)) this.#used.set(tensor, { storage: tensor.storage, version: tensor.storage.version });
  }

  save(tensor: AnyTensor): SavedTensor {
    const number = this.#count++;
    this.#needed.set(number, tensor.shape);
    return this.#placeholder(number);
  }

  /** The function's own tensors are disposed by now. The rest must last until it runs again, unless they are `needless`. */
  close(needless: ReadonlySet<AnyTensor>): void {
    for (const [tensor, { storage, version }] of this.#used) {
      if (!tensor.isDisposed && storage.version !== version) this.updated.add(storage);
      if (tensor.isDisposed || needless.has(tensor)) this.#used.delete(tensor);
      else tensor.hold();
    }
    this.writes.keepOnly(this.updated);
    this.#isOpen = false;
    this.#releaseIfDone();
  }

  recall(): Tensor {
    const cause = 'it ran a synchronised norm that it had not run before';
    return view(
      this.kept[this.#recalled++] ??
        fail('AUTOGRAD', `a checkpointed function must do the same each time, but ${cause}`),
    );
  }

  // A method of its own, so that the closures do not capture the tensor.
  #placeholder(number: number): SavedTensor {
    return {
      check: () => this.#check(),
      open: () => {
        if (!this.#replayed.has(number)) this.#replay();
        const tensor = this.#replayed.get(number)?.open();
        const shape = this.#needed.get(number) ?? [];
        if (tensor !== undefined && sameNumbers(tensor.shape, shape)) return tensor;
        const cause = `it did not make its tensor of shape ${formatShape(shape)} again`;
        return fail('AUTOGRAD', `a checkpointed function must do the same each time, but ${cause}`);
      },
      release: () => {
        this.#needed.delete(number);
        this.#replayed.get(number)?.release();
        this.#replayed.delete(number);
        this.#releaseIfDone();
      },
    };
  }

  #check(): void {
    for (const input of this.#inputs) input.saved.check();
    for (const [tensor, { storage, version }] of this.#used) {
      if (tensor.isDisposed || this.updated.has(storage)) continue;
      if (tensor.storage !== storage || storage.version !== version) failOverwritten(tensor.shape);
    }
  }

  #releaseIfDone(): void {
    if (this.#isOpen || this.#needed.size > 0) return;
    for (const input of this.#inputs.splice(0)) input.saved.release();
    this.writes.keepOnly(new Set());
    const held = [...this.#used.keys()];
    this.#used.clear();
    for (const tensor of [...held, ...this.kept.splice(0)]) tensor.release();
  }

  #replay(): void {
    let next = 0;
    const collector: Saver = {
      save: (tensor) => {
        const number = next++;
        if (this.#needed.has(number) && !this.#replayed.has(number)) {
          this.#replayed.set(number, new HeldTensor(isRepeatedWrite(tensor) ? copyOf(tensor) : tensor));
        }
        return new HeldTensor(tensor);
      },
    };
    const run = (): void => {
      const inputs = mapLeaves(this.#arguments, (leaf) => (leaf instanceof SavedInput ? leaf.revive() : leaf));
      withSaver(collector, () => withRecording(true, () => this.fn(...(inputs as unknown[]))));
    };
    const random = randomState();
    const modes = [...this.modes.keys()].map((module) => [module, module.training] as const);
    const interrupted = openRegions.splice(0);
    this.#recalled = 0;
    replayingRegions.push(this);
    setRandomState(this.#random);
    for (const [module, training] of this.modes) module.training = training;
    try {
      withAutocast(this.#autocast, () => scope(() => this.writes.rewound(run)));
    } finally {
      replayingRegions.pop();
      openRegions.push(...interrupted);
      setRandomState(random);
      for (const [module, training] of modes) module.training = training;
    }
  }
}

/**
 * Calls `fn(...inputs)`, drops its activations, and recomputes them in backward with the same autocast state, module
 * modes and random numbers. No buffer is updated twice, and the gradients have the same bits as without it. The
 * tensors that `fn` makes and does not return are freed, as by `scope`.
 */
export function checkpoint<Inputs extends unknown[], Result>(
  fn: (...inputs: Inputs) => Result,
  ...inputs: Inputs
): Result {
  named('checkpoint', () => checkFunction(fn, 'the first argument'));
  const call = (): Result => runSynchronous('checkpoint', () => fn(...inputs));
  if (!isRecording()) return scope(call);
  const region = named('checkpoint', () => new Region(fn as (...inputs: unknown[]) => unknown, inputs));
  openRegions.push(region);
  let made: AnyTensor[] = [];
  const callAndNoteResults = (): Result => {
    const mark = scopeSize(0);
    const result = call();
    const own = new Set(holdsSince(mark));
    made = [...tensorsIn(result)].filter((tensor) => own.has(tensor));
    return result;
  };
  try {
    return watchingUses(
      (tensor) => region.noteUse(tensor),
      () => withSaver(region, () => scope(callAndNoteResults)),
    );
  } finally {
    openRegions.pop();
    // An enclosing checkpoint is to drop this one's inputs, so they are not held.
    region.close(tensorsIn([made, openRegions.length > 0 ? inputs : []]));
  }
}
