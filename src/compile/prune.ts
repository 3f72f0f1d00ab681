import { type Slot, type Step, usesOf } from './steps.js';

/** Drops the steps whose results nothing reads. */
export function prune(steps: readonly Step[]): Step[] {
  const needed = new Set<Slot>();
  const kept: Step[] = [];
  for (const step of steps.toReversed()) {
    const { reads, writes } = usesOf(step);
    const hasEffects = step.family === 'host' && !step.isConstant;
    if (!hasEffects && !writes.some((slot) => slot.kind !== 'temporary' || needed.has(slot))) continue;
    for (const slot of reads) needed.add(slot);
    kept.push(step);
  }
  return kept.reverse();
}
