import { context } from '../context.js';
import { transferred } from '../core/arrange.js';
import { checkFloat, checkInteger, checkNumber, checkOptions, checkRecord } from '../core/checks.js';
import { fail, HalfcoreError, named } from '../core/errors.js';
import { effect, refuseInRecording, type StateWatch } from '../core/host-state.js';
import { map } from '../core/map.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { logChange } from '../core/undo-log.js';
import { mul } from '../ops/binary.js';
import { to } from '../ops/convert.js';
import { checkOptimizer, type Optimizer } from '../optim/optimizer.js';
import { type GradScalerState, LossScale } from './loss-scale.js';
import { OverflowWatch } from './overflow-watch.js';
import { Round } from './round.js';

export interface GradScalerOptions {
  /** Default 65536, within the two bounds. */
  initScale?: number;
  /** The steps without an overflow after which the scale doubles. Default 2000. */
  growthInterval?: number;
  /** Default 1. */
  minScale?: number;
  /** Default 2²⁴. */
  maxScale?: number;
}

/**
 * Scales the loss up, so that small float16 gradients do not flush to zero, and halves the scale when they overflow. An
 * overflow skips the step on the device, with no wait for the GPU.
 */
export class GradScaler {
  readonly #watch: OverflowWatch;
  #scale: LossScale;
  #rounds = new Map<Optimizer, Round>();
  /** Whether a call has failed since the last `update`, so that the program may have given that step up. */
  #wasInterrupted = false;

  constructor(options?: GradScalerOptions) {
    const given = named('GradScaler', () =>
      checkOptions(options, ['initScale', 'growthInterval', 'minScale', 'maxScale']),
    );
    const { growthInterval = 2000, minScale = 1, maxScale = 2 ** 24 } = given;
    const initial = named('GradScaler', () => {
      checkInteger(growthInterval, 'growthInterval', 1, 2 ** 31 - 1);
      checkNumber(maxScale, 'maxScale', checkNumber(minScale, 'minScale', 2 ** -64, 2 ** 64), 2 ** 64);
      const { initScale = Math.min(Math.max(2 ** 16, minScale), maxScale) } = given;
      return { scale: checkNumber(initScale, 'initScale', minScale, maxScale), goodSteps: 0 };
    });
    this.#scale = new LossScale({ growthInterval, minScale, maxScale }, initial);
    this.#watch = new OverflowWatch(minScale);
  }

  /** `loss * scale`, in float32. */
  scale(loss: Tensor): Tensor {
    return operation('GradScaler.scale', () => {
      checkFloat(loss, 'the loss');
      context.recorder?.watch(this, () => this.#watchScale());
      const scaled = mul(to(loss, 'float32'), this.#scale.on(loss.device));
      effect('a scaled loss', this.#noteNewLoss);
      return scaled;
    });
  }

  /** Divides the optimizer's gradients by the scale, as clipping needs. At most once a step, after the last backward. */
  unscale(optimizer: Optimizer): void {
    this.#attempt('GradScaler.unscale', () => {
      checkOptimizer(optimizer);
      if (this.#currentRound(optimizer)) fail('ARGUMENT', 'this optimizer has been unscaled since the last update()');
      this.#stageRound(optimizer).begin();
    });
  }

  /**
   * Unscales, if that has not been done, and takes the optimizer's step unless a gradient is not finite. Nothing changes
   * when it throws.
   */
  step(optimizer: Optimizer): void {
    this.#attempt('GradScaler.step', () => {
      checkOptimizer(optimizer);
      const current = this.#currentRound(optimizer);
      if (current?.hasStepped) fail('ARGUMENT', 'this optimizer has stepped since the last update()');
      const { round, begin } = current ? { round: current, begin: undefined } : this.#stageRound(optimizer);
      const takeStep = optimizer.stageStep(round.firstOverflow);
      begin?.();
      takeStep();
      round.hasStepped = true;
    });
  }

