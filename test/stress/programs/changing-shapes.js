// Trains on batches of ever-changing sizes, with no dispose, scope or await, and prints resident memory as it goes.
import { stripes, trainingObjects, trainStep } from '../../support/network.js';

const objects = trainingObjects();
const resident = [];
for (let step = 1; step <= 10_000; step++) {
  trainStep(objects, stripes(2 + ((step * 7) % 11), 4 + ((step * 5) % 19)));
  if (step % 1000 === 0) resident.push(process.memoryUsage.rss());
}
console.log(JSON.stringify(resident));
