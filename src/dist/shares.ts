// The things that a backward pass averages over the ranks.
import type { Leaf } from '../autograd/leaf.js';
import type { FloatType } from '../core/dtype.js';
import { Setting } from '../core/host-state.js';
import { copyInto } from '../core/map.js';
import type { Tensor } from '../core/tensor.js';
import type { BatchNorm } from '../nn/batch-norm.js';

export interface Share {
  /** Gives the shape, the order in memory and the device. */
  readonly model: Tensor;
  /** The dtype that it travels in. */
  readonly wireDtype: FloatType;
  /** Whether this rank has changed it since it was last averaged. */
  readonly isDue: boolean;
  /** This rank's value. None counts as zeros. */
  readonly value: Tensor | undefined;
  store(mean: Tensor): void;
}

export class GradientShare implements Share {
  /** A gradient from before `replicate` is this rank's own. */
  readonly hasChanged = new Setting(true);

  constructor(
    readonly leaf: Leaf,
    readonly wireDtype: FloatType,
  ) {}

  get model(): Tensor {
    return this.leaf.tensor;
  }

  get isDue(): boolean {
    return this.hasChanged.value && this.value !== undefined;
  }

  get value(): Tensor | undefined {
    return this.leaf.gradient;
  }

  store(mean: Tensor): void {
    if (this.value === undefined) this.leaf.replaceGradient(mean);
    else copyInto(this.value, mean);
    this.hasChanged.value = false;
  }
}

/**
 * A running statistic of a norm that sees only its own rank's batch. Averaging it keeps the replicas equal, so that all
 * evaluate alike and one checkpoint speaks for all.
 */
export class StatisticShare implements Share {
  readonly wireDtype = 'float32';

  constructor(
    readonly norm: BatchNorm,
    readonly field: 'runningMean' | 'runningVar',
  ) {
    norm.hasMoved(field).value = false;
  }

  get model(): Tensor {
    return this.norm[this.field];
  }

  get isDue(): boolean {
    return this.norm.hasMoved(this.field).value;
  }

  get value(): Tensor {
    return this.model;
  }

  store(mean: Tensor): void {
    copyInto(this.model, mean);
    this.norm.hasMoved(this.field).value = false;
  }
}