  /** Adjusts the scale. Call it once a step, after every optimizer's `step`. */
  update(): void {
    this.#attempt('GradScaler.update', () => {
      const rounds = [...this.#rounds.values()];
      const device = rounds.at(-1)?.firstOverflow.device;
      if (device === undefined && !this.#wasInterrupted) {
        fail('ARGUMENT', 'expected step() or unscale() since the last update()');
      }
      if (device !== undefined) {
        const flags = rounds.map(({ parameters, firstOverflow }) => {
          const flag = transferred(firstOverflow, device);
          this.#watch.note(parameters, flag, this.#scale.on(device));
          return flag;
        });
        this.#scale.adjust(device, flags);
      }
      for (const round of rounds) round.release();
      this.#rounds.clear();
      this.#wasInterrupted = false;
    });
  }

  /** Waits for the GPU. */
  getScale(): number {
    return this.#scale.readScale();
  }

  /** Waits for the GPU. */
  stateDict(): GradScalerState {
    return { scale: this.getScale(), goodSteps: this.#scale.readGoodSteps() };
  }

  loadStateDict(state: GradScalerState): void {
    const loaded = named('GradScaler.loadStateDict', () => {
      refuseInRecording("load a scaler's state", 'load it between calls');
      checkRecord(state, 'the state');
      return {
        scale: checkNumber(state.scale, 'scale', 2 ** -64, 2 ** 64),
        goodSteps: checkInteger(state.goodSteps, 'goodSteps', 0, 2 ** 31 - 2),
      };
    });
    const [scale, rounds, wasInterrupted] = [this.#scale, this.#rounds, this.#wasInterrupted];
    [this.#scale, this.#rounds, this.#wasInterrupted] = [new LossScale(scale.rule, loaded), new Map(), false];
    logChange({
      undo: () => {
        this.#scale.release();
        [this.#scale, this.#rounds, this.#wasInterrupted] = [scale, rounds, wasInterrupted];
      },
      commit: () => {
        for (const each of [scale, ...rounds.values()]) each.release();
      },
    });
  }

  readonly #noteNewLoss = (): void => {
    for (const round of this.#rounds.values()) round.hasNewLoss = true;
  };

  #watchScale(): StateWatch {
    const scale = this.#scale;
    return { check: () => (this.#scale === scale ? 'holds' : 'expired') };
  }

  /** A replay makes no rounds, so it serves only for calls that begin and end with none. */
  #watchRounds(): StateWatch {
    const [wasOpen, wasInterrupted] = [this.#rounds.size > 0, this.#wasInterrupted];
    return {
      check: () => {
        if (wasOpen || wasInterrupted) return 'expired';
        return this.#rounds.size > 0 || this.#wasInterrupted ? 'differs' : 'holds';
      },
      close: () => {
        if (this.#rounds.size === 0 && (!wasOpen || wasInterrupted)) return undefined;
        const remedy = 'call unscale(), step() and update() all inside it, or all outside';
        return fail('ARGUMENT', `a compiled function cannot do part of a GradScaler's step; ${remedy}`);
      },
    };
  }

  #attempt(name: string, body: () => void): void {
    context.recorder?.watch(this, () => this.#watchScale());
    context.recorder?.watch(this.#rounds, () => this.#watchRounds());
    try {
      operation(name, body);
    } catch (error) {
      // Calls in the wrong order are the program's fault, and must be refused each time.
      if (!(error instanceof HalfcoreError && error.code === 'ARGUMENT')) this.#wasInterrupted = true;
      throw error;
    }
  }

  /** The optimizer's round, unless the program has given it up and computed new gradients. */
  #currentRound(optimizer: Optimizer): Round | undefined {
    const round = this.#rounds.get(optimizer);
    if (round === undefined || (round.hasStepped && !this.#wasInterrupted)) return round;
    const { gradients } = round;
    if (gradients === 'mixed' && !round.hasStepped) {
      fail(
        'ARGUMENT',
        'a backward pass has added scaled gradients to unscaled ones; call zeroGrad() and start the step again',
      );
    }
    return gradients === 'scaled' ? undefined : round;
  }

  /** Allocates for `update` too, so that a step whose weights have moved can always be finished. */
  #stageRound(optimizer: Optimizer): { round: Round; begin(): void } {
    const round = new Round(optimizer);
    const { device } = round.firstOverflow;
    this.#scale.reserve(device);
    this.#watch.reserve(device);
    const inverse = map('div', 'float32', [1, this.#scale.on(device)]);
    const begin = (): void => {
      round.unscale(inverse);
      this.#rounds.get(optimizer)?.release();
      this.#rounds.set(optimizer, round);
    };
    return { round, begin };
  }
}
