import * as hc from 'halfcore';
import { runProgram } from '../common/errors.js';
import { flag, parseFlags } from '../common/flags.js';
import { Progress } from '../common/progress.js';
import { CLASSES, readSplit, SIDE, type Split } from './idx.js';

const BATCH = 128;
const [PIXEL_MEAN, PIXEL_DEVIATION] = [73, 90];

const FLAGS = {
  data: flag.path('the folder of the four IDX files', '/usr/share/datasets/fashion-mnist'),
  dtype: flag.choice('the precision of the activations', ['float16', 'bfloat16', 'float32'], 'float16'),
  epochs: flag.integer('passes over the training images', 2),
  seed: flag.integer('the random seed', 0, 0),
};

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
  readonly #pixels: hc.Tensor<'uint8'>;
  readonly #labels: hc.Tensor<'int32'>;

  constructor({ pixels, labels }: Split) {
    this.count = labels.length;
    this.#pixels = hc.tensor(pixels, { shape: [this.count, 1, SIDE, SIDE] });
    this.#labels = hc.tensor(labels, { dtype: 'int32' });
  }

  batch(order: hc.Tensor<'int32'>, start: number): { images: hc.Tensor; labels: hc.Tensor<'int32'> } {
    const indices = order.slice(0, start, start + BATCH);
    const images = this.#pixels.indexSelect(0, indices).sub(PIXEL_MEAN).div(PIXEL_DEVIATION);
    return { images, labels: this.#labels.indexSelect(0, indices) };
  }
}

function accuracy(predict: (images: hc.Tensor) => hc.Tensor, test: Dataset): number {
  const order = hc.arange(0, test.count, { dtype: 'int32' });
  let right = 0;
  for (let start = 0; start < test.count; start += BATCH) {
    right += hc.scope(() => {
      const { images, labels } = test.batch(order, start);
      return hc.noGrad(() => predict(images).argmax({ dim: 1 }).eq(labels).sum().item());
    });
  }
  return right / test.count;
}

await runProgram(() => {
  const { data, dtype, epochs, seed } = parseFlags('Trains a small classifier on Fashion-MNIST.', FLAGS);
  const train = new Dataset(readSplit(data, 'train'));
  const test = new Dataset(readSplit(data, 't10k'));
  console.log(`Training on ${train.count} images in ${dtype} on ${hc.defaultDevice()}`);

  hc.manualSeed(seed);
  const head = new hc.nn.Linear(64 * (SIDE / 4) ** 2, CLASSES);
  const model = new hc.nn.Sequential(block(1, 32), block(32, 64), new hc.nn.Flatten(), head);
  const predict = (images: hc.Tensor) => hc.amp.autocast(dtype !== 'float32' && dtype, () => model.forward(images));
  const steps = Math.ceil(train.count / BATCH);
  const optimizer = new hc.optim.AdamW(model.parameters(), { lr: 3e-3 });
  const warmupSteps = Math.floor((epochs * steps) / 10);
  const schedule = new hc.optim.CosineAnnealingLR(optimizer, epochs * steps, { warmupSteps });
  const scaler = new hc.amp.GradScaler();

  for (let epoch = 1; epoch <= epochs; epoch++) {
    const progress = new Progress(`Epoch ${epoch}`, steps);
    const order = hc.randperm(train.count);
    model.train();
    for (let step = 0; step < steps; step++) {
      hc.scope(() => {
        const { images, labels } = train.batch(order, step * BATCH);
        optimizer.zeroGrad();
        const loss = hc.crossEntropy(predict(images), labels);
        scaler.scale(loss).backward();
        scaler.step(optimizer);
        scaler.update();
        schedule.step();
        progress.update(step + 1, () => `loss ${loss.item().toFixed(3)}`);
      });
    }
    model.eval();
    console.log(`Test accuracy after epoch ${epoch}: ${(100 * accuracy(predict, test)).toFixed(2)}%`);
  }
});
