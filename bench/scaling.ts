// How much faster several ranks train than one. All the arrangements take turns in one job.

import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';
import { ResNet } from 'halfcore/vision';
import { describeDevice, threadCount } from '#diagnostics';
import { median } from '#timing';
import { InputError, runProgram } from '../examples/common/errors.js';
import { flag, parseFlags } from '../examples/common/flags.js';
import { trainingStep } from './models.js';
import { LOCAL_MPI } from './scaling-mpi.js';
import { FLOAT_TYPES } from './workload.js';

const SUMMARY = `Trains ResNet-18 on one rank and on several, each with one thread or one GPU, and compares the images a second.
It starts mpirun on this host, unless a launcher has started it.`;
const FLAGS = {
  ranks: flag.integer('the processes to start', 2, 2),
  batch: flag.integer('the images of each rank', 16, 2),
  dtype: flag.choice('the precision of the activations', FLOAT_TYPES, 'float32'),
  rounds: flag.integer('the timed steps of each arrangement', 5),
};
/** Of each added rank: 1.8× on two. */
const TARGET_EFFICIENCY = 0.9;

interface Arrangement {
  readonly label: string;
  readonly ranks: number;
  readonly step: () => unknown;
  /** If it is replicated. */
  readonly model?: hc.nn.Module;
  readonly times: number[];
}

function launch(ranks: number): void {
  const args = ['-n', String(ranks), process.execPath, fileURLToPath(import.meta.url), ...process.argv.slice(2)];
  const env = { ...LOCAL_MPI, HALFCORE_THREADS: '1', ...process.env };
  const { status, error } = spawnSync('mpirun', args, { env, stdio: 'inherit' });
  if (error) throw new InputError(`mpirun did not start (${error.message}). Debian has it in openmpi-bin.`);
  process.exitCode = status ?? 1;
}

function arrange({ rank, worldSize }: hc.dist.World, batch: number, dtype: hc.FloatType): Arrangement[] {
  const ownStep = trainingStep(18, batch, 224, dtype);
  const separately = () => hc.dist.noSync(ownStep);
  const replicated = (label: string, options?: hc.dist.ReplicateOptions): Arrangement => {
    const model = hc.dist.replicate(new ResNet(18), options);
    return { label, ranks: worldSize, model, step: trainingStep(18, batch, 224, dtype, model), times: [] };
  };
  return [
    { label: 'one rank', ranks: 1, step: () => rank === 0 && separately(), times: [] },
    { label: `${worldSize} ranks that never communicate`, ranks: worldSize, step: separately, times: [] },
    replicated(`${worldSize} ranks`),
    replicated(`${worldSize} ranks, compress`, { compress: true }),
    replicated(`${worldSize} ranks, syncBatchNorm`, { syncBatchNorm: true }),
  ];
}

/** Until the slowest rank has finished. */
function timeStep({ step }: Arrangement): number {
  hc.dist.barrier();
  const start = performance.now();
  hc.scope(() => void step());
  hc.synchronize();
  const own = hc.tensor(performance.now() - start, { device: 'cpu' });
  return hc.dist.allReduce(own, { op: 'max' }).item();
}

/** The ranks train on different images, so only averaging can have kept their weights equal. */
function checkReplicas({ label, model }: Arrangement): void {
  for (const [name, parameter] of model?.namedParameters() ?? []) {
    const isEqual = hc.scope(() => hc.dist.broadcast(parameter, 0).eq(parameter).all().item());
    if (!isEqual) throw new Error(`${label}: ${name} differs from rank 0's`);
  }
}

function report(arrangements: Arrangement[], batch: number): void {
  const rateOf = ({ ranks, times }: Arrangement) => (1000 * ranks * batch) / median(times);
  const [single, , plain] = arrangements as [Arrangement, Arrangement, Arrangement];
  for (const each of arrangements) {
    const speedUp = rateOf(each) / rateOf(single);
    const target = TARGET_EFFICIENCY * each.ranks;
    const figures = [
      `${median(each.times).toFixed(0)} ms`,
      `${rateOf(each).toFixed(1)} images/s`,
      `${speedUp.toFixed(2)}×`,
    ];
    const verdict = each === plain ? `  target ${target.toFixed(1)}×: ${speedUp >= target ? 'met' : 'MISSED'}` : '';
    console.log(each.label.padEnd(32) + figures.map((figure) => figure.padStart(16)).join('') + verdict);
  }
}

await runProgram(() => {
  const { ranks, batch, dtype, rounds } = parseFlags(SUMMARY, FLAGS);
  const world = hc.dist.init();
  const device = hc.defaultDevice();
  const { name, architecture, simulated } = describeDevice(device);
  if (simulated) throw new InputError('The simulator says nothing about time. Unset HALFCORE_SIM.');
  if (world.worldSize === 1) return launch(ranks);

  const arrangements = arrange(world, batch, dtype);
  const threads = device === 'cpu' ? `, threads a rank: ${threadCount()}` : '';
  if (world.rank === 0)
    console.log(`ResNet-18 in ${dtype}, batch ${batch} a rank, on ${name} (${architecture}${threads})`);
  for (const each of arrangements.slice(1)) timeStep(each);
  for (let round = 0; round < rounds; round++) for (const each of arrangements) each.times.push(timeStep(each));
  for (const each of arrangements) checkReplicas(each);
  if (world.rank === 0) report(arrangements, batch);
});
