import * as hc from 'halfcore';
import { ResNet } from 'halfcore/vision';
import { section } from './section.js';

const BATCH = 128;
const model = new ResNet(50);
const optimizer = new hc.optim.SGD(model.parameters(), { lr: 0.1, momentum: 0.9 });
const scaler = new hc.amp.GradScaler();
const pixels = new Uint8Array(BATCH * 224 * 224 * 3);
const labels = new Int32Array(BATCH);

function step() {
  const images = hc
    .tensor(pixels, { shape: [BATCH, 224, 224, 3] })
    .div(255)
    .permute([0, 3, 1, 2]);
  optimizer.zeroGrad();
  const loss = hc.amp.autocast('float16', () => hc.crossEntropy(model.forward(images), hc.tensor(labels)));
  scaler.scale(loss).backward();
  scaler.step(optimizer);
  scaler.update();
}

for (const name of ['cold', 'second', 'warm']) section(name, step);
