import { leafOf } from '../autograd/leaf.js';
import { context } from '../context.js';
import { arranged, cast, isAligned, transferred } from '../core/arrange.js';
import { checkRecord, checkShapeOf, checkTensor } from '../core/checks.js';
import { type DType, isHalf } from '../core/dtype.js';
import type { UpdateTensor } from '../core/gradient-kernels.js';
import type { StateWatch } from '../core/host-state.js';
import { copyInto, filled, map, mapInto, scalar } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, type Tensor, view } from '../core/tensor.js';
import { logChange } from '../core/undo-log.js';
import type { Storage } from '../launch/storage.js';

/** What an optimizer keeps for one parameter. `first`, `second` and `master` are float32, in the parameter's shape. */
export interface SavedParameterState {
  steps?: AnyTensor;
  /** SGD's momentum, or Adam's first moment. */
  first?: AnyTensor;
  second?: AnyTensor;
  /** The parameter's unrounded value. */
  master?: AnyTensor;
  /** What the `update` of a subclass has put in its `state`. */
  state?: Record<string, AnyTensor>;
}

export type NamedState = Readonly<Record<string, AnyTensor>>;
type Slot = Exclude<keyof SavedParameterState, 'state'>;
const slots: readonly Slot[] = ['steps', 'first', 'second', 'master'];

/** The operands of one update. */
export interface StagedUpdate extends UpdateTensor {
  /** Call it once the kernel has been launched. */
  finish(): void;
}

function tensorsOf(saved: SavedParameterState): AnyTensor[] {
  return [...slots.flatMap((slot) => saved[slot] ?? []), ...Object.values(saved.state ?? {})];
}

function release(saved: SavedParameterState): void {
  for (const tensor of tensorsOf(saved)) tensor.release();
}

/** A copy of the state, with `change` applied to each tensor. */
export function mapState(
  state: NamedState,
  change: (tensor: AnyTensor, key: string) => AnyTensor,
): Record<string, AnyTensor> {
  return Object.fromEntries(Object.entries(state).map(([key, tensor]) => [key, change(tensor, key)]));
}

/** Follows its parameter across overwrites and changes of dtype or device. */
export class ParameterState {
  #tensors: SavedParameterState = {};
  /** The parameter's contents when the master copy last matched it, or 'loaded' if that is not known. */
  #matched: { storage: Storage; version: number } | 'loaded' | undefined;

  constructor(readonly parameter: Tensor) {}

