import * as hc from 'halfcore';
import { Trainer } from './network.js';
import { errorOf, stateOf, valuesOf } from './support.js';

/** What `train(trainer, compile)` leaves eagerly and compiled. */
const bothWays = (options, train) => (world) => {
  const steps = [];
  const compile = (fn) => steps[steps.push(hc.compile(fn)) - 1];
  const [eager, compiled] = [(fn) => fn, compile].map((wrap) => {
    const trainer = new Trainer(world, options);
    const results = train(trainer, wrap, world);
    return { results, state: stateOf(trainer.model), scale: trainer.scaler.getScale() };
  });
  return { eager, compiled, replays: steps.reduce((total, { stats }) => total + stats.replays, 0) };
};

function sixSteps(trainer, compile) {
  trainer.step = compile(trainer.step);
  trainer.train(0, 6);
}

export const synchronised = bothWays({ dtype: 'float16', uneven: true, dropout: 0.25 }, sixSteps);
export const recomputed = bothWays({ recompute: true, compress: true }, sixSteps);
export const unsynchronised = bothWays({ sync: false }, sixSteps);

export const compiledOnOneRank = bothWays({}, (trainer, compile, { rank }) => {
  const step = compile(trainer.step);
  for (let number = 0; number < 6; number++) (rank === 0 && number !== 4 ? step : trainer.step)(trainer.batch(number));
  for (let number = 0; number < 4; number++) step(trainer.batch(number));
});

export const overflowOnOneRank = bothWays({ dtype: 'float16' }, (trainer, compile, { rank }) => {
  const step = compile(trainer.step);
  for (let number = 0; number < 6; number++) {
    const { images, labels } = trainer.batch(number);
    step({ images: images.mul(rank === 1 && number === 4 ? 1e30 : 1), labels });
  }
});

export const shortBatchOnOneRank = bothWays({}, (trainer, compile, { rank }) => {
  const step = compile(trainer.step);
  for (let number = 0; number < 6; number++) {
    const { images, labels } = trainer.batch(number);
    const count = rank === 1 && number === 4 ? 2 : labels.numel;
    step({ images: images.slice(0, 0, count), labels: labels.slice(0, 0, count) });
  }
});

export const accumulated = bothWays({}, ({ optimizer, loss, batch }, compile) => {
  const step = compile((first, second) => {
    optimizer.zeroGrad();
    hc.dist.noSync(() => loss(first).backward());
    const last = loss(second);
    last.backward();
    hc.optim.clipGradNorm(optimizer.parameters(), 0.5);
    optimizer.step();
    return [hc.dist.allReduce(last.detach(), { op: 'mean' }), ...hc.dist.allGather(second.labels)];
  });
  return Array.from({ length: 5 }, (_, number) => step(batch(number), batch(number + 9)).map(valuesOf));
});

export function lastFrozenOnOneRank(world) {
  const trainer = new Trainer(world, { sync: false });
  sixSteps(trainer, hc.compile);
  if (world.rank === 1) trainer.model.head.freeze();
  const error = errorOf(() => trainer.train(6, 7));
  return { error, head: stateOf(trainer.model.head) };
}
