// Takes float16 training steps of the model that the first argument names, as sections. With `unscoped` as the second,
// only the garbage collector frees their tensors.

import * as hc from 'halfcore';
import { drawnScenes, ResNet, Trainer } from 'halfcore/vision';
import { efficientdet } from '../../../compiled/examples/efficientdet/configurations.js';
import { retinanet } from '../../../compiled/examples/retinanet/configurations.js';
import { forcedCollections } from '../../../dist/native/diagnostics.js';
import { unscopedSection } from './section.js';

const STEPS = 8;
const COCO_CLASSES = 90;

let trainer;

async function detectorStep({ build, size }, batch) {
  const samples = Array(batch).fill(await drawnScenes(size).load(0));
  trainer = new Trainer(build(COCO_CLASSES), { dtype: 'float16', steps: STEPS, lr: 1e-4 });
  return () => trainer.step(samples, 0);
}

function resnetStep(batch) {
  const model = new ResNet(50);
  const optimizer = new hc.optim.SGD(model.parameters(), { lr: 0.1, momentum: 0.9 });
  const scaler = new hc.amp.GradScaler();
  return () => {
    optimizer.zeroGrad();
    const images = hc.zeros([batch, 224, 224, 3]).permute([0, 3, 1, 2]);
    const labels = hc.zeros([batch], { dtype: 'int32' });
    scaler.scale(hc.amp.autocast('float16', () => hc.crossEntropy(model.forward(images), labels))).backward();
    scaler.step(optimizer);
    scaler.update();
  };
}

const [name, batch, freeing] = process.argv.slice(2);
const step = await {
  'EfficientDet-D0': () => detectorStep(efficientdet.configurations.d0, Number(batch)),
  RetinaNet: () => detectorStep(retinanet.configurations.resnet50, Number(batch)),
  'ResNet-50': () => resnetStep(Number(batch)),
}[name]();
for (let index = 0; index < STEPS; index++) {
  const facts = {};
  const work = () => {
    if (freeing === 'unscoped') step();
    else hc.scope(() => void step());
    Object.assign(facts, hc.memoryStats(), trainer?.compiled.stats, { collections: forcedCollections() });
  };
  unscopedSection(`step ${index}`, work, facts);
}
