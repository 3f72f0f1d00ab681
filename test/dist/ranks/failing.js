// Trains for ever, but for rank 1, which stops at its second step in the way that the argument names.
import { writeSync } from 'node:fs';
import * as hc from 'halfcore';
import { Trainer } from './network.js';

const WAYS = {
  throw: () => hc.ones([2]).add(hc.ones([3])),
  kill: () => process.kill(process.pid, 'SIGKILL'),
  finish: () => process.exit(0),
  never: () => {},
};

const world = hc.dist.init();
const trainer = new Trainer(world);
for (let step = 0; ; step++) {
  if (world.rank === 1 && step === 1) {
    writeSync(1, `stopping at ${Date.now()}\n`);
    WAYS[process.argv[2]]();
  }
  trainer.train(step, step + 1);
}
