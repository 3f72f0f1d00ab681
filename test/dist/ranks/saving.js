import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { Trainer } from './network.js';
import { stateOf, valuesOf } from './support.js';

const pathOf = (name) => join(process.env.CHECKPOINT_FOLDER, name);
const objectsOf = ({ model, optimizer, scaler }) => ({ model, optimizer, scaler });
const DESIGN = { dtype: 'float16', dropout: 0.25, sync: false };
const maskNow = () => valuesOf(hc.ones([64]).dropout({ p: 0.5, training: true }));

/** First, as the streams part at the first `replicate`. */
export function firstDraws(world) {
  const draw = () => {
    hc.manualSeed(7);
    return maskNow();
  };
  const before = draw();
  new Trainer(world);
  return { before, after: draw(), order: hc.dist.shard(12 * world.worldSize, { seed: 1 }) };
}

/** Resumes the file that an earlier job left, if there is one. */
export async function resumed(world) {
  if (!existsSync(pathOf('earlier'))) return null;
  const trainer = new Trainer(world, DESIGN);
  const { step } = await hc.io.loadCheckpoint(pathOf('earlier'), objectsOf(trainer));
  const loaded = stateOf(trainer.model);
  return { loaded, mask: maskNow(), end: stateOf(trainer.train(step, 4).model) };
}

export async function saved(world) {
  const trainer = new Trainer(world, DESIGN).train(0, 2);
  // The ranks' streams need not be equally far along.
  hc.rand([10 * world.rank]);
  const path = pathOf(`from-${world.worldSize}`);
  // Training goes on before the save is awaited.
  const saving = hc.io.saveCheckpoint(path, objectsOf(trainer), { extra: { step: 2, rank: world.rank } });
  const result = { loaded: stateOf(trainer.model), mask: maskNow(), end: stateOf(trainer.train(2, 4).model) };
  await saving;
  return { ...result, isThere: existsSync(path) };
}

export async function unwritable(world) {
  const saving = hc.io.saveCheckpoint(pathOf('missing/file'), objectsOf(new Trainer(world)));
  return saving.catch(({ code, message }) => ({ code, message }));
}
