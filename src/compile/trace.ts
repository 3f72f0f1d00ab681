import { runSynchronous } from '../core/checks.js';
import { named } from '../core/errors.js';
import { FieldWatch } from '../core/field-watch.js';
import type { StateWatch } from '../core/host-state.js';
import { installNewWatchers } from '../core/owners.js';
import type { Storage } from '../launch/storage.js';
import type { Device } from '../native/devices.js';
import type { Call } from './call.js';
import type { LeafRecord } from './leaves.js';
import { prune } from './prune.js';
import { type Effect, Recorder } from './recorder.js';
import { detachResults, ResultTemplate } from './results.js';
import { type Slot, type Step, usesOf } from './steps.js';

/** One recorded call. */
export class Trace {
  /** Also those whose results nothing reads, as the function may have left one in a variable for its next call. */
  readonly allSteps: readonly Step[];
  readonly steps: readonly Step[];
  readonly effects: readonly Effect[];
  /** What each replay does to watched state, after its launches. */
  readonly afterEffects: (() => void)[] = [];
  readonly variables: ReadonlyMap<Device, Slot>;
  readonly leaves: readonly LeafRecord[];
  readonly results: ResultTemplate;
  /** The storages from outside the call that its steps use. */
  readonly outside: readonly Storage[];
  readonly #watches: readonly StateWatch[];
  readonly #generations: readonly number[];

  /** `argumentSlots` are by the call's regions. */
  constructor(
    recorder: Recorder,
    readonly argumentSlots: readonly Slot[],
    result: unknown,
  ) {
    for (const watch of recorder.watches.values()) {
      const afterEffect = watch.close?.();
      if (afterEffect !== undefined) this.afterEffects.push(afterEffect);
    }
    for (const [leaf, record] of recorder.leaves.records) record.close(leaf, recorder);
    this.results = new ResultTemplate(result, recorder);
    this.allSteps = recorder.steps;
    this.steps = prune(recorder.steps);
    this.effects = recorder.effects;
    this.variables = recorder.variables;
    this.leaves = [...recorder.leaves.records.values()];
    this.#watches = [...recorder.watches.values()].filter((watch) => watch.check);
    this.outside = [...new Set(this.steps.flatMap((step) => usesOf(step).all.flatMap((slot) => slot.storage ?? [])))];
    this.#generations = this.outside.map((storage) => recorder.generations.get(storage) as number);
  }

  /** Whether a tensor that it uses has been freed. */
  get isOrphaned(): boolean {
    return this.outside.some((storage) => storage.references <= 0);
  }

  get isOnCpu(): boolean {
    return this.steps.every((step) => usesOf(step).all.every(({ device }) => device === 'cpu'));
  }

  /** Whether it will never suit a call again. */
  get hasExpired(): boolean {
    return (
      this.#hasMoved ||
      this.#watches.some((watch) => watch.check?.() === 'expired') ||
      this.leaves.some((leaf) => leaf.hasExpired)
    );
  }

  /** For a call with the same key. */
  suits({ tensors }: Call): boolean {
    for (const watch of this.#watches) if (watch.check?.() !== 'holds') return false;
    for (const leaf of this.leaves) if (leaf.hasExpired || !leaf.suits(tensors)) return false;
    return !this.#hasMoved;
  }

  get #hasMoved(): boolean {
    const [outside, generations] = [this.outside, this.#generations];
    for (let index = 0; index < outside.length; index++) {
      if ((outside[index] as Storage).generation !== generations[index]) return true;
    }
    return false;
  }
}

/** Runs `fn` as it is written. */
export function recordCall(fn: (...inputs: unknown[]) => unknown, call: Call): { trace: Trace; result: unknown } {
  const recorder = new Recorder();
  installNewWatchers();
  for (const instance of call.instances) recorder.watch({}, () => new FieldWatch(instance));
  return named('compile', () =>
    call.withStandIns(recorder, (inputs, slots) => {
      const result = recorder.record(() =>
        detachResults(
          runSynchronous('compile', () => fn(...inputs)),
          recorder,
        ),
      );
      return { trace: new Trace(recorder, slots, result), result };
    }),
  );
}
