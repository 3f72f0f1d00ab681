import { context } from '../context.js';
import { transferred } from '../core/arrange.js';
import type { Device } from '../core/device.js';
import { noOverflow } from '../core/gradient-kernels.js';
import type { StateWatch } from '../core/host-state.js';
import { Layout } from '../core/layout.js';
import { copyInto, map, mapInto, scalar } from '../core/map.js';
import { item } from '../core/reading.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import type { Storage } from '../launch/storage.js';

export interface GradScalerState {
  scale: number;
  /** The steps since the scale last changed. */
  goodSteps: number;
}

export interface ScaleRule {
  readonly growthInterval: number;
  readonly minScale: number;
  readonly maxScale: number;
}

interface DeviceState {
  readonly scale: Tensor;
  readonly goodSteps: Tensor<'int32'>;
}

/** What `adjust` works in. */
interface Registers {
  readonly factor: Tensor;
  readonly test: Tensor<'int32'>;
}

function held<Tensors extends Record<string, AnyTensor>>(tensors: Tensors): Tensors {
  for (const tensor of Object.values(tensors)) tensor.hold();
  return tensors;
}

function release(tensors: DeviceState | Registers | undefined): void {
  for (const tensor of Object.values(tensors ?? {}) as AnyTensor[]) tensor.release();
}

/** A replay overwrites the scale, which it must not do to one that a graph has saved. */
const unsaved = (scale: Storage): StateWatch => ({ check: () => (scale.backwardReferences > 0 ? 'expired' : 'holds') });

/** A scaler's scale and its progress towards growth: numbers, until a loss or a gradient shows which device to use. */
export class LossScale {
  #state: DeviceState | undefined;
  #registers: Registers | undefined;

  constructor(
    readonly rule: ScaleRule,
    readonly initial: GradScalerState,
  ) {}

  readScale(): number {
    return this.#state ? item(this.#state.scale) : this.initial.scale;
  }

  readGoodSteps(): number {
    return this.#state ? item(this.#state.goodSteps) : this.initial.goodSteps;
  }

  /** The scale, which stays on `device` from now on. */
  on(device: Device): Tensor {
    context.recorder?.watch(this, () => this.#watch());
    const state = this.#state;
    if (state?.scale.device === device) return state.scale;
    this.#state = held({
      scale: state ? transferred(state.scale, device) : scalar(this.initial.scale, 'float32', device),
      goodSteps: state ? transferred(state.goodSteps, device) : scalar(this.initial.goodSteps, 'int32', device),
    });
    release(state);
    return this.#state.scale;
  }

  /** Allocates all that the next `adjust` on `device` needs. */
  reserve(device: Device): Registers {
    const scale = this.on(device);
    if (scale.storage.backwardReferences > 0) {
      // A retained graph still needs the scale as it is.
      this.#state = { ...(this.#state as DeviceState), scale: map('copy', 'float32', [scale]).hold() };
      scale.release();
    }
    const previous = this.#registers;
    if (previous?.test.device === device) return previous;
    const layout = Layout.dense([]);
    this.#registers = held({ factor: empty(layout, 'float32', device), test: empty(layout, 'int32', device) });
    release(previous);
    return this.#registers;
  }

  /** Halves the scale if any of `flags`, which are on `device`, shows an overflow, and otherwise counts a good step. */
  adjust(device: Device, flags: readonly Tensor<'int32'>[]): void {
    const { factor, test } = this.reserve(device);
    const { scale, goodSteps } = this.#state as DeviceState;
    const { growthInterval, minScale, maxScale } = this.rule;
    context.recorder?.watch(scale, () => unsaved(scale.storage));
    copyInto(test, noOverflow);
    for (const flag of flags) mapInto(test, 'minimum', [test, flag]);
    mapInto(test, 'eq', [test, noOverflow]);
    mapInto(goodSteps, 'add', [goodSteps, 1]);
    mapInto(goodSteps, 'where', [test, goodSteps, 0]);
    mapInto(factor, 'where', [test, 1, 0.5]);

    mapInto(test, 'le', [growthInterval, goodSteps]);
    mapInto(goodSteps, 'where', [test, 0, goodSteps]);
    mapInto(factor, 'where', [test, 2, factor]);
    mapInto(scale, 'mul', [scale, factor]);
    mapInto(scale, 'clamp', [scale, minScale, maxScale]);

    release(this.#registers);
    this.#registers = undefined;
  }

  release(): void {
    release(this.#state);
    release(this.#registers);
  }

  #watch(): StateWatch {
    const state = this.#state;
    return { check: () => (this.#state === state ? 'holds' : 'expired') };
  }
}
