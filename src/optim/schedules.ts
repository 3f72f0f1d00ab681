// Each schedule sets its optimizer's `lr` and every group's rate, starting from those that it has when the schedule is made.
import {
  checkArray,
  checkChoice,
  checkFunction,
  checkInteger,
  checkNumber,
  checkOptions,
  checkRecord,
} from '../core/checks.js';
import { describe, fail, named } from '../core/errors.js';
import { refuseInRecording } from '../core/host-state.js';
import { at } from '../core/layout.js';
import { logChange } from '../core/undo-log.js';
import { checkOptimizer, type Optimizer } from './optimizer.js';
import { mapRates } from './rates.js';
import { type Curve, perGroup, Schedule } from './schedule.js';

export interface WarmupOption {
  /** The first steps, over which the rate rises in a straight line to its full value. Default 0. */
  warmupSteps?: number;
}

function warmedUp(warmupSteps: number, curve: Curve): Curve {
  checkInteger(warmupSteps, 'warmupSteps', 0);
  return (steps, baseLr, group) =>
    steps < warmupSteps ? (baseLr * (steps + 1)) / warmupSteps : curve(steps, baseLr, group);
}

/** A warm-up: the rate's factor goes in a straight line from `startFactor` (1/3) to `endFactor` (1) over `totalIters` (5). */
export class LinearLR extends Schedule {
  constructor(optimizer: Optimizer, options?: { startFactor?: number; endFactor?: number; totalIters?: number }) {
    super('LinearLR', optimizer, () => {
      const {
        startFactor = 1 / 3,
        endFactor = 1,
        totalIters = 5,
      } = checkOptions(options, ['startFactor', 'endFactor', 'totalIters']);
      const rise = checkNumber(endFactor, 'endFactor', 0, 1) - checkNumber(startFactor, 'startFactor', 0, 1);
      checkInteger(totalIters, 'totalIters', 1);
      return (steps, baseLr) => baseLr * (startFactor + rise * Math.min(1, steps / totalIters));
    });
  }
}

/** Each group's rate falls along half a cosine to `etaMin` (0) at step `tMax`, warm-up included, and stays there. */
export class CosineAnnealingLR extends Schedule {
  constructor(optimizer: Optimizer, tMax: number, options?: { etaMin?: number } & WarmupOption) {
    super('CosineAnnealingLR', optimizer, () => {
      const { etaMin = 0, warmupSteps = 0 } = checkOptions(options, ['etaMin', 'warmupSteps']);
      const curve = warmedUp(warmupSteps, (steps, baseLr) => {
        const progress = Math.min(1, (steps - warmupSteps) / (tMax - warmupSteps));
        return etaMin + ((baseLr - etaMin) * (1 + Math.cos(Math.PI * progress))) / 2;
      });
      checkInteger(tMax, 'tMax', warmupSteps + 1);
      checkNumber(etaMin, 'etaMin', 0);
      return curve;
    });
  }
}

/** Multiplies the rate by `gamma` (0.1) every `stepSize` steps. */
export class StepLR extends Schedule {
  constructor(optimizer: Optimizer, stepSize: number, options?: { gamma?: number } & WarmupOption) {
    super('StepLR', optimizer, () => {
      const { gamma = 0.1, warmupSteps = 0 } = checkOptions(options, ['gamma', 'warmupSteps']);
      checkInteger(stepSize, 'stepSize', 1);
      checkNumber(gamma, 'gamma', 0);
      return warmedUp(warmupSteps, (steps, baseLr) => baseLr * gamma ** Math.floor(steps / stepSize));
    });
  }
}

/** Multiplies the rate by `gamma` (0.1) at each of the steps in `milestones`. */
export class MultiStepLR extends Schedule {
  constructor(optimizer: Optimizer, milestones: readonly number[], options?: { gamma?: number } & WarmupOption) {
    super('MultiStepLR', optimizer, () => {
      const { gamma = 0.1, warmupSteps = 0 } = checkOptions(options, ['gamma', 'warmupSteps']);
      checkArray(milestones, 'the milestones');
      const cuts = Array.from(milestones, (step) => checkInteger(step, 'each milestone', 0));
      checkNumber(gamma, 'gamma', 0);
      return warmedUp(warmupSteps, (steps, baseLr) => baseLr * gamma ** cuts.filter((cut) => cut <= steps).length);
    });
  }
}

