import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { checkCount, checkOptions, InputError } from '../errors.js';
import { type Curves, chartOf } from './chart.js';
import type { TrainingState } from './trainer.js';

/** Any JSON. */
export type RunSettings = Readonly<Record<string, unknown>>;

export interface RunFolderOptions {
  /** Default false, which refuses a folder that holds an earlier run. */
  resume?: boolean;
  /** Steps between saves. Default 200. */
  saveEvery?: number;
  /** What a resumed run must share with the one that was saved. */
  settings?: RunSettings;
  /** Scores the model for the chart, on rank 0, at each eighth of the run. */
  score?(): Promise<Record<string, number>>;
}

interface Extra {
  step?: number;
  settings?: RunSettings;
  curves?: Curves;
}

const [LOSS_POINTS, SCORE_POINTS] = [200, 8];
const CHECKPOINT = 'checkpoint.safetensors';

const extraOf = async (checkpoint: string): Promise<Extra> =>
  (await hc.io.loadCheckpoint<Extra | undefined>(checkpoint, {})) ?? {};

/** Where a run keeps `checkpoint.safetensors`, `weights.safetensors` alone, and `chart.svg` of its loss and scores. */
export class RunFolder {
  readonly checkpoint: string;
  readonly weights: string;
  #curves: Curves = {};
  /** Since the last point of the curve. It stays on the device, so that no step waits for it. */
  #losses: { total: hc.Tensor; count: number } | undefined;

  constructor(
    readonly folder: string,
    readonly options: RunFolderOptions = {},
  ) {
    checkOptions('RunFolder', options, ['resume', 'saveEvery', 'settings', 'score']);
    checkCount('saveEvery', options.saveEvery ?? 1);
    this.checkpoint = join(folder, CHECKPOINT);
    this.weights = join(folder, 'weights.safetensors');
    if (options.resume && !existsSync(this.checkpoint))
      throw new InputError(`There is no ${this.checkpoint} to resume.`);
    if (!options.resume && [this.checkpoint, this.weights].some(existsSync)) {
      throw new InputError(`${folder} holds an earlier run. Resume it, or save to another folder.`);
    }
  }

  /** The settings that the run in a folder was saved with, if there is one. */
  static async settingsIn(folder: string): Promise<RunSettings | undefined> {
    return existsSync(join(folder, CHECKPOINT)) ? (await extraOf(join(folder, CHECKPOINT))).settings : undefined;
  }

  /** @internal Returns the number of steps already taken. */
  async restore(state: TrainingState): Promise<number> {
    await mkdir(this.folder, { recursive: true });
    if (!this.options.resume) return 0;
    const { step = 0, settings, curves = {} } = await extraOf(this.checkpoint);
    for (const [name, value] of Object.entries(this.options.settings ?? {})) {
      const [before, now] = [settings?.[name], value].map((each) => JSON.stringify(each) ?? 'not set');
      if (before !== now) throw new InputError(`${this.checkpoint} was trained with ${name} ${before}, not ${now}.`);
    }
    await hc.io.loadCheckpoint(this.checkpoint, state);
    this.#curves = curves;
    return step;
  }

  /** @internal */
  async afterStep(state: TrainingState, loss: hc.Tensor, step: number, steps: number): Promise<void> {
    const { saveEvery = 200, settings, score } = this.options;
    const ends = (parts: number): boolean =>
      Math.floor((parts * step) / steps) > Math.floor((parts * (step - 1)) / steps);
    const [isDue, isFirstRank] = [step % saveEvery === 0 || step === steps, hc.dist.init().rank === 0];
    await this.#addLoss(loss, step, isDue || ends(LOSS_POINTS));
    if (score && isFirstRank && ends(SCORE_POINTS)) {
      for (const [name, value] of Object.entries(await score())) this.#plot(name, step, value);
      state.model.train();
    }
    if (!isDue) return;
    const extra = JSON.parse(JSON.stringify({ step, settings, curves: this.#curves }));
    await hc.io.saveCheckpoint(this.checkpoint, state, { extra });
    if (!isFirstRank) return;
    await hc.io.save(this.weights, state.model.stateDict());
    await writeFile(join(this.folder, 'chart.svg'), chartOf(this.folder, this.#curves, steps));
  }

  async #addLoss(loss: hc.Tensor, step: number, endsPoint: boolean): Promise<void> {
    const earlier = this.#losses;
    const [total, count] = [hc.noGrad(() => loss.add(earlier?.total ?? 0)), 1 + (earlier?.count ?? 0)];
    earlier?.total.dispose();
    this.#losses = endsPoint ? undefined : { total, count };
    if (!endsPoint) return;
    this.#plot('loss', step, ((await total.read())[0] as number) / count);
    total.dispose();
  }

  #plot(name: string, step: number, value: number): void {
    this.#curves[name] = [...(this.#curves[name] ?? []), [step, value]];
  }
}
