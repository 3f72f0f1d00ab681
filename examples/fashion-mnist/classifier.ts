import * as hc from 'halfcore';
import { Progress } from 'halfcore/vision';
import { CLASSES, SIDE, type Split } from './idx.js';

const [PIXEL_MEAN, PIXEL_DEVIATION] = [73, 90];

export interface Schedule {
  dtype: hc.FloatType;
  epochs: number;
  batch: number;
  seed: number;
}

function block(inputs: number, outputs: number): hc.nn.Layer {
  return new hc.nn.Sequential(
    new hc.nn.Conv2d(inputs, outputs, 3, { padding: 1, bias: false }),
    new hc.nn.BatchNorm2d(outputs, { activation: 'relu' }),
    new hc.nn.MaxPool2d(2),
  );
}

/** The images stay on the device as bytes, and each batch is picked out and normalised there. */
class Dataset {
  readonly count: number;
  readonly steps: number;
  readonly #pixels: hc.Tensor<'uint8'>;
  readonly #labels: hc.Tensor<'int32'>;

  constructor(
    { pixels, labels }: Split,
    readonly batchSize: number,
  ) {
    this.count = labels.length;
    this.steps = Math.ceil(this.count / batchSize);
    this.#pixels = hc.tensor(pixels, { shape: [this.count, 1, SIDE, SIDE] });
    this.#labels = hc.tensor(labels, { dtype: 'int32' });
  }

  batch(indices: hc.Tensor<'int32'>): { images: hc.Tensor; labels: hc.Tensor<'int32'> } {
    const images = this.#pixels.indexSelect(0, indices).sub(PIXEL_MEAN).div(PIXEL_DEVIATION);
    return { images, labels: this.#labels.indexSelect(0, indices) };
  }

  /** The indices of one batch. A copy, since a slice's place in its tensor could call for another recording. */
  indices(order: hc.Tensor<'int32'>, step: number): hc.Tensor<'int32'> {
    return order.slice(0, step * this.batchSize, (step + 1) * this.batchSize).clone();
  }
}

function accuracy(countRight: (indices: hc.Tensor<'int32'>) => hc.Tensor<'int32'>, test: Dataset): number {
  const order = hc.arange(0, test.count, { dtype: 'int32' });
  let right = 0;
  for (let step = 0; step < test.steps; step++) right += hc.scope(() => countRight(test.indices(order, step)).item());
  return right / test.count;
}

/** Trains a new classifier, and yields its accuracy on the test images after each epoch. */
export function* trainClassifier(trainSplit: Split, testSplit: Split, schedule: Schedule): Generator<number> {
  const { dtype, epochs, batch, seed } = schedule;
  const [train, test] = [new Dataset(trainSplit, batch), new Dataset(testSplit, batch)];
  hc.manualSeed(seed);
  const head = new hc.nn.Linear(64 * (SIDE / 4) ** 2, CLASSES);
  const model = new hc.nn.Sequential(block(1, 32), block(32, 64), new hc.nn.Flatten(), head);
  const predict = (images: hc.Tensor) => hc.amp.autocast(dtype !== 'float32' && dtype, () => model.forward(images));
  const { steps } = train;
  const optimizer = new hc.optim.AdamW(model.parameters(), { lr: 3e-3 });
  const warmupSteps = Math.floor((epochs * steps) / 10);
  const cosine = new hc.optim.CosineAnnealingLR(optimizer, epochs * steps, { warmupSteps });
  const scaler = new hc.amp.GradScaler();
  const learn = hc.compile((indices: hc.Tensor<'int32'>) => {
    const { images, labels } = train.batch(indices);
    optimizer.zeroGrad();
    const loss = hc.crossEntropy(predict(images), labels);
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    return loss;
  });
  const countRight = hc.compile((indices: hc.Tensor<'int32'>) => {
    const { images, labels } = test.batch(indices);
    return hc.noGrad(() => predict(images).argmax({ dim: 1 }).eq(labels).sum());
  });

  for (let epoch = 1; epoch <= epochs; epoch++) {
    const progress = new Progress(`Epoch ${epoch}`, steps);
    const order = hc.randperm(train.count);
    model.train();
    for (let step = 0; step < steps; step++) {
      hc.scope(() => {
        const loss = learn(train.indices(order, step));
        cosine.step();
        progress.update(step + 1, () => `loss ${loss.item().toFixed(3)}`);
      });
    }
    model.eval();
    yield accuracy(countRight, test);
  }
}
