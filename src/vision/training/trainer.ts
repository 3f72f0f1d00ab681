import * as hc from 'halfcore';
import { isFields } from '../data/text.js';
import { augmented, augmentedMasks, type TrainingSample, type Transforms, transformsOf } from '../loading/augment.js';
import { normalised, pixelsOf } from '../loading/pixels.js';
import { type Network, setCheckpointing } from '../models/network.js';

const WEIGHT_DECAY = 0.02;
const WARMUP_SHARE = 0.05;
const LARGEST_GRADIENT_NORM = 5;

export interface StepOptions {
  steps: number;
  /** The highest learning rate. */
  lr: number;
  /** That of the model's `trunk()`, which should be lower if it is pretrained. Default `lr`. */
  trunkLr?: number;
  /** Default 'float16'. */
  dtype?: hc.FloatType;
  /** Fixes the trunk's weights and statistics. */
  headOnly?: boolean;
  /** Recomputes activations in backward, to save memory. */
  checkpointing?: boolean;
  /** The first loss scale. Default 1024. */
  initScale?: number;
}

/** What a checkpoint of a run holds. */
export type TrainingState = {
  model: Network<unknown>;
  optimizer: hc.optim.AdamW;
  schedule: hc.optim.CosineAnnealingLR;
  scaler: hc.amp.GradScaler;
};

function groupsOf(parameters: hc.Tensor[], lr: number) {
  return [
    { params: parameters.filter(({ ndim }) => ndim > 1), lr, weightDecay: WEIGHT_DECAY },
    { params: parameters.filter(({ ndim }) => ndim <= 1), lr, weightDecay: 0 },
  ];
}

function withMovedMasks(targets: unknown, transforms: Transforms): unknown {
  if (!isFields(targets) || !(targets.masks instanceof hc.Tensor) || !Object.values(transforms).some(Boolean))
    return targets;
  return { ...targets, masks: augmentedMasks(targets.masks.as('uint8'), transforms) };
}

/** AdamW with a warm-up and a cosine decay, under autocast, as one compiled step from the images' bytes on. */
export class Trainer {
  readonly state: TrainingState;
  readonly compiled = hc.compile((pixels: hc.Tensor<'uint8'>, transforms: Transforms, targets: unknown) =>
    this.#learn(pixels, transforms, targets),
  );
  readonly #parameters: hc.Tensor[];
  readonly #dtype: hc.FloatType;

  constructor(model: Network<unknown>, options: StepOptions) {
    const { steps, lr, trunkLr, dtype = 'float16', headOnly, checkpointing = false, initScale = 1024 } = options;
    if (headOnly) for (const part of model.trunk()) hc.nn.freezeBatchNorm(part.freeze());
    setCheckpointing(model.train(), checkpointing);
    this.#dtype = dtype;
    this.#parameters = model.parameters().filter(({ requiresGrad }) => requiresGrad);
    const slow = new Set(trunkLr === undefined ? [] : model.trunk().flatMap((part) => part.parameters()));
    const trunkGroups = groupsOf(
      this.#parameters.filter((each) => slow.has(each)),
      trunkLr ?? lr,
    ).filter(({ params }) => params.length > 0);
    const groups = [
      ...groupsOf(
        this.#parameters.filter((each) => !slow.has(each)),
        lr,
      ),
      ...trunkGroups,
    ];
    const optimizer = new hc.optim.AdamW(groups, { lr, betas: [0.9, 0.99] });
    const schedule = new hc.optim.CosineAnnealingLR(optimizer, steps, {
      warmupSteps: Math.floor(WARMUP_SHARE * steps),
    });
    // The scaler also skips a step whose gradient is not finite, which is worth having in every dtype.
    this.state = { model, optimizer, schedule, scaler: new hc.amp.GradScaler({ initScale }) };
  }

  /** Returns the loss, without waiting for the GPU. `imagesSeen` counts those of all earlier steps. */
  step(samples: readonly TrainingSample[], imagesSeen: number): hc.Tensor {
    const { model, schedule } = this.state;
    const loss = hc.scope(() => {
      const inputs = [pixelsOf(samples), transformsOf(samples), model.targets(samples, imagesSeen)] as const;
      return model.lossReadsTensors ? this.#learn(...inputs) : this.compiled(...inputs);
    });
    schedule.step();
    return loss;
  }

  #learn(pixels: hc.Tensor<'uint8'>, transforms: Transforms, targets: unknown): hc.Tensor {
    const { model, optimizer, scaler } = this.state;
    optimizer.zeroGrad();
    // While the step is recorded, the scope frees the activations that backward does not need, before backward starts.
    const loss = hc.scope(() => {
      const images = hc.scope(() => normalised(augmented(pixels, transforms), this.#dtype));
      return hc.amp.autocast(this.#dtype, () => model.loss(model.forward(images), withMovedMasks(targets, transforms)));
    });
    scaler.scale(loss).backward();
    scaler.unscale(optimizer);
    hc.optim.clipGradNorm(this.#parameters, LARGEST_GRADIENT_NORM);
    scaler.step(optimizer);
    scaler.update();
    return loss;
  }
}
