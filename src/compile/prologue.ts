// Runs the steps that were hoisted out of a replay, as eager launches, and keeps what the replay needs of them.
import { within } from '../context.js';
import { renamed } from '../core/errors.js';
import { run } from '../launch/launch.js';
import { Storage } from '../launch/storage.js';
import type { Schedule } from './passes.js';
import { asLaunch, type Slot, type Step, usesOf } from './steps.js';

export class Prologue {
  /** By each slot that it fills for the replay. */
  readonly storages = new Map<Slot, Storage>();
  readonly #weightCopies: readonly Step[];
  readonly #weights: readonly Storage[];
  /** Of the weights, when they were last copied. */
  readonly #versions: number[];

  constructor({ constants, weightCopies, everyCall }: Schedule) {
    this.#weightCopies = weightCopies;
    this.#weights = [
      ...new Set(weightCopies.flatMap((step) => usesOf(step).reads.flatMap((slot) => slot.storage ?? []))),
    ];
    this.#versions = this.#weights.map(() => -1);
    const lastUses = new Map(
      [...constants, ...everyCall].flatMap((step) => usesOf(step).all.map((slot) => [slot, step] as const)),
    );
    try {
      for (const step of constants) {
        this.#run(step);
        for (const slot of usesOf(step).all) if (lastUses.get(slot) === step) this.#free(slot);
      }
      this.refresh();
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /** Makes the weights' copies again, if any weight has been written. */
  refresh(): void {
    const [weights, versions] = [this.#weights, this.#versions];
    let index = 0;
    while (index < weights.length && (weights[index] as Storage).version === versions[index]) index++;
    if (index === weights.length) return;
    for (const step of this.#weightCopies) this.#run(step);
    for (const [each, { version }] of weights.entries()) versions[each] = version;
  }

  dispose(): void {
    for (const slot of this.storages.keys()) this.#free(slot);
  }

  #run(step: Step): void {
    within({ moduleCall: step.origin.moduleCall }, () =>
      renamed(step.origin.op, () => {
        if (step.family === 'host') return void step.act(step.writes.map((slot) => this.#storageOf(slot)));
        const launch = asLaunch(step);
        const operands = launch.operands.map((each) =>
          typeof each === 'object' ? { ...each, storage: this.#storageOf(each.storage) } : each,
        );
        run({ ...launch, operands });
      }),
    );
  }

  #storageOf(slot: Slot): Storage {
    if (slot.storage !== undefined) return slot.storage;
    if (!this.storages.has(slot)) {
      const storage = Storage.allocate(slot.device, slot.bytes).retain();
      storage.isRecyclable = false;
      this.storages.set(slot, storage);
    }
    return this.storages.get(slot) as Storage;
  }

  #free(slot: Slot): void {
    this.storages.get(slot)?.release();
    this.storages.delete(slot);
  }
}
