import * as hc from 'halfcore';
import type { Dataset, Sample } from './dataset.js';
import { InputError } from './errors.js';
import { orderedBatches, trainingBatches } from './loader.js';
import type { Metric } from './metrics.js';
import { type Network, setCheckpointing } from './network.js';
import { imagesOf, normalised, pixelsOf } from './pixels.js';
import { Progress } from './progress.js';
import type { RunFolder } from './run-folder.js';

const WEIGHT_DECAY = 0.02;
const WARMUP_SHARE = 0.05;
const LARGEST_GRADIENT_NORM = 5;

export interface StepOptions {
  dtype: hc.FloatType;
  steps: number;
  lr: number;
  headOnly?: boolean;
  checkpointing?: boolean;
  /** The first loss scale. Default 1024. */
  initScale?: number;
}

/** AdamW with a warm-up and a cosine decay, under autocast, as one compiled step. */
export class Trainer {
  readonly state;
  readonly compiled = hc.compile((pixels: hc.Tensor<'uint8'>, targets: unknown) => this.#learn(pixels, targets));
  readonly #parameters: hc.Tensor[];

  constructor(
    model: Network<unknown>,
    readonly options: StepOptions,
  ) {
    const { steps, lr, headOnly, checkpointing = false, initScale = 1024 } = options;
    if (headOnly) for (const part of model.trunk()) hc.nn.freezeBatchNorm(part.freeze());
    setCheckpointing(model.train(), checkpointing);
    this.#parameters = model.parameters().filter(({ requiresGrad }) => requiresGrad);
    const groups = [
      { params: this.#parameters.filter(({ ndim }) => ndim > 1), weightDecay: WEIGHT_DECAY },
      { params: this.#parameters.filter(({ ndim }) => ndim <= 1), weightDecay: 0 },
    ];
    const optimizer = new hc.optim.AdamW(groups, { lr, betas: [0.9, 0.99] });
    const schedule = new hc.optim.CosineAnnealingLR(optimizer, steps, {
      warmupSteps: Math.floor(WARMUP_SHARE * steps),
    });
    // The scaler also skips a step whose gradient is not finite, which is worth having in every dtype.
    this.state = { model, optimizer, schedule, scaler: new hc.amp.GradScaler({ initScale }) };
  }

  /** Returns the loss, without waiting for the GPU. */
  step(samples: readonly Sample[], imagesSeen: number): hc.Tensor {
    const { model, schedule } = this.state;
    const loss = hc.scope(() => this.compiled(pixelsOf(samples), model.targets(samples, imagesSeen)));
    schedule.step();
    return loss;
  }

  #learn(pixels: hc.Tensor<'uint8'>, targets: unknown): hc.Tensor {
    const { model, optimizer, scaler } = this.state;
    const { dtype } = this.options;
    optimizer.zeroGrad();
    // While the step is recorded, the scope frees the activations that backward does not need, before backward starts.
    const loss = hc.scope(() =>
      hc.amp.autocast(dtype, () => model.loss(model.forward(normalised(pixels, dtype)), targets)),
    );
    scaler.scale(loss).backward();
    scaler.unscale(optimizer);
    hc.optim.clipGradNorm(this.#parameters, LARGEST_GRADIENT_NORM);
    scaler.step(optimizer);
    scaler.update();
    return loss;
  }
}

export interface TrainOptions extends StepOptions {
  /** Over all ranks. */
  batch: number;
  seed: number;
  folder?: RunFolder;
  /** Of the progress bar. There is none without it. */
  label?: string;
}

/** Trains in place. Under a launcher each rank takes its share of every batch, and batch norm spans them all. */
export async function train(model: Network<unknown>, dataset: Dataset, options: TrainOptions): Promise<void> {
  const { steps, batch, seed, folder, label } = options;
  const { rank, worldSize } = hc.dist.init();
  if (batch % worldSize !== 0) {
    throw new InputError(
      `${worldSize} ranks cannot share a batch of ${batch}; try --batch ${worldSize * Math.ceil(batch / worldSize)}.`,
    );
  }
  const trainer = new Trainer(model, options);
  hc.dist.replicate(model, { syncBatchNorm: true });
  let step = (await folder?.restore(trainer.state)) ?? 0;
  const progress = rank === 0 && label !== undefined ? new Progress(label, steps, step) : undefined;
  for await (const samples of trainingBatches(dataset, { batch: batch / worldSize, seed, firstStep: step, steps })) {
    const loss = trainer.step(samples, step * batch);
    step++;
    progress?.update(step, () => `loss ${loss.item().toFixed(3)}`);
    loss.dispose();
    await folder?.saveIfDue(trainer.state, step, steps);
  }
  trainer.compiled.dispose();
}

export interface EvaluateOptions {
  dtype: hc.FloatType;
  batch: number;
  /** False for a model whose weights are in `dtype` already. Default true. */
  autocast?: boolean;
}

const inferring = <T>({ dtype, autocast = true }: Omit<EvaluateOptions, 'batch'>, run: () => T): T =>
  hc.scope(() => hc.noGrad(() => hc.amp.autocast(autocast && dtype, run)));

/** Runs a model in eval mode. Its forward pass is compiled; the predictions are then read from what that gives. */
export class Predictor<P> {
  readonly compiled;

  constructor(
    readonly model: Network<P>,
    readonly options: Omit<EvaluateOptions, 'batch'>,
  ) {
    this.compiled = hc.compile((pixels: hc.Tensor<'uint8'>) => model.forward(normalised(pixels, options.dtype)));
  }

  predict(samples: readonly Sample[]): P[] {
    this.model.eval();
    return inferring(this.options, () => this.model.predict(this.compiled(pixelsOf(samples))));
  }
}

/** For one batch, which compiling would not repay. */
export function predict<P>(
  model: Network<P>,
  samples: readonly Sample[],
  options: Omit<EvaluateOptions, 'batch'>,
): P[] {
  return inferring(options, () => model.predict(model.eval().forward(imagesOf(samples, options.dtype))));
}

export async function evaluate<P>(model: Network<P>, dataset: Dataset, metric: Metric<P>, options: EvaluateOptions) {
  const predictor = new Predictor(model, options);
  for await (const samples of orderedBatches(dataset, options.batch)) {
    for (const [index, prediction] of predictor.predict(samples).entries()) {
      metric.add(samples[index] as Sample, prediction);
    }
  }
  predictor.compiled.dispose();
  return metric.scores();
}
