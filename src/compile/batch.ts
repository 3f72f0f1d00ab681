// Makes one launch of many small copies or additions that do not depend on each other: the casts of weights, the norms'
// counters, and the sums of gradients.
import { Dataflow } from './dataflow.js';
import { flatMapOf } from './loop-steps.js';
import { type Access, isLoad } from './loops.js';
import { peakBytes } from './plan-memory.js';
import { jointOrigin, type LaunchStep, type Step, usesOf, type View, vectorOf } from './steps.js';

type Each = LaunchStep<'mapEach'>;

/** Waiting for a batch keeps temporaries alive, up to this much. */
const [freeBytes, freeShareOfPeak] = [2 ** 16, 1 / 128];

/** The step as a batch of one. */
function singleOf(step: Step): Each | undefined {
  const map = flatMapOf(step);
  if (map === undefined) return undefined;
  const { formula, integer, inputs } = map.value;
  const [a, b] = inputs;
  if ((formula !== 'copy' && formula !== 'add') || a === undefined || !isLoad(a)) return undefined;
  const viewOf = ({ slot, dtypeCode, offset }: Access): View => vectorOf(slot, dtypeCode, map.count, offset);
  const tensor = { out: viewOf(map.to), a: viewOf(a), b: typeof b === 'object' ? viewOf(b as Access) : b };
  return {
    family: 'mapEach',
    scalars: { kind: formula, integer },
    operands: { tensors: [tensor] },
    origin: step.origin,
  };
}

class Batch {
  readonly members: Each[] = [];
  readonly positions: number[] = [];
  waitingBytes = 0;
  /** For one that runs at its last member: the first step that depends on any. */
  deadline = Infinity;

  constructor(readonly runsFirst: boolean) {}

  /** Replaces the members with one step. */
  close(flow: Dataflow): void {
    const [first, second] = this.members;
    if (first === undefined || second === undefined) return;
    const tensors = this.members.flatMap(({ operands }) => operands.tensors);
    const origin = { ...jointOrigin(...this.members.map((member) => member.origin)), moduleCall: undefined };
    for (const position of this.positions) flow.set(position, undefined);
    flow.set(this.positions.at(this.runsFirst ? 0 : -1) as number, { ...first, operands: { tensors }, origin });
  }
}

const targetOf = (single: Each): View => (single.operands.tensors[0] as { out: View }).out;

/**
 * For each single, the first later step that must come after it. That is not a single which goes on to fill a later
 * part of the same slot, as those of a split's gradient do.
 */
function deadlinesOf(flow: Dataflow, singles: readonly (readonly [number, Each])[]): Map<number, number> {
  const deadlines = new Map<number, number>();
  const later = new Map<number, { target: View; overwrittenAt: number }>();
  for (const [position, single] of singles.toReversed()) {
    const target = targetOf(single);
    const nextWriter = flow.nextWriter(target.storage, position);
    const next = later.get(nextWriter);
    const goesOn =
      next?.target.dtypeCode === target.dtypeCode && next.target.offset >= target.offset + target.layout.numel;
    const overwrittenAt = goesOn ? next.overwrittenAt : nextWriter;
    later.set(position, { target, overwrittenAt });
    const inputsChangeAt = usesOf(single).reads.map((slot) => flow.nextWriter(slot, position));
    deadlines.set(position, Math.min(overwrittenAt, flow.nextReader(target.storage, position), ...inputsChangeAt));
  }
  return deadlines;
}

/** One kind of batch at a time, as each moves steps that the others' limits depend on. */
function batchAll(
  flow: Dataflow,
  singles: readonly (readonly [number, Each])[],
  runsFirst: boolean,
  spareBytes: number,
): void {
  const deadlines = deadlinesOf(flow, singles);
  let batch = new Batch(runsFirst);
  for (const [position, single] of singles) {
    const first = batch.positions[0];
    const fits = runsFirst
      ? first === undefined || flow.canMove(position, first - 1)
      : position < batch.deadline && batch.waitingBytes <= spareBytes;
    if (!fits) {
      batch.close(flow);
      batch = new Batch(runsFirst);
    }
    batch.members.push(single);
    batch.positions.push(position);
    if (runsFirst) continue;
    batch.deadline = Math.min(batch.deadline, deadlines.get(position) as number);
    for (const slot of usesOf(single).reads) if (flow.endOf(slot) === position) batch.waitingBytes += slot.bytes;
  }
  batch.close(flow);
}

export function batchMaps(steps: readonly Step[]): Step[] {
  const flow = new Dataflow(steps);
  const spareBytes = Math.max(freeBytes, peakBytes(steps) * freeShareOfPeak);
  const kinds = new Map<string, { runsFirst: boolean; singles: [number, Each][] }>();
  steps.forEach((step, position) => {
    const single = singleOf(step);
    if (single === undefined) return;
    const out = targetOf(single).storage;
    // A weight's copies are wanted at once, and so go to the front. A recomputed activation must not.
    const runsFirst = out.isWeightCopy === true;
    const kind = [single.scalars.kind, single.scalars.integer, out.device, runsFirst].join();
    if (!kinds.get(kind)?.singles.push([position, single]))
      kinds.set(kind, { runsFirst, singles: [[position, single]] });
  });
  for (const { singles, runsFirst } of kinds.values()) batchAll(flow, singles, runsFirst, spareBytes);
  return flow.steps;
}
