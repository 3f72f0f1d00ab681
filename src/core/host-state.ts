// What an op must do about state that lives in JavaScript, since a compiled function's replay runs none of the op's code.
// Outside a recording, each of these does the plain thing.
import { context, within } from '../context.js';
import type { Storage } from '../launch/storage.js';
import type { Device } from './device.js';
import { fail } from './errors.js';
import { Layout } from './layout.js';
import { type AnyTensor, tensorOn } from './tensor.js';

/** Whether a recording suits the state now. One that `differs` may suit it again, and one that has `expired` never will. */
export type Verdict = 'holds' | 'differs' | 'expired';

/** Begins when a recorded call first meets some state. */
export interface StateWatch {
  /** Asked before each replay. */
  check?(): Verdict;
  /** At the end of the recorded call. It may refuse, or return what each replay must do to the state afterwards. */
  close?(): (() => void) | undefined;
}

/** Runs `change` now, and in each replay, in order. Two recordings agree only if their labels do. */
export function effect(label: string, change: () => void): void {
  context.recorder?.noteEffect(label, change);
  change();
}

/** A number that `read` gives anew for each replay, as an operand. Eagerly it is just the number. */
export function variable(dtype: 'float32' | 'int32', device: Device, read: () => number): AnyTensor | number {
  const { recorder } = context;
  if (recorder === undefined) return read();
  const HostType = dtype === 'float32' ? Float32Array : Int32Array;
  return tensorOn(
    recorder.variable(device, () => HostType.of(read())),
    Layout.dense([]),
    dtype,
  );
}

export interface HostWork {
  /** Two recordings agree only if their labels do. */
  readonly label: string;
  readonly reads?: readonly Storage[];
  readonly writes?: readonly Storage[];
}

/**
 * Work between launches that only the host can do, such as a collective. Each replay calls `act` at the same point, on its
 * own storages: those read, and then those written. So `act` should not refer to a tensor, which it would keep alive.
 */
export function onHost<T>(work: HostWork, act: (storages: readonly Storage[]) => T): T {
  const { label, reads = [], writes = [] } = work;
  const { recorder } = context;
  const storages = [...reads, ...writes];
  if (recorder === undefined) return act(storages);
  // What it takes to get at them is part of the recording.
  for (const storage of storages) void storage.handle;
  for (const storage of writes) storage.prepareWrite();
  const result = within({ recorder: undefined }, () => act(storages));
  recorder.noteHostWork(label, reads, writes, act);
  return result;
}

export function refuseInRecording(what: string, remedy: string): void {
  if (context.recorder !== undefined) fail('ARGUMENT', `a compiled function cannot ${what}; ${remedy}`);
}

/** A value that decides what ops do. A recording is for the value that it read, and its replays set what it set. */
export class Setting<T> {
  #value: T;

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    context.recorder?.watch(this, () => this.#watch(true));
    return this.#value;
  }

  set value(value: T) {
    const watch = context.recorder?.watch(this, () => this.#watch(false));
    if (watch !== undefined) watch.wasSet = true;
    this.#value = value;
  }

  #watch(isReadFirst: boolean): StateWatch & { wasSet: boolean } {
    const initial = this.#value;
    const watch = {
      wasSet: false,
      check: isReadFirst ? (): Verdict => (this.#value === initial ? 'holds' : 'differs') : undefined,
      close: () => {
        const final = this.#value;
        const restore = (): void => {
          this.#value = final;
        };
        return watch.wasSet ? restore : undefined;
      },
    };
    return watch;
  }
}
