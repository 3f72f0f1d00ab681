// Compares two recordings that should be the same. If they are not, a replay of either would be wrong for some call.
import { isDeepStrictEqual } from 'node:util';
import { formatShape } from '../core/errors.js';
import { sameNumbers } from '../core/layout.js';
import type { OperandValue } from '../launch/launch.js';
import { asLaunch, type Slot, type Step } from './steps.js';
import type { Trace } from './trace.js';

const nameOf = (step: Step): string => step.origin.op ?? step.family;
const otherTensor = 'used another tensor than before';

class Comparison {
  readonly #partners = new Map<Slot, Slot>();

  /** Slots correspond if they are always used in the same places. */
  areAlike(a: Slot | undefined, b: Slot | undefined): boolean {
    if (a === undefined || b === undefined) return a === b;
    if (this.#partners.has(a) || this.#partners.has(b)) return this.#partners.get(a) === b;
    this.#partners.set(a, b).set(b, a);
    return a.kind === b.kind && a.storage === b.storage && a.name === b.name && a.bytes === b.bytes;
  }

  /** How the second differs, if it does. */
  ofSteps(a: Step, b: Step): string | undefined {
    if (a.family !== b.family || nameOf(a) !== nameOf(b)) return `ran where ${nameOf(a)} did before`;
    if (a.family === 'host' || b.family === 'host') {
      const [before, now] = [a, b].map((step) => (step.family === 'host' ? [...step.reads, ...step.writes] : []));
      if (!isDeepStrictEqual(a.scalars, b.scalars)) return 'was given other values than before';
      return before?.every((slot, index) => this.areAlike(slot, now?.[index])) ? undefined : otherTensor;
    }
    const [before, now] = [asLaunch(a).operands, asLaunch(b).operands];
    for (const [index, operand] of before.entries()) {
      const difference = this.#ofOperands(operand, now[index]);
      if (difference !== undefined) return difference;
    }
    return isDeepStrictEqual(a.scalars, b.scalars) ? undefined : 'was given other options than before';
  }

  #ofOperands(a: OperandValue<Slot>, b: OperandValue<Slot>): string | undefined {
    if (typeof a === 'number' && typeof b === 'number')
      return Object.is(a, b) ? undefined : `was given ${a}, and then ${b}`;
    if (typeof a !== 'object' || typeof b !== 'object')
      return a === b ? undefined : 'was given other operands than before';
    const [before, now] = [a.layout.shape, b.layout.shape];
    if (!sameNumbers(before, now)) return `had shape ${formatShape(before)}, and then ${formatShape(now)}`;
    if (!this.areAlike(a.storage, b.storage) || a.dtypeCode !== b.dtypeCode) return otherTensor;
    const isSamePart =
      a.offset === b.offset && sameNumbers(a.kernelStrides ?? a.layout.strides, b.kernelStrides ?? b.layout.strides);
    return isSamePart ? undefined : 'used another part of a tensor than before';
  }
}

/** Says what the second did that the first did not, naming the op where there is one. */
export function findDisagreement(first: Trace, second: Trace): string | undefined {
  const comparison = new Comparison();
  for (let index = 0; index < Math.max(first.allSteps.length, second.allSteps.length); index++) {
    const [a, b] = [first.allSteps[index], second.allSteps[index]];
    const difference = a && b ? comparison.ofSteps(a, b) : 'ran in only one of them';
    if (difference !== undefined) return `${nameOf(b ?? (a as Step))} ${difference}`;
  }

  const [before, now] = [first, second].map(({ effects }) => effects.map(({ label }) => label)) as [string[], string[]];
  const odd = [...(now.length > before.length ? now : before).keys()].find((index) => before[index] !== now[index]);
  if (odd !== undefined) return `one had ${before[odd] ?? 'nothing'} where the other had ${now[odd] ?? 'nothing'}`;

  const slotOf = (gradient: { slot: Slot } | string | undefined) =>
    typeof gradient === 'object' ? gradient.slot : undefined;
  const [leaves, otherLeaves] = [first, second].map((trace) =>
    trace.leaves.filter((leaf) => leaf.hasEffect || leaf.found),
  );
  const haveSameGradients =
    leaves?.length === otherLeaves?.length &&
    leaves?.every(({ subject, summary, found, left }, index) => {
      const other = otherLeaves?.[index];
      const areSlotsAlike =
        comparison.areAlike(slotOf(found), slotOf(other?.found)) &&
        comparison.areAlike(slotOf(left), slotOf(other?.left));
      return subject === other?.subject && summary === other.summary && areSlotsAlike;
    });
  if (!haveSameGradients) return 'backward or zeroGrad reached other tensors than before';

  const otherSlots = [...second.results.slots.values()];
  const haveSameResults =
    first.results.key === second.results.key &&
    [...first.results.slots.values()].every((slot, index) => comparison.areAlike(slot, otherSlots[index]));
  return haveSameResults ? undefined : 'it returned something else than before';
}