/** The starting rate times a function of the steps taken: one function for all groups, or one for each. */
export class LambdaLR extends Schedule {
  constructor(optimizer: Optimizer, lrLambda: ((step: number) => number) | readonly ((step: number) => number)[]) {
    super('LambdaLR', optimizer, (groupCount) => {
      const factors = perGroup(lrLambda, 'function', groupCount);
      for (const factor of factors) checkFunction(factor, 'lrLambda');
      return (steps, baseLr, group) => baseLr * checkNumber(at(factors, group)(steps), `lrLambda(${steps})`, 0);
    });
  }
}

export interface PlateauOptions {
  /** Whether a lower or a higher metric is better. Default 'min'. */
  mode?: 'min' | 'max';
  /** Default 0.1. */
  factor?: number;
  /** The steps without improvement that are let pass. Default 10. */
  patience?: number;
  /** The share of the best metric by which an improvement must beat it. Default 1e-4. */
  threshold?: number;
  /** The steps after a cut that do not count. Default 0. */
  cooldown?: number;
  /** No group's rate is cut below it. Default 0. */
  minLr?: number;
}

export interface PlateauState {
  best: number | null;
  badSteps: number;
  cooldownLeft: number;
}

/** Multiplies the rate by `factor` when a metric stops improving. */
export class ReduceLROnPlateau {
  readonly #optimizer: Optimizer;
  readonly #options: Required<PlateauOptions>;
  #state: PlateauState = { best: null, badSteps: 0, cooldownLeft: 0 };

  constructor(optimizer: Optimizer, options?: PlateauOptions) {
    this.#optimizer = optimizer;
    this.#options = named('ReduceLROnPlateau', () => {
      checkOptimizer(optimizer);
      const given = checkOptions(options, ['mode', 'factor', 'patience', 'threshold', 'cooldown', 'minLr']);
      const { mode = 'min', factor = 0.1, patience = 10, threshold = 1e-4, cooldown = 0, minLr = 0 } = given;
      return {
        mode: checkChoice(mode, 'mode', ['min', 'max'] as const),
        factor: checkNumber(factor, 'factor', 0, 1),
        patience: checkInteger(patience, 'patience', 0),
        threshold: checkNumber(threshold, 'threshold', 0),
        cooldown: checkInteger(cooldown, 'cooldown', 0),
        minLr: checkNumber(minLr, 'minLr', 0),
      };
    });
  }

  /** A metric that is not finite is no improvement. */
  step(metric: number): void {
    named('ReduceLROnPlateau.step', () => refuseInRecording('step a schedule', 'step it between calls'));
    if (typeof metric !== 'number') {
      named('ReduceLROnPlateau.step', () =>
        fail('ARGUMENT', `expected the metric to be a number, got ${describe(metric)}`),
      );
    }
    const { mode, factor, patience, threshold, cooldown, minLr } = this.#options;
    const state = this.#state;
    const { best } = state;
    const improves =
      Number.isFinite(metric) &&
      (best === null || (mode === 'min' ? best - metric : metric - best) > Math.abs(best) * threshold);
    if (improves) state.best = metric;
    state.badSteps = improves || state.cooldownLeft > 0 ? 0 : state.badSteps + 1;
    state.cooldownLeft = Math.max(0, state.cooldownLeft - 1);
    if (state.badSteps <= patience) return;
    const { rates } = this.#optimizer;
    const cut = (rate: number): number => Math.min(rate, Math.max(rate * factor, minLr));
    this.#optimizer.rates = rates.withRates(mapRates(rates.current, cut));
    state.badSteps = 0;
    state.cooldownLeft = cooldown;
  }

  stateDict(): PlateauState {
    return { ...this.#state };
  }

  loadStateDict(state: PlateauState): void {
    const previous = this.#state;
    this.#state = named('ReduceLROnPlateau.loadStateDict', () => {
      checkRecord(state, 'the state');
      return {
        best: state.best === null ? null : checkNumber(state.best, 'best'),
        badSteps: checkInteger(state.badSteps, 'badSteps', 0),
        cooldownLeft: checkInteger(state.cooldownLeft, 'cooldownLeft', 0),
      };
    });
    logChange({
      undo: () => {
        this.#state = previous;
      },
    });
  }
}
