// Smith and Topin's 1cycle policy ("Super-Convergence", 2018).
import { checkBoolean, checkChoice, checkInteger, checkNumber, checkOptions } from '../core/checks.js';
import { at } from '../core/layout.js';
import type { Optimizer } from './optimizer.js';
import { type Curve, perGroup, Schedule } from './schedule.js';

export interface OneCycleOptions {
  /** The length of the cycle. */
  totalSteps?: number;
  /** The share of it in which the rate rises. Default 0.3. */
  pctStart?: number;
  /** Default 'cos'. */
  annealStrategy?: 'cos' | 'linear';
  /** The first rate is `maxLr` over this. Default 25. */
  divFactor?: number;
  /** The last rate is the first over this. Default 1e4. */
  finalDivFactor?: number;
  /** Whether SGD's momentum, or Adam's first beta, falls to `baseMomentum` as the rate rises, and back. Default true. */
  cycleMomentum?: boolean;
  /** Default 0.85. */
  baseMomentum?: number;
  /** Default 0.95. */
  maxMomentum?: number;
}

const optionNames = [
  'totalSteps',
  'pctStart',
  'annealStrategy',
  'divFactor',
  'finalDivFactor',
  'cycleMomentum',
  'baseMomentum',
  'maxMomentum',
] as const;

function cycle(maxLrs: readonly number[], options: OneCycleOptions): Curve {
  const { pctStart = 0.3, annealStrategy = 'cos', divFactor = 25, finalDivFactor = 1e4 } = options;
  const { cycleMomentum = true, baseMomentum = 0.85, maxMomentum = 0.95 } = options;
  const totalSteps = checkInteger(options.totalSteps, 'totalSteps', 1);
  const [peakStep, lastStep] = [checkNumber(pctStart, 'pctStart', 0, 1) * totalSteps - 1, totalSteps - 1];
  const isLinear = checkChoice(annealStrategy, 'annealStrategy', ['cos', 'linear']) === 'linear';
  for (const maxLr of maxLrs) checkNumber(maxLr, 'maxLr', 0);
  for (const [name, factor] of Object.entries({ divFactor, finalDivFactor })) checkNumber(factor, name, 1e-9);
  for (const [name, momentum] of Object.entries({ baseMomentum, maxMomentum }))
    checkNumber(momentum, name, 1e-9, 1 - 1e-9);

  const between = (from: number, to: number, progress: number): number =>
    from + (to - from) * (isLinear ? progress : (1 - Math.cos(Math.PI * progress)) / 2);
  const along = (steps: number, first: number, peak: number, last: number): number => {
    if (steps < peakStep) return between(first, peak, steps / peakStep);
    if (steps === peakStep) return peak;
    return steps >= lastStep ? last : between(peak, last, (steps - peakStep) / (lastStep - peakStep));
  };
  const rate: Curve = (steps, _baseLr, group) => {
    const peak = at(maxLrs, group);
    return along(steps, peak / divFactor, peak, peak / divFactor / finalDivFactor);
  };
  if (checkBoolean(cycleMomentum, 'cycleMomentum'))
    rate.momentum = (steps) => along(steps, maxMomentum, baseMomentum, maxMomentum);
  return rate;
}

/**
 * The rate rises to `maxLr`, which is one for all groups or one for each, falls to almost nothing at `totalSteps`, and
 * stays there. The optimizer's own rates are not used.
 */
export class OneCycleLR extends Schedule {
  constructor(optimizer: Optimizer, maxLr: number | readonly number[], totalSteps: number, options?: OneCycleOptions);
  constructor(
    optimizer: Optimizer,
    maxLr: number | readonly number[],
    options: OneCycleOptions & { totalSteps: number },
  );
  constructor(
    optimizer: Optimizer,
    maxLr: number | readonly number[],
    third: number | OneCycleOptions,
    options?: OneCycleOptions,
  ) {
    super('OneCycleLR', optimizer, (groupCount) =>
      cycle(
        perGroup(maxLr, 'maxLr', groupCount),
        typeof third === 'object'
          ? checkOptions(third, optionNames)
          : { ...checkOptions(options, optionNames), totalSteps: third },
      ),
    );
  }
}
