import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { InputError, messageOf } from './errors.js';

type State = Parameters<typeof hc.io.saveCheckpoint>[1] & { model: hc.nn.Module };
type Settings = Readonly<Record<string, unknown>>;

export interface RunFolderOptions {
  resume: boolean;
  saveEvery: number;
  /** What a resumed run must share with the one that was saved. */
  settings: Settings;
}

/** Where a run keeps its checkpoint, and its weights alone. */
export class RunFolder {
  readonly checkpoint: string;
  readonly weights: string;

  constructor(
    folder: string,
    readonly options: RunFolderOptions,
  ) {
    this.checkpoint = join(folder, 'checkpoint.safetensors');
    this.weights = join(folder, 'weights.safetensors');
    if (options.resume && !existsSync(this.checkpoint))
      throw new InputError(`There is no ${this.checkpoint} to resume.`);
    if (!options.resume && [this.checkpoint, this.weights].some(existsSync)) {
      throw new InputError(`${folder} holds an earlier run. Add --resume to continue it, or --save to another folder.`);
    }
  }

  /** Returns the number of steps already taken. */
  async restore(state: State): Promise<number> {
    if (!this.options.resume) return 0;
    const saved = await hc.io.loadCheckpoint<{ step?: number; settings?: Settings } | undefined>(this.checkpoint, {});
    for (const [name, value] of Object.entries(this.options.settings)) {
      const [before, now] = [saved?.settings?.[name], value].map((each) => JSON.stringify(each));
      if (before !== now) throw new InputError(`${this.checkpoint} was trained with ${name} ${before}, not ${now}.`);
    }
    await hc.io.loadCheckpoint(this.checkpoint, state);
    return saved?.step ?? 0;
  }

  async saveIfDue(state: State, step: number, steps: number): Promise<void> {
    const { saveEvery, settings } = this.options;
    if (step % saveEvery !== 0 && step < steps) return;
    await hc.io.saveCheckpoint(this.checkpoint, state, { extra: { step, settings } });
    if (hc.dist.init().rank === 0) await hc.io.save(this.weights, state.model.stateDict());
  }
}

/**
 * Starts from a state dict. Returns the names of the tensors that it left as they were because their shapes differ,
 * as a head's do for other classes. Any other mismatch is an error.
 */
export async function loadWeights(model: hc.nn.Module, path: string): Promise<string[]> {
  try {
    const [loaded, own] = [await hc.io.load(path), model.stateDict()];
    const kept = Object.entries(own).filter(([name, { shape }]) => `${loaded[name]?.shape ?? shape}` !== `${shape}`);
    const isHead = ([name, { shape }]: (typeof kept)[number]) =>
      `${loaded[name]?.shape.slice(1)}` === `${shape.slice(1)}`;
    model.loadStateDict({ ...loaded, ...Object.fromEntries(kept.filter(isHead)) });
    return kept.map(([name]) => name);
  } catch (error) {
    throw new InputError(`The weights in ${path} cannot be loaded: ${messageOf(error)}`);
  }
}
