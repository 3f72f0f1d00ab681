// Trains a small network under the scenario that the argument names. Each call of the step is a section, and the last
// section's facts hold the warnings, and a digest of all that the training left.
import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as hc from 'halfcore';
import { section, unscopedSection } from './section.js';

const { BatchNorm2d, Conv2d, Dropout, Sequential } = hc.nn;
const RECORDINGS = 3;

const warnings = [];
// A full card forces collections, and whether they are worth a warning depends on the clock.
process.removeAllListeners('warning').on('warning', ({ message }) => {
  if (!message.includes('garbage collections')) warnings.push(message);
});

hc.manualSeed(1);
const model = new Sequential(
  new Conv2d(3, 12, 3),
  new BatchNorm2d(12),
  new Conv2d(12, 32, 3),
  new Dropout({ p: 0.25 }),
  new Conv2d(32, 32, 1),
);
const optimizer = new hc.optim.AdamW(model.parameters(), { lr: 0.01 });

function backward(images) {
  const loss = hc.amp.autocast('float16', () => model.forward(images).square().mean());
  loss.backward();
  return loss.detach();
}

const train = hc.compile((images) => {
  optimizer.zeroGrad();
  const loss = backward(images);
  optimizer.step();
  return loss;
});

/** Arguments and results all stay alive, so each call's are at new addresses. */
const kept = [];

function call(name, step = (images) => train(images)) {
  const facts = {};
  const values = Float32Array.from({ length: 600 }, (_, index) => Math.sin(index * (1 + kept.length)));
  const images = hc.tensor(values, { shape: [2, 3, 10, 10] });
  unscopedSection(name, () => kept.push(images, step(images, facts)), facts);
}

function repeat(count, name, step) {
  for (let index = 0; index < count; index++) call(name, step);
}

/** Undefined if the card is full. */
function ifRoom(work) {
  try {
    return work();
  } catch (error) {
    if (error.code !== 'OUT_OF_MEMORY') throw error;
  }
}

/** Tensors that leave the card less than `bytes`. */
function ballastOf(bytes) {
  const [ballast, next] = [[], () => hc.zeros([bytes], { dtype: 'uint8' })];
  for (let piece = ifRoom(next); piece !== undefined; piece = ifRoom(next)) ballast.push(piece);
  return ballast;
}

const SCENARIOS = {
  replays() {
    repeat(RECORDINGS, 'recorded');
    repeat(3, 'replayed');
    call('profiled', (images, facts) => {
      let loss;
      facts.kernels = hc.profile(() => (loss = train(images))).launches.map(({ kernel }) => kernel);
      return loss;
    });
    call('replayed');
  },

  accumulation() {
    const accumulate = hc.compile(backward);
    for (let round = 0; round < 6; round++) {
      optimizer.zeroGrad();
      repeat(3, `round ${round}`, (images) => accumulate(images));
      optimizer.step();
    }
  },

  async tuning() {
    repeat(RECORDINGS, 'recorded');
    call('untuned');
    await hc.tune(() => call('tuning'));
    repeat(2, 'tuned');
  },

  // The step gets the least memory with which it runs, to within a piece of ballast.
  fullCard() {
    repeat(RECORDINGS, 'recorded');
    call('squeezed', (images, facts) => {
      const ballast = ballastOf(2 ** 10);
      let loss = ifRoom(() => train(images));
      for (facts.failures = 0; loss === undefined; facts.failures++) {
        ballast.pop().dispose();
        loss = ifRoom(() => train(images));
      }
      for (const piece of ballast) piece.dispose();
      return loss;
    });
    repeat(4, 'replayed');
  },

  fullCache() {
    repeat(RECORDINGS, 'recorded');
    for (const piece of ballastOf(2 ** 20)) piece.dispose();
    repeat(5, 'replayed');
  },
};

await SCENARIOS[process.argv[2]]();
await nextTurn();
const hash = createHash('sha1');
for (const tensor of [...kept, ...Object.values(model.stateDict()), hc.rand([4])]) hash.update(tensor.data());
section('outcome', () => {}, { digest: hash.digest('hex'), warnings });
