// Moves the add and the activation that follow a training norm, and the activation's gradient, into the norm's kernels.
// A plainly written network then costs what one with fused options does. Eval-mode norms go into epilogues instead.
import { activationKinds, isRectifier } from '../launch/activations.js';
import { Dataflow } from './dataflow.js';
import { type ElementwiseUse, elementwiseUseOf } from './loop-steps.js';
import { prune } from './prune.js';
import { jointOrigin, type LaunchStep, type Step, usesOf, type View } from './steps.js';

type Forward = LaunchStep<'normForward'>;

const kinds = activationKinds.filter((kind) => kind !== 'none');

const isSame = (a: View | undefined, b: View): boolean => a?.storage === b.storage && a.offset === b.offset;

function isTraining(step: Step | undefined): step is Forward & { operands: { y: View } } {
  return step?.family === 'normForward' && step.scalars.statistics !== 'running' && step.operands.y !== undefined;
}

/** The map that alone wrote `result`. */
function sourceOf(flow: Dataflow, result: View, before: number): (ElementwiseUse & { position: number }) | undefined {
  const position = flow.lastWriter(result.storage, before);
  const map = flow.writersOf(result.storage).length === 1 ? elementwiseUseOf(flow.at(position), result) : undefined;
  return map && isSame(map.out, result) ? { ...map, position } : undefined;
}

function raiseGradient(flow: Dataflow, position: number, norm: LaunchStep<'normBackward'>): void {
  const { x, gradient, mean, gradResidual } = norm.operands;
  const start = flow.lastWriter(mean.storage, position);
  const [forward, map] = [flow.at(start), sourceOf(flow, gradient, position)];
  const kind = kinds.find((each) => map?.formula === `${each}Gradient`);
  if (!map || !kind || !isTraining(forward) || norm.scalars.activation.kind !== 'none' || gradResidual) return;
  const { y, weight, bias, residual } = forward.operands;
  if (residual || !isSame(x, forward.operands.x as View) || flow.writersOf(y.storage).length > 1) return;

  // The ReLUs save their output, whose sign is their input's.
  const [upstream, saved] = map.inputs as [View, View];
  const activation = isSame(saved, y) ? undefined : sourceOf(flow, saved, map.position);
  const keepsSign = isRectifier(kind) && activation?.formula === kind && activation.alpha >= 0;
  if (!isSame(saved, y) && !(keepsSign && isSame(activation.inputs[0], y))) return;
  const hasChanged = (view: View | undefined, since: number): boolean =>
    view !== undefined && flow.isWrittenBetween(view.storage, since, position);
  if (hasChanged(upstream, map.position) || [x, weight, bias].some((view) => hasChanged(view, start))) return;
  const isNorms = (reader: number): boolean => flow.at(reader)?.family === 'normBackward';
  if (gradient.storage.kind !== 'temporary' || !flow.readersOf(gradient.storage).every(isNorms)) return;
  flow.set(position, {
    ...norm,
    scalars: { ...norm.scalars, activation: { kind, slope: map.alpha }, roundsSteps: true },
    operands: { ...norm.operands, gradient: upstream, weight, bias },
    origin: jointOrigin((flow.at(map.position) as Step).origin, norm.origin),
  });
}

/** Moves the norm to the one map that reads it, and does that map's work too. Returns the new position. */
function raiseNext(flow: Dataflow, position: number): number | undefined {
  const norm = flow.at(position);
  if (!isTraining(norm) || norm.scalars.activation.kind !== 'none') return undefined;
  const { y, residual } = norm.operands;
  // A residual of the norm's own is added before any rounding.
  const next = residual && !norm.scalars.roundsSteps ? undefined : flow.soleReader(y.storage);
  const map = next === undefined ? undefined : elementwiseUseOf(flow.at(next), y);
  if (next === undefined || map === undefined || !flow.canMove(position, next)) return undefined;
  const kind = kinds.find((each) => map.formula === each);
  const others = map.inputs.filter((input) => !isSame(input, y));
  const adds = map.formula === 'add' && others.length === 1 && residual === undefined;
  if (!adds && !(kind && others.length === 0)) return undefined;
  const raised: Forward = {
    ...norm,
    scalars: { ...norm.scalars, activation: { kind: kind ?? 'none', slope: map.alpha }, roundsSteps: true },
    operands: { ...norm.operands, y: map.out, residual: residual ?? others[0] },
    origin: jointOrigin(norm.origin, (flow.at(next) as Step).origin),
  };
  if (usesOf(raised).reads.includes(map.out.storage) || map.out.storage === y.storage) return undefined;
  flow.set(position, undefined);
  flow.set(next, raised);
  return next;
}

export function raiseActivations(steps: readonly Step[]): Step[] {
  const backward = new Dataflow(steps);
  for (const [position, step] of steps.entries()) {
    if (step.family === 'normBackward') raiseGradient(backward, position, step);
  }
  // The gradients' maps are gone, so a norm's result may now have only one reader.
  const forward = new Dataflow(prune(backward.steps));
  // From the end, so that a sum of two norms goes to the later.
  for (let start = forward.length - 1; start >= 0; start--) {
    let position: number | undefined = start;
    while (position !== undefined) position = raiseNext(forward, position);
  }
  return forward.steps;
}
