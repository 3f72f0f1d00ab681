import { checkInteger, checkNumber, checkRecord } from '../core/checks.js';
import { fail, named } from '../core/errors.js';
import { refuseInRecording } from '../core/host-state.js';
import { logChange } from '../core/undo-log.js';
import { checkOptimizer, type Optimizer } from './optimizer.js';
import { checkGroupRates, lowestRates, mapRates, type RateSetting, type Rates, ratesAt } from './rates.js';

export interface ScheduleState {
  steps: number;
  baseLr: number;
  /** Each group's starting rate, if an earlier schedule's floor had changed their ratios. */
  groupLrs?: number[];
}

/** The rate of a group, from its starting rate. The optimizer's own `lr` follows the curve of group 0. */
export type Curve = ((steps: number, baseLr: number, group: number) => number) & {
  /** For a schedule that takes the momentum over too. */
  momentum?(steps: number): number;
};

/** The schedules that last set an optimizer's rates: those made since anything else did, or the one that stepped. */
interface Control {
  readonly schedules: readonly Schedule[];
  /** What they set. They are in control only while the optimizer still has it. */
  readonly left: RateSetting;
  /** What the optimizer had before they were made. Absent once one has stepped. */
  readonly found?: RateSetting;
}

const controls = new WeakMap<Optimizer, Control>();

/** Rates that depend only on how many steps have been taken. Each group follows the curve from its own starting rate. */
export abstract class Schedule {
  readonly #name: string;
  readonly #optimizer: Optimizer;
  readonly #curve: Curve;
  #state: ScheduleState;

  protected constructor(name: string, optimizer: Optimizer, makeCurve: (groupCount: number) => Curve) {
    named(name, () => checkOptimizer(optimizer));
    this.#name = name;
    this.#optimizer = optimizer;
    this.#curve = named(name, () => makeCurve(optimizer.rates.configured.groups.length));
    const { rates } = optimizer;
    const earlier = controls.get(optimizer);
    // A schedule that is to follow a warm-up starts from the full rate, not from the warm-up's first.
    const base = (earlier?.left.lr === rates.lr && earlier.found) || rates;
    this.#state = { steps: 0, baseLr: base.lr, ...(base.scheduled && { groupLrs: [...base.current.groups] }) };
    const left = named(name, () => {
      const own = this.#ratesFor(this.#state);
      return rates.withRates(base === rates ? own : lowestRates(rates.current, own));
    });
    const joins = earlier?.found !== undefined && earlier.left === rates;
    this.#take(
      joins ? { ...earlier, schedules: [...earlier.schedules, this], left } : { schedules: [this], left, found: rates },
    );
  }

  /** Call it after each optimizer step, or after each epoch if the schedule counts those. */
  step(): void {
    named(`${this.#name}.step`, () => refuseInRecording('step a schedule', 'step it between calls'));
    const state = { ...this.#state, steps: this.#state.steps + 1 };
    const left = named(`${this.#name}.step`, () => this.#optimizer.rates.withRates(this.#ratesFor(state)));
    this.#state = state;
    this.#take({ schedules: [this], left });
  }

  stateDict(): ScheduleState {
    return structuredClone(this.#state);
  }

  /** The optimizer may be loaded before the schedule is made, or at any time after. Nothing changes when it throws. */
  loadStateDict(state: ScheduleState): void {
    named(`${this.#name}.loadStateDict`, () => {
      const optimizer = this.#optimizer;
      const [previous, rates, control] = [this.#state, optimizer.rates, controls.get(optimizer) as Control];
      const { cycledMomentum } = optimizer;
      checkRecord(state, 'the state');
      const loaded: ScheduleState = {
        steps: checkInteger(state.steps, 'steps', 0),
        baseLr: checkNumber(state.baseLr, 'baseLr', 0),
      };
      if (state.groupLrs !== undefined) {
        loaded.groupLrs = checkGroupRates(state.groupLrs, 'groupLrs', rates.configured.groups.length);
      }
      // Rates that were loaded, or that the user or another schedule set last, stand.
      if (control.left === rates && control.schedules.includes(this)) {
        this.#take({ ...control, left: this.#resumed(control, loaded) });
      }
      this.#state = loaded;
      this.#setMomentum();
      logChange({
        undo: () => {
          this.#state = previous;
          optimizer.rates = rates;
          optimizer.cycledMomentum = cycledMomentum;
          controls.set(optimizer, control);
        },
      });
    });
  }

  #take(control: Control): void {
    this.#optimizer.rates = control.left;
    controls.set(this.#optimizer, control);
    this.#setMomentum();
  }

  #setMomentum(): void {
    if (this.#curve.momentum) this.#optimizer.cycledMomentum = this.#curve.momentum(this.#state.steps);
  }

  #ratesFor({ steps, baseLr, groupLrs }: ScheduleState): Rates {
    const base = groupLrs ? { lr: baseLr, groups: groupLrs } : ratesAt(this.#optimizer.rates.configured, baseLr);
    return mapRates(base, (rate, group) => this.#curve(steps, rate, group));
  }

  /** The rates of the run that `loaded` was saved from. */
  #resumed({ schedules, left, found }: Control, loaded: ScheduleState): RateSetting {
    const places = schedules.map((each) => ({ each, state: each === this ? loaded : each.#state }));
    const underWay = places.filter(({ state }) => state.steps > 0);
    // The optimizer was loaded first, and only making the schedules has disturbed its rates.
    const saved = found?.isInitial === false ? found : undefined;
    if (saved && underWay.length > 0) return saved;
    const rates = (underWay.length > 0 ? underWay : places).map(({ each, state }) => each.#ratesFor(state));
    return left.withRates([...rates, ...(saved ? [saved.current] : [])].reduce(lowestRates));
  }
}

/** A value for all groups, or a list with one for each. */
export function perGroup<T>(given: T | readonly T[], what: string, groupCount: number): readonly T[] {
  if (!Array.isArray(given)) return new Array<T>(groupCount).fill(given as T);
  if (given.length === groupCount) return [...given];
  return fail('ARGUMENT', `expected one ${what}, or one for each of ${groupCount} groups, got ${given.length}`);
}
