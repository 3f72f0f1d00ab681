// Takes batch norms apart, so that the other passes can fuse what they do to each element.
import { dtypes } from '../core/dtype.js';
import { isRectifier, noActivation } from '../launch/activations.js';
import { Dataflow } from './dataflow.js';
import { accessOf, loopOf, stepOf } from './loop-steps.js';
import { applying } from './loops.js';
import { type LaunchStep, type Step, temporary, type View, vectorOf } from './steps.js';

const [float32, uint8] = [dtypes.indexOf('float32'), dtypes.indexOf('uint8')];

/** A norm's step without its elements, and the vector that normalises them with its `mean` and `bias`. */
export function statisticsOf(norm: LaunchStep<'normForward'>): { step: LaunchStep<'normForward'>; scale: View } {
  const { x, y, residual, mask, bias, ...vectors } = norm.operands;
  const { statistics, channels } = norm.scalars;
  const slot = { ...temporary(vectors.mean.storage.device, 4 * channels), isWeightCopy: statistics === 'running' };
  const scale = vectorOf(slot, float32, channels);
  const operands = { ...vectors, x: statistics === 'batch' ? x : undefined, scale };
  return { step: { ...norm, scalars: { ...norm.scalars, activation: noActivation }, operands }, scale };
}

/** What a frozen norm's backward multiplies each channel by, and the step that finds it, if it needs one. */
export function gradientScaleOf(norm: LaunchStep<'normBackward'>): { step?: Step; scale: View } {
  const { invStd, weight } = norm.operands;
  if (weight === undefined) return { scale: invStd };
  const { channels } = norm.scalars;
  const scale = vectorOf({ ...temporary(invStd.storage.device, 4 * channels), isWeightCopy: true }, float32, channels);
  const value = applying('mul', [accessOf(invStd, [1]), accessOf(weight, [1])], float32);
  return { step: stepOf({ extents: [channels], stores: [{ to: accessOf(scale, [1]), value }] }, norm.origin), scale };
}

/**
 * The backward of a frozen norm needs its input only for the activation's slope. A mask of one bit an element gives
 * that too, and then the input need not be kept, or even stored.
 */
export function forgetFrozenInputs(steps: readonly Step[]): Step[] {
  const flow = new Dataflow(steps);
  for (const [position, step] of steps.entries()) {
    if (step.family !== 'normBackward' || step.scalars.training || step.operands.gradWeight) continue;
    const { activation, rows, channels } = step.scalars;
    const { x, residual, ...kept } = step.operands;
    if (activation.kind !== 'none' && kept.mask === undefined) {
      const source = flow.lastWriter(kept.mean.storage, position);
      const norm = flow.at(source);
      if (!isRectifier(activation.kind) || channels % 8 !== 0 || norm?.family !== 'normForward') continue;
      const bytes = (rows * channels) / 8;
      kept.mask = norm.operands.mask ?? vectorOf(temporary(kept.mean.storage.device, bytes), uint8, bytes);
      flow.set(source, { ...norm, operands: { ...norm.operands, mask: kept.mask } });
    }
    flow.set(position, { ...step, operands: kept });
  }
  return flow.steps;
}

function split(norm: LaunchStep<'normForward'>, x: View, y: View): Step[] {
  const { rows, channels, activation, roundsSteps } = norm.scalars;
  const between = roundsSteps ? y.dtypeCode : float32;
  const { mean, bias, residual } = norm.operands;
  const { step, scale } = statisticsOf(norm);
  const [perElement, perChannel] = [
    (view: View) => accessOf(view, [channels, 1]),
    (view: View) => accessOf(view, [0, 1]),
  ];
  const centred = applying('sub', [perElement(x), perChannel(mean)], float32);
  let value = applying('fma', [centred, perChannel(scale), bias ? perChannel(bias) : 0], between);
  if (residual) value = applying('add', [value, perElement(residual)], between);
  if (activation.kind !== 'none') value = applying(activation.kind, [value], float32, activation.slope);
  const stores = [{ to: perElement(y), value: { ...value, dtypeCode: y.dtypeCode } }];
  return [step, stepOf({ extents: [rows, channels], stores }, norm.origin) as Step];
}

/** Where a map or a sum is the first to read a norm's result, the norm becomes its statistics and a map. */
export function lowerNorms(steps: readonly Step[]): Step[] {
  const flow = new Dataflow(steps);
  return steps.flatMap((step, position) => {
    if (step.family !== 'normForward') return [step];
    const { x, y, mask } = step.operands;
    if (x === undefined || y === undefined || mask !== undefined) return [step];
    const firstReader = flow.nextReader(y.storage, position);
    return loopOf(flow.at(firstReader)) ? split(step, x, y) : [step];
  });
}
