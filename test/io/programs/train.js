// Usage: train.js <weights' dtype> <last step> <file to write> [<checkpoint to resume from>]
import * as hc from 'halfcore';
import { SmallNet, stripes, trainingObjects, trainStep } from '../../support/network.js';

const [dtype, lastStep, target, source] = process.argv.slice(2);
// A resumed run starts from other weights and another seed, so it must take everything from the file.
hc.manualSeed(source ? 2 : 1);
const training = trainingObjects(new SmallNet(0.2).to(dtype));
const objects = { ...training, average: new hc.optim.WeightAverage(training.model, { decay: 0.9 }) };
let { step } = source ? await hc.io.loadCheckpoint(source, objects) : { step: 0 };
const losses = [];
for (; step < Number(lastStep); step++) {
  losses.push(trainStep(objects, stripes()).item());
  objects.average.update();
  objects.optimizer.lr *= 0.9;
}
await hc.io.saveCheckpoint(target, objects, { extra: { step } });
console.log(JSON.stringify(losses));
