import { readFileSync } from 'node:fs';
import * as hc from 'halfcore';
import { normalised, Predictor, pixelsOf, Trainer } from 'halfcore/vision';
import { afterEach, expect, test, vi } from 'vitest';
import { setCheckpointing } from '../../dist/vision/models/network.js';
import { simulated } from '../support/device.ts';
import { useFolder } from '../support/files.ts';
import { scenes } from './support.ts';
import { TINY_MODELS } from './tiny.ts';

const folder = useFolder();
afterEach(() => vi.unstubAllEnvs());

const STEPS = 20;
const [OVERFLOWING, SHORT, EVALUATED_AFTER, RESUMED_AFTER] = [[5, 17], [9, 19], [4, 7], 12];
const BATCH = 3;

function valuesIn(output: unknown) {
  if (output instanceof hc.Tensor) return [output.data()];
  return typeof output === 'object' ? Object.values(output).flatMap(valuesIn) : [];
}

/** Eagerly it trains straight through. Compiled, it goes on from a checkpoint, with a new model. */
async function run({ name, create, size }, mode: 'on' | 'off') {
  vi.stubEnv('HALFCORE_COMPILE', mode);
  const samples = await scenes(size, 7);
  const gain = hc.tensor(1);
  const start = (seed: number) => {
    hc.manualSeed(seed);
    const model = create();
    const loss = model.loss.bind(model);
    model.loss = (output, targets) => loss(output, targets).mul(gain);
    // So young a model detects nothing, so the evaluations give its raw outputs.
    model.predict = valuesIn;
    return new Trainer(model, { dtype: 'float16', steps: STEPS, lr: 2e-3, initScale: 16 });
  };
  const file = folder.path(`${name}-${mode}.safetensors`);
  let trainer = start(1);
  const predictor = new Predictor(trainer.state.model, { dtype: 'float16' });
  const [steps, outputs, replayed] = [[], [], []];
  for (let step = 0; step < STEPS; step++) {
    const { model, optimizer, scaler } = trainer.state;
    const length = SHORT.includes(step) ? BATCH - 1 : BATCH;
    const batch = Array.from({ length }, (_, index) => samples[(BATCH * step + index) % samples.length]);
    const [{ lr }, scale, { replays }] = [optimizer, scaler.getScale(), trainer.compiled.stats];
    gain.assign(OVERFLOWING.includes(step) ? 2 ** 40 : 1);
    const loss = trainer.step(batch, step).item();
    steps.push({ loss, lr, overflowed: scaler.getScale() < scale });
    if (trainer.compiled.stats.replays > replays) replayed.push(step);
    if (EVALUATED_AFTER.includes(step)) {
      for (const sample of samples.slice(0, 2)) outputs.push(predictor.predict([sample]));
      model.train();
    }
    if (mode === 'on' && step === RESUMED_AFTER) {
      await hc.io.saveCheckpoint(file, trainer.state);
      trainer.compiled.dispose();
      trainer = start(2);
      await hc.io.loadCheckpoint(file, trainer.state);
    }
  }
  await hc.io.saveCheckpoint(file, trainer.state);
  for (const { compiled } of [trainer, predictor]) compiled.dispose();
  return { steps, outputs, checkpoint: readFileSync(file), replayed, evaluations: predictor.compiled.stats };
}

test.each(TINY_MODELS)("$name trains for 20 compiled steps to eager's bits", async (model) => {
  const [eager, compiled] = [await run(model, 'off'), await run(model, 'on')];
  expect(eager.replayed).toEqual([]);
  expect(eager.steps.flatMap(({ overflowed }, step) => (overflowed ? [step] : []))).toEqual(OVERFLOWING);
  expect(new Set(eager.steps.map(({ lr }) => lr)).size).toBeGreaterThan(STEPS - 2);
  expect(eager.outputs[2]).not.toEqual(eager.outputs[0]);

  // All but a trainer's first three steps, and the short batches.
  expect(compiled.replayed).toEqual(expect.arrayContaining([3, 4, 5, 6, 7, 8, 10, 11, 12, 16, 17, 18]));
  expect(compiled.evaluations).toEqual({ recordings: 2, replays: 2 });
  expect(compiled.steps).toEqual(eager.steps);
  expect(compiled.outputs).toEqual(eager.outputs);
  expect(compiled.checkpoint.equals(eager.checkpoint), 'the same model, optimizer and random stream').toBe(true);
});

// The simulator is too slow for more.
test.skipIf(simulated).each(TINY_MODELS)(
  "$name's checkpointed gradients add up over compiled calls to eager's bits",
  async ({ create, size }) => {
    const samples = await scenes(size, 7);
    const accumulate = (mode: 'on' | 'off') => {
      vi.stubEnv('HALFCORE_COMPILE', mode);
      hc.manualSeed(1);
      const model = create();
      setCheckpointing(model, mode === 'on');
      const backward = hc.compile((pixels, targets) => {
        hc.amp.autocast('float16', () => model.loss(model.forward(normalised(pixels, 'float16')), targets)).backward();
      });
      for (let first = 0; first < 6; first++) {
        const batch = samples.slice(first, first + 2);
        backward(pixelsOf(batch), model.targets(batch, first));
      }
      return { gradients: model.parameters().map(({ grad }) => grad?.data()), ...backward.stats };
    };
    const [eager, compiled] = [accumulate('off'), accumulate('on')];
    expect(compiled.replays).toBeGreaterThanOrEqual(2);
    expect(eager.gradients.at(-1).every(Number.isFinite)).toBe(true);
    expect(compiled.gradients).toEqual(eager.gradients);
  },
);

test.skipIf(simulated)('any count of objects up to 16 takes one of two recordings', async () => {
  const [{ create, size }] = TINY_MODELS;
  const [sample] = await scenes(size, 1);
  const trainer = new Trainer(create(), { dtype: 'float16', steps: STEPS, lr: 1e-3 });
  const stepWith = (count: number) =>
    trainer.step([sample, { ...sample, objects: Array(count).fill(sample.objects[0]) }], 0).item();
  for (const count of [1, 1, 1, 9, 9]) stepWith(count);
  for (const count of [0, 16, 8, 13]) expect(stepWith(count)).toBeGreaterThan(0);
  expect(trainer.compiled.stats).toEqual({ recordings: 5, replays: 4 });
});
