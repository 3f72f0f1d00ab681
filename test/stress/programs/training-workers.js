// Four workers train at once. One never ends, and is terminated in the middle of a step.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import * as hc from 'halfcore';
import { stripes, trainingObjects, trainStep } from '../../support/network.js';

const STEPS = Number(process.argv[2]);

function train(seed, steps, afterStep = () => {}) {
  hc.manualSeed(seed);
  const objects = trainingObjects();
  const batch = stripes(8, 12);
  let loss;
  for (let step = 0; step < steps; step++) {
    loss = trainStep(objects, batch);
    afterStep(step);
  }
  return loss.item();
}

if (isMainThread) {
  const start = (seed) => new Worker(new URL(import.meta.url), { workerData: seed, argv: [STEPS] });
  const doomed = start(0);
  const terminated = once(doomed, 'message').then(() => doomed.terminate());
  const together = await Promise.all([1, 2, 3].map(async (seed) => (await once(start(seed), 'message'))[0]));
  console.log(JSON.stringify({ together, alone: [1, 2, 3].map((seed) => train(seed, STEPS)), exit: await terminated }));
} else if (workerData === 0) {
  train(0, Infinity, (step) => step === 1 && parentPort.postMessage('training'));
} else {
  parentPort.postMessage(train(workerData, STEPS));
}
