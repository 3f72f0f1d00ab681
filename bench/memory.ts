// The peak memory of one EfficientDet training step, from D0 to D7.

import { freemem } from 'node:os';
import * as hc from 'halfcore';
import { drawnScenes, EfficientDet, type EfficientDetDesign, type StepOptions, Trainer } from 'halfcore/vision';
import { runProgram } from '../examples/common/errors.js';
import { flag, parseFlags } from '../examples/common/flags.js';

const GIB = 2 ** 30;
const COCO_CLASSES = 90;
/** What an 11 GB card has left beside its context. */
const CARD_GIB = 9;
const SMALLEST_SIZE = 256;
const TOO_LARGE = 'over the limit';

type Mode = Pick<StepOptions, 'dtype' | 'checkpointing'>;

const CHECKPOINTED: Mode = { dtype: 'float16', checkpointing: true };
const MODES: Record<string, Mode> = {
  float32: { dtype: 'float32' },
  float16: { dtype: 'float16' },
  'float16, checkpointed': CHECKPOINTED,
};

const designOf = (phi: number) => Object.values(EfficientDet.designs)[phi] as EfficientDetDesign;

const scenes = (size: number, length: number) =>
  Promise.all(Array.from({ length }, (_, index) => drawnScenes(size).load(index)));

/** The peak in GiB, with the weights, their gradients and AdamW's state. */
async function measure(phi: number, batch: number, mode: Mode): Promise<number> {
  const design = designOf(phi);
  const [small, samples] = [await scenes(SMALLEST_SIZE, 1), await scenes(design.size, batch)];
  hc.emptyCache();
  hc.manualSeed(1);
  const model = new EfficientDet(design, COCO_CLASSES);
  // From a higher scale, the largest models would skip their first steps while the scaler backs off.
  const trainer = new Trainer(model, { ...mode, steps: 10, lr: 1e-4, initScale: 16 });
  // The optimizer makes its state at the end of the first step, and later steps run beside it.
  trainer.step(small, 0);
  const firstWeights = () => model.parameters()[0]?.data().join();
  const before = firstWeights();
  hc.resetPeakMemory();
  const loss = trainer.step(samples, 0).item();
  if (firstWeights() === before) throw new Error(`D${phi}'s step in ${mode.dtype} was skipped; its loss is ${loss}`);
  return hc.memoryStats().peakBytes / GIB;
}

async function cell(phi: number, mode: Mode): Promise<string> {
  try {
    return (await measure(phi, 1, mode)).toFixed(2);
  } catch (error) {
    if (error instanceof hc.HalfcoreError && error.code === 'OUT_OF_MEMORY') return TOO_LARGE;
    throw error;
  }
}

async function tabulate(largest: number, limit: number): Promise<void> {
  const row = (cells: (string | number)[]) => console.log(`| ${cells.join(' | ')} |`);
  hc.setMemoryLimit(limit * GIB);
  const bound = Number.isFinite(limit) ? `, under a limit of ${limit} GiB` : '';
  console.log(`Peak GiB of a training step at batch 1 on ${hc.defaultDevice()}${bound}\n`);
  const headings = ['Model', 'Size', ...Object.keys(MODES)];
  row(headings);
  row(headings.map(() => '---'));
  const cells: string[] = [];
  for (let phi = 0; phi <= largest; phi++) {
    for (const [column, mode] of Object.values(MODES).entries()) {
      if (cells[column] !== TOO_LARGE) cells[column] = await cell(phi, mode);
    }
    row([`D${phi}`, designOf(phi).size, ...cells]);
  }
}

await runProgram(async () => {
  const { only, largest, limit } = parseFlags("Measures the peak memory of EfficientDet's training step.", {
    only: flag.choice(
      `the table at batch 1, or D7 at batch 2 within ${CARD_GIB} GiB`,
      ['both', 'table', 'card'],
      'both',
    ),
    largest: flag.choice("the table's last row", ['d0', 'd1', 'd2', 'd3', 'd4', 'd5', 'd6', 'd7'], 'd7'),
    limit: flag.positive("the table's limit in GiB (default 3/4 of the free memory, or all of a GPU's)", undefined),
  });
  const free = Math.min(freemem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  const available = hc.defaultDevice() === 'cpu' ? Math.floor((7.5 * free) / GIB) / 10 : Number.POSITIVE_INFINITY;
  if (only !== 'card') await tabulate(Number(largest.slice(1)), limit ?? available);
  if (only === 'table') return;
  hc.emptyCache();
  hc.setMemoryLimit(CARD_GIB * GIB);
  const peak = await measure(7, 2, CHECKPOINTED);
  console.log(`\nD7 at batch 2, float16, checkpointed, under a limit of ${CARD_GIB} GiB: peak ${peak.toFixed(2)} GiB`);
});
