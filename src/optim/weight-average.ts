import { context } from '../context.js';
import { transferred } from '../core/arrange.js';
import { checkInteger, checkNumber, checkOptions, checkRecord, checkShapeOf, checkTensor } from '../core/checks.js';
import type { Device } from '../core/device.js';
import { isFloat } from '../core/dtype.js';
import { fail, named } from '../core/errors.js';
import { effect, type StateWatch, variable } from '../core/host-state.js';
import { copyInto, type MapInput, map, mapInto } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, view } from '../core/tensor.js';
import { logChange } from '../core/undo-log.js';
import { checkModule, type Module } from '../nn/module.js';
import { loadState, type StateDict } from '../nn/state.js';

export interface WeightAverageState {
  updates: number;
  average: StateDict;
}

/**
 * A float32 average of a model's parameters and float buffers: exponential given `decay`, and otherwise equal over all
 * updates (SWA). The first update copies the model. Other buffers follow the model.
 */
export class WeightAverage {
  readonly #model: Module;
  readonly #decay: number | undefined;
  readonly #average: Map<string, AnyTensor>;
  #updates = 0;

  constructor(model: Module, options?: { decay?: number }) {
    this.#model = model;
    this.#decay = named('WeightAverage', () => {
      checkModule(model, 'the model');
      const { decay } = checkOptions(options, ['decay']);
      return decay === undefined ? undefined : checkNumber(decay, 'decay', 0, 1);
    });
    const copy = (x: AnyTensor): AnyTensor => map('copy', isFloat(x.dtype) ? 'float32' : x.dtype, [x]);
    this.#average = operation(
      'WeightAverage',
      () => new Map(Object.entries(model.stateDict()).map(([name, x]) => [name, copy(x)])),
    );
    for (const average of this.#average.values()) average.hold();
  }

  /** Takes in the model's current values. Nothing changes when it throws. */
  update(): void {
    operation('WeightAverage.update', () => {
      const state = this.#model.stateDict();
      const pairs = Array.from(this.#average, ([name, average]) => {
        const current = state[name] ?? fail('ARGUMENT', `the model no longer has ${name}`);
        checkTensor(current, name);
        checkShapeOf(current, name, average.shape);
        if (average.device !== current.device) average.rebind(transferred(average, current.device));
        average.storage.prepareWrite();
        return [average, current] as const;
      });
      context.recorder?.watch(this, () => this.#watchFirstUpdate());
      const share = this.#share();
      const shares = new Map<Device, MapInput>();
      for (const [average, current] of pairs) {
        const { device } = average;
        if (!shares.has(device)) shares.set(device, variable('float32', device, this.#share));
        // The ends are apart, since an infinity times a share of 0 would be NaN.
        if (this.#updates === 0 || share === 1 || !isFloat(average.dtype)) copyInto(average, current);
        else if (share > 0) mapInto(average, 'lerp', [average, current, shares.get(device) as MapInput]);
      }
      effect('an update of the average', this.#count);
    });
  }

  readonly #share = (): number => (this.#decay === undefined ? 1 / (this.#updates + 1) : 1 - this.#decay);
  readonly #count = (): void => void this.#updates++;

  #watchFirstUpdate(): StateWatch {
    const isFirst = this.#updates === 0;
    return { check: () => ((this.#updates === 0) === isFirst ? 'holds' : 'expired') };
  }

  /** Overwrites a model of the same structure, by default the averaged one. */
  copyTo(model: Module = this.#model): void {
    operation('WeightAverage.copyTo', () => {
      checkModule(model, 'the model');
      model.loadStateDict(Object.fromEntries(this.#average));
    });
  }

  stateDict(): WeightAverageState {
    return {
      updates: this.#updates,
      average: Object.fromEntries(Array.from(this.#average, ([name, x]) => [name, view(x)])),
    };
  }

  loadStateDict(state: WeightAverageState): void {
    operation('WeightAverage.loadStateDict', () => {
      checkRecord(state, 'the state');
      const updates = checkInteger(state.updates, 'updates', 0);
      loadState(
        Array.from(this.#average, ([name, value]) => ({ name, value })),
        state.average,
      );
      const previous = this.#updates;
      this.#updates = updates;
      logChange({
        undo: () => {
          this.#updates = previous;
        },
      });
    });
  }
}
