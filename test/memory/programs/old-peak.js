// Trains on changing shapes after the history that the first argument names, and prints the memory held at the end.
import * as hc from 'halfcore';
import { stripes, trainingObjects, trainStep } from '../../support/network.js';

const GIB = 2 ** 30;
const [history, freeing] = process.argv.slice(2);
const bytes = (count) => hc.ones([count / 4]);
const pieces = () => Array.from({ length: 128 }, () => bytes(GIB / 128));
const kept = {
  nothing: () => [],
  'a freed tensor': () => hc.dispose(bytes(GIB)),
  'a kept tensor': () => bytes(GIB),
  'freed pieces': () => hc.dispose(pieces()),
  'kept pieces': pieces,
}[history]();

const objects = trainingObjects();
// The old peak's budget for garbage stands until it is first used up, which V8's own collections can put off.
const steps = freeing === 'scoped' ? 300 : 1200;
for (let step = 1; step <= steps; step++) {
  const train = () => void trainStep(objects, stripes(16 + ((step * 7) % 11), 40 + ((step * 5) % 19)));
  if (freeing === 'scoped') hc.scope(train);
  else train();
}
const keptBytes = history.includes('kept') ? GIB : 0;
const { reservedBytes } = hc.memoryStats();
console.log(JSON.stringify({ resident: process.memoryUsage.rss() - keptBytes, reserved: reservedBytes - keptBytes }));
hc.dispose(kept);
