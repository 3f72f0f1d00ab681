import { leafOf } from '../autograd/leaf.js';
import { context } from '../context.js';
import { transferred } from '../core/arrange.js';
import type { Device } from '../core/device.js';
import { formatShape, warn } from '../core/errors.js';
import { noOverflow } from '../core/gradient-kernels.js';
import { variable } from '../core/host-state.js';
import { mapInto, scalar } from '../core/map.js';
import { afterNextRead, item } from '../core/reading.js';
import type { Tensor } from '../core/tensor.js';

interface Registers {
  /** The position among the suspects of the first that overflowed, or `noOverflow`. */
  readonly culprit: Tensor<'int32'>;
  readonly test: Tensor<'int32'>;
  readonly found: Tensor<'int32'>;
}

/** Warns, once, of the first gradient that overflows at the lowest scale, without making a GPU wait. */
export class OverflowWatch {
  /** Lists of parameters, one after another. */
  #suspects: Tensor[] = [];
  #registers: Registers | undefined;
  #hasWarned = false;

  constructor(readonly minScale: number) {}

  /** Allocates all that `note` needs on `device`. */
  reserve(device: Device): Registers {
    const previous = this.#registers;
    if (previous?.culprit.device === device) return previous;
    const make = (): Tensor<'int32'> => scalar(noOverflow, 'int32', device);
    const registers = {
      culprit: previous ? transferred(previous.culprit, device) : make(),
      test: make(),
      found: make(),
    };
    for (const register of Object.values(registers)) register.hold();
    for (const register of Object.values({ ...previous })) register.release();
    this.#registers = registers;
    return registers;
  }

  /** `firstOverflow` is a position in `parameters`, or `noOverflow`. */
  note(parameters: readonly Tensor[], firstOverflow: Tensor<'int32'>, scale: Tensor): void {
    // A recording must not depend on whether it has warned yet.
    const isRecording = context.recorder !== undefined;
    if (this.#hasWarned && !isRecording) return;
    const { culprit, test, found } = this.reserve(scale.device);
    mapInto(test, 'ne', [firstOverflow, noOverflow]);
    mapInto(found, 'le', [scale, this.minScale]);
    mapInto(test, 'logicalAnd', [test, found]);
    mapInto(found, 'add', [firstOverflow, variable('int32', scale.device, this.#suspecting(parameters))]);
    mapInto(found, 'where', [test, found, noOverflow]);
    mapInto(test, 'eq', [culprit, noOverflow]);
    mapInto(culprit, 'where', [test, found, culprit]);
    if (scale.device === 'cpu' && !isRecording) this.#check();
  }

  #suspecting(parameters: readonly Tensor[]): () => number {
    return () => {
      afterNextRead(this.#check);
      return this.#startOf(parameters);
    };
  }

  #startOf(parameters: readonly Tensor[]): number {
    const suspects = this.#suspects;
    const start = suspects.findIndex((_, offset) =>
      parameters.every((each, index) => suspects[offset + index] === each),
    );
    if (start >= 0) return start;
    this.#suspects = [...suspects, ...parameters];
    return suspects.length;
  }

  readonly #check = (): void => {
    if (this.#registers === undefined || this.#suspects.length === 0 || this.#hasWarned) return;
    const position = item(this.#registers.culprit);
    const parameter = this.#suspects[position];
    this.#suspects = [];
    if (parameter === undefined) return;
    this.#hasWarned = true;
    const name = (parameter.isDisposed ? undefined : leafOf(parameter).name) ?? position;
    warn(
      `GradScaler: the gradient of parameter ${name}, of shape ${formatShape(parameter.shape)}, is not finite even at ` +
        `the lowest scale, ${this.minScale}, so steps are being skipped. The loss or an activation is probably not ` +
        'finite; amp.audit finds the first layer that overflows.',
    );
  };
}
