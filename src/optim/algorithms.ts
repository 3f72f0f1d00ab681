import { checkBoolean, checkNumber } from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import type { Algorithm } from './algorithm.js';
import { fusedAlgorithm } from './fused-algorithm.js';
import { Optimizer, type ParameterList } from './optimizer.js';

export interface SGDOptions {
  /** Default 1e-3. */
  lr?: number;
  momentum?: number;
  dampening?: number;
  weightDecay?: number;
  nesterov?: boolean;
}

const sgd = fusedAlgorithm<SGDOptions>(
  'SGD',
  { lr: 1e-3, momentum: 0, dampening: 0, weightDecay: 0, nesterov: false },
  (options) => {
    for (const name of ['lr', 'momentum', 'dampening', 'weightDecay'] as const) checkNumber(options[name], name, 0);
    if (checkBoolean(options.nesterov, 'nesterov') && (options.momentum === 0 || options.dampening !== 0)) {
      fail('ARGUMENT', `nesterov needs momentum and no dampening, got ${options.momentum} and ${options.dampening}`);
    }
    return { kind: 'sgd', ...options };
  },
);

/** Gradient descent, with PyTorch's momentum, dampening and weight decay, which are all 0 by default. */
export class SGD extends Optimizer {
  constructor(parameters: ParameterList<SGDOptions>, options?: SGDOptions) {
    super(parameters, options, sgd);
  }
}

export interface AdamOptions {
  /** Default 1e-3. */
  lr?: number;
  /** Default [0.9, 0.999]. */
  betas?: readonly [number, number];
  /** Default 1e-8. */
  eps?: number;
  /** Default 0 for Adam, and 0.01 for AdamW. */
  weightDecay?: number;
}

function adam(name: string, kind: 'adam' | 'adamW', weightDecay: number): Algorithm {
  return fusedAlgorithm<AdamOptions>(name, { lr: 1e-3, betas: [0.9, 0.999], eps: 1e-8, weightDecay }, (options) => {
    for (const option of ['lr', 'eps', 'weightDecay'] as const) checkNumber(options[option], option, 0);
    const { betas } = options;
    const isBeta = (beta: unknown): boolean => typeof beta === 'number' && beta >= 0 && beta < 1;
    if (!Array.isArray(betas) || betas.length !== 2 || !isBeta(betas[0]) || !isBeta(betas[1])) {
      fail('ARGUMENT', `expected betas to be two numbers in [0, 1), got ${describe(betas)}`);
    }
    return { kind, ...options };
  });
}

/** Adam, whose weight decay joins the gradient. */
export class Adam extends Optimizer {
  constructor(parameters: ParameterList<AdamOptions>, options?: AdamOptions) {
    super(parameters, options, adam('Adam', 'adam', 0));
  }
}

/** Adam, with weight decay applied straight to the parameters. */
export class AdamW extends Optimizer {
  constructor(parameters: ParameterList<AdamOptions>, options?: AdamOptions) {
    super(parameters, options, adam('AdamW', 'adamW', 0.01));
  }
}
