import * as hc from 'halfcore';
import type { Dataset, Sample, Size } from '../data/dataset.js';
import { checkOptions } from '../errors.js';
import { orderedBatches } from '../loading/loader.js';
import { imagesOf, normalised, pixelsOf } from '../loading/pixels.js';
import type { Metric } from '../metrics/metric.js';
import type { Network } from '../models/network.js';

export interface PredictOptions {
  /** Default 'float16'. */
  dtype?: hc.FloatType;
  /** False for a model whose weights are in `dtype` already. Default true. */
  autocast?: boolean;
}

const inferring = <T>({ dtype = 'float16', autocast = true }: PredictOptions, run: () => T): T =>
  hc.scope(() => hc.noGrad(() => hc.amp.autocast(autocast && dtype, run)));

/** Runs a model in eval mode. Its forward pass is compiled; the predictions are then read from what that gives. */
export class Predictor<Prediction> {
  readonly compiled: hc.Compiled<[hc.Tensor<'uint8'>], unknown>;

  constructor(
    readonly model: Network<Prediction>,
    readonly options: PredictOptions = {},
  ) {
    this.compiled = hc.compile((pixels: hc.Tensor<'uint8'>) =>
      model.forward(normalised(pixels, options.dtype ?? 'float16')),
    );
  }

  /** For samples of one size, in their pixels. */
  predict(samples: readonly Sample[]): Prediction[] {
    this.model.eval();
    return inferring(this.options, () => this.model.predict(this.compiled(pixelsOf(samples))));
  }

  /** As `predict`, but the event loop turns while the network runs. Calls run in order. */
  async predictAsync(samples: readonly Sample[]): Promise<Prediction[]> {
    this.model.eval();
    const { running } = inferring(this.options, () => ({ running: this.compiled.async(pixelsOf(samples)) }));
    const output = await running;
    try {
      return inferring(this.options, () => this.model.predict(output));
    } finally {
      hc.dispose(output);
    }
  }
}

/** For one batch, which compiling would not repay. It leaves the model in eval mode. */
export function predict<Prediction>(
  model: Network<Prediction>,
  samples: readonly Sample[],
  options: PredictOptions = {},
): Prediction[] {
  return inferring(options, () => model.predict(model.eval().forward(imagesOf(samples, options.dtype ?? 'float16'))));
}

export interface EvaluateOptions extends PredictOptions {
  /** The canvas, as in training. */
  size: number | Size;
  /** Default 4. */
  batch?: number;
}

/** Adds every image's prediction to the metric, and returns its scores. It leaves the model in eval mode. */
export async function evaluate<Prediction, Scorer extends Metric<Prediction>>(
  model: Network<Prediction>,
  dataset: Dataset,
  metric: Scorer,
  options: EvaluateOptions,
): Promise<ReturnType<Scorer['scores']>> {
  checkOptions('evaluate', options, ['size', 'batch', 'dtype', 'autocast']);
  const predictor = new Predictor(model, options);
  try {
    for await (const samples of orderedBatches(dataset, {
      size: options.size,
      batch: options.batch ?? 4,
      reuseMemory: true,
    })) {
      for (const [index, prediction] of predictor.predict(samples).entries())
        metric.add(samples[index] as Sample, prediction);
    }
  } finally {
    predictor.compiled.dispose();
  }
  return metric.scores() as ReturnType<Scorer['scores']>;
}