  /** The float32 tensor to update. `finish` keeps it if it is a new master copy, and unless `isRounded`, rounds it. */
  stageValue(): { value: Tensor; finish(isRounded?: boolean): void } {
    const { parameter } = this;
    context.recorder?.watch(this, () => this.#watch());
    parameter.storage.prepareWrite();
    const master = this.#needsMaster ? this.#refreshedMaster() : undefined;
    const finish = (isRounded = false): void => {
      if (master && !isRounded) copyInto(parameter, master);
      this.#replace('master', master);
    };
    return { value: (master ?? parameter) as Tensor, finish };
  }

  /** With `moments` of the two moment slots in use. New state stays in the current scope until `finish`. */
  stageUpdate(gradient: Tensor, moments: number): StagedUpdate {
    const { parameter } = this;
    const { value, finish: finishValue } = this.stageValue();
    const zeros = (): Tensor => filled(parameter.layout.compacted(), 'float32', parameter.device, 0);
    const first = moments > 0 ? (this.#conformed('first') ?? zeros()) : undefined;
    const second = moments > 1 ? (this.#conformed('second') ?? zeros()) : undefined;
    const steps = this.#conformed('steps') ?? scalar(0, 'int32', parameter.device);
    const rounded = value !== parameter && this.#kernelCanWrite ? parameter : undefined;
    const finish = (): void => {
      finishValue(rounded !== undefined);
      this.#replace('steps', steps);
      if (first) this.#replace('first', first);
      if (second) this.#replace('second', second);
    };
    return { value, rounded, gradient, first, second, steps, finish };
  }

  /** A user's state, on the parameter's device. */
  namedState(): NamedState {
    const { device } = this.parameter;
    const { state = {} } = this.#tensors;
    if (Object.values(state).some((tensor) => tensor.device !== device)) {
      this.replaceNamedState(mapState(state, (tensor) => transferred(tensor, device)));
    }
    return this.#tensors.state ?? state;
  }

  replaceNamedState(state: NamedState): void {
    for (const tensor of Object.values(state)) tensor.hold();
    release({ state: this.#tensors.state });
    this.#tensors.state = state;
  }

  /** Notes that the master copy matches the parameter as it is now. */
  noteMatch(): void {
    const { storage } = this.parameter;
    this.#matched = { storage, version: storage.version };
  }

  save(): SavedParameterState {
    context.recorder?.watch(this, () => this.#watch());
    if (this.#tensors.master && this.#matched !== 'loaded' && this.#needsMaster) this.#refreshedMaster();
    // In a fixed order, so that equal states give equal files.
    const filledSlots = slots.filter((slot) => this.#tensors[slot] !== undefined);
    const saved = Object.fromEntries(filledSlots.map((slot) => [slot, view(this.#tensors[slot] as AnyTensor)]));
    const { state } = this.#tensors;
    return state ? { ...saved, state: mapState(state, (tensor) => view(tensor)) } : saved;
  }

  /** Checks and copies a saved state, and returns the function that installs it. */
  stageLoad(saved: SavedParameterState, what: string): () => void {
    checkRecord(saved, what);
    const { parameter } = this;
    const copies: SavedParameterState = {};
    for (const slot of slots) {
      const source = saved[slot];
      if (source === undefined) continue;
      checkTensor(source, `${what}'s ${slot}`);
      checkShapeOf(source, `${what}'s ${slot}`, slot === 'steps' ? [] : parameter.shape);
      const local = transferred(source, parameter.device);
      copies[slot] =
        slot === 'steps'
          ? map('copy', 'int32', [local])
          : filled(parameter.layout.compacted(), 'float32', parameter.device, local);
    }
    if (saved.state !== undefined) {
      checkRecord(saved.state, `${what}'s state`);
      copies.state = mapState(saved.state as NamedState, (source, key) => {
        checkTensor(source, `${what}'s state.${key}`);
        return map('copy', source.dtype, [transferred(source, parameter.device)]);
      });
    }
    return () => {
      const [tensors, matched] = [this.#tensors, this.#matched];
      for (const copy of tensorsOf(copies)) copy.hold();
      [this.#tensors, this.#matched] = [copies, 'loaded'];
      logChange({
        undo: () => {
          release(this.#tensors);
          [this.#tensors, this.#matched] = [tensors, matched];
        },
        commit: () => release(tensors),
      });
    };
  }

  get #match(): 'current' | 'overwritten' | 'unknown' {
    const matched = this.#matched;
    if (typeof matched === 'object' && matched.version !== matched.storage.version) return 'overwritten';
    return typeof matched === 'object' && matched.storage === this.parameter.storage ? 'current' : 'unknown';
  }

  #watch(): StateWatch {
    const { steps, first, second, master, state } = this.#tensors;
    const [{ storage }, matched] = [this.parameter, this.#matched];
    // If the call itself has overwritten the parameter, so will each replay, whatever came before.
    const match = master === undefined || context.recorder?.hasWritten(storage) ? undefined : this.#match;
    return {
      check: () => {
        const now = this.#tensors;
        const isSame = now.steps === steps && now.first === first && now.second === second && now.master === master;
        if (!isSame || now.state !== state || this.parameter.isDisposed) return 'expired';
        return match === undefined || this.#match === match ? 'holds' : 'differs';
      },
      close: () => {
        if (this.#matched === matched) return undefined;
        const lag = this.#match === 'current' ? 0 : 1;
        return () => {
          this.#matched = { storage, version: storage.version - lag };
        };
      },
    };
  }

  get #kernelCanWrite(): boolean {
    return this.parameter.layout.isDense && isAligned(this.parameter);
  }

  /** A view that the kernel cannot walk gets a master copy too. */
  get #needsMaster(): boolean {
    return isHalf(this.parameter.dtype) || !this.#kernelCanWrite;
  }

  #replace(slot: Slot, tensor: AnyTensor | undefined): void {
    const previous = this.#tensors[slot];
    if (tensor === previous) return;
    if (tensor === undefined) delete this.#tensors[slot];
    else this.#tensors[slot] = tensor.hold();
    previous?.release();
  }

  /** The slot's tensor, on the parameter's device and in its order. That changes no value, so it is kept at once. */
  #conformed(slot: Slot): AnyTensor | undefined {
    const { device, layout } = this.parameter;
    const current = this.#tensors[slot];
    if (current === undefined) return undefined;
    const local = transferred(current, device);
    this.#replace(slot, slot === 'steps' ? local : arranged<DType>(local, 'float32', layout.order));
    return this.#tensors[slot];
  }

  #refreshedMaster(): AnyTensor {
    const { parameter } = this;
    const master = this.#conformed('master');
    if (master === undefined) return map('copy', 'float32', [parameter]);
    const match = this.#match;
    if (match === 'overwritten') {
      copyInto(master, parameter);
    } else if (match === 'unknown') {
      // After a load or a module's `to`, the parameter may or may not have new values: keep those that round to it.
      operation('master copy', () => {
        const agrees = map('eq', 'bool', [cast(master, parameter.dtype), parameter]);
        mapInto(master, 'where', [agrees, master, parameter]);
      });
    }
    this.noteMatch();
    return master;
  }
}

export function gradientOf(parameter: Tensor): Tensor | undefined {
  return parameter.isDisposed ? undefined : leafOf(parameter).gradient;
}
