import { fail, formatShape } from '../core/errors.js';
import { type AnyTensor, untrackedView } from '../core/tensor.js';

/** A tensor that backward will need. */
export interface SavedTensor {
  /** Throws if `open` could not give the values that were saved. */
  check(): void;
  open(): AnyTensor;
  release(): void;
}

export function failOverwritten(shape: readonly number[]): never {
  return fail('AUTOGRAD', `it needs a tensor of shape ${formatShape(shape)} that has been overwritten since forward`);
}

export class HeldTensor implements SavedTensor {
  readonly #tensor: AnyTensor;
  readonly #version: number;

  constructor(tensor: AnyTensor) {
    this.#tensor = untrackedView(tensor);
    this.#version = tensor.storage.version;
  }

  check(): void {
    if (this.#tensor.storage.version !== this.#version) failOverwritten(this.#tensor.shape);
  }

  open(): AnyTensor {
    return this.#tensor;
  }

  release(): void {
    this.#tensor.dispose();
  }
}

/** Decides how ops' tensors are saved. `checkpoint` installs its own. */
export interface Saver {
  save(tensor: AnyTensor): SavedTensor;
}

const holdingSaver: Saver = { save: (tensor) => new HeldTensor(tensor) };
let current = holdingSaver;

export function currentSaver(): Saver {
  return current;
}

export function withSaver<T>(saver: Saver, body: () => T): T {
  const outer = current;
  current = saver;
  try {
    return body();
  } finally {
    current = outer;
  }
}
