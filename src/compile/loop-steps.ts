// The way from steps to loops, and back.
import { dtypes, isFloat } from '../core/dtype.js';
import { at, product } from '../core/layout.js';
import type { Formula } from '../launch/formulas.js';
import type { Origin } from '../launch/tape.js';
import {
  type Access,
  type Apply,
  coalesce,
  copyOf,
  isApply,
  isLoad,
  type Loop,
  type Part,
  sameAccess,
  type Term,
} from './loops.js';
import { elementBytes, isAligned, type LaunchStep, type Step, type View } from './steps.js';

/** native/core/families/fused.h has the same limits. */
const [mostInputs, mostOutputs, mostInstructions] = [20, 4, 40];

export function accessOf({ storage, dtypeCode, offset, layout, kernelStrides }: View, strides = kernelStrides): Access {
  return { slot: storage, dtypeCode, offset, strides: strides ?? layout.strides };
}

const termOf = (operand: View | number): Term => (typeof operand === 'number' ? operand : accessOf(operand));

function loopOfMap({ scalars, operands: { out, a, b, c } }: LaunchStep<'map'>): Loop {
  const { formula, integer, coefficients, extents } = scalars;
  const inputs = [a, b, c].filter((input) => input !== undefined).map(termOf);
  const value = { formula, integer, coefficients, inputs, dtypeCode: out.dtypeCode };
  return { extents, stores: [{ to: accessOf(out), value }] };
}

function loopOfSum({ scalars: { kind, lines, scale }, operands: { x, out } }: LaunchStep<'reduce'>): Loop | undefined {
  const addsFloats = kind === 'sum' && [x, out].every(({ dtypeCode }) => isFloat(at(dtypes, dtypeCode)));
  if (!addsFloats || !isAligned(x)) return undefined;
  const { outer, length, inner } = lines;
  const value = copyOf(accessOf(x, [length * inner, inner, 1]));
  return {
    extents: [outer, length, inner],
    stores: [],
    sum: { value, parts: ['outer', 'length', 'inner'], scale, out },
  };
}

const knownLoops = new WeakMap<Step, Loop | undefined>();

/** None for a step of any other kind. */
export function loopOf(step: Step | undefined): Loop | undefined {
  if (step === undefined || knownLoops.has(step)) return step && knownLoops.get(step);
  let loop: Loop | undefined;
  if (step.family === 'map') loop = loopOfMap(step);
  if (step.family === 'reduce') loop = loopOfSum(step);
  loop &&= coalesce(loop);
  knownLoops.set(step, loop);
  return loop;
}

function sameTerm(a: Term, b: Term): boolean {
  return isLoad(a) && isLoad(b) ? sameAccess(a, b) : Object.is(a, b);
}

function sameApply(a: Apply, b: Apply): boolean {
  return (
    a.formula === b.formula &&
    a.integer === b.integer &&
    a.dtypeCode === b.dtypeCode &&
    Object.is(a.coefficients.alpha, b.coefficients.alpha) &&
    Object.is(a.coefficients.beta, b.coefficients.beta) &&
    a.inputs.every((input, index) => Object.is(input, b.inputs[index]))
  );
}

/** A loop's distinct terms in the order of a fused program. */
class Registers {
  readonly inputs: (Access | number)[] = [];
  readonly instructions: Apply[] = [];
  readonly #shared = new Map<Term, Term>();

  /** The one term that stands for all that are equal to this. A copy that converts nothing is its input. */
  share(term: Term): Term {
    const known = typeof term === 'number' ? undefined : this.#shared.get(term);
    if (known !== undefined) return known;
    const shared = isApply(term) ? this.#shareApply(term) : this.#shareInput(term);
    if (typeof term !== 'number') this.#shared.set(term, shared);
    return shared;
  }

  /** An instruction with the term's value that satisfies `serves`, which a new one must. */
  instructionFor(term: Apply, serves: (instruction: Apply) => boolean): Apply {
    const shared = this.share(term) as Access | Apply;
    if (isApply(shared) && serves(shared)) return shared;
    this.instructions.push(copyOf(shared));
    return this.instructions.at(-1) as Apply;
  }

  numberOf(term: Term | undefined): number {
    if (term === undefined) return 0;
    if (isApply(term)) return this.inputs.length + this.instructions.indexOf(term);
    return this.inputs.findIndex((input) => Object.is(input, term));
  }

  #shareInput(input: Access | number): Term {
    const equal = this.inputs.find((other) => sameTerm(input, other));
    if (equal === undefined) this.inputs.push(input);
    return equal ?? input;
  }

  #shareApply(given: Apply): Term {
    const apply = { ...given, inputs: given.inputs.map((input) => this.share(input)) };
    const source = at(apply.inputs, 0);
    const isExact = apply.integer || isFloat(at(dtypes, apply.dtypeCode));
    if (apply.formula === 'copy' && isExact && typeof source === 'object' && source.dtypeCode === apply.dtypeCode) {
      return source;
    }
    const equal = this.instructions.find((other) => sameApply(apply, other));
    if (equal === undefined) this.instructions.push(apply);
    return equal ?? apply;
  }
}

/** None if the loop is too large for one launch. */
export function stepOf(given: Loop, origin: Origin): LaunchStep<'fused'> | undefined {
  const loop = coalesce(given);
  const { extents, sum } = loop;
  const registers = new Registers();
  const stored = new Map<Apply, Access>();
  for (const { to, value } of loop.stores) {
    stored.set(
      registers.instructionFor(value, (each) => !stored.has(each)),
      to,
    );
  }
  const { inputs, instructions } = registers;
  const summed = sum && registers.instructionFor(sum.value, (each) => each === instructions.at(-1));
  if (inputs.length > mostInputs || stored.size > mostOutputs || instructions.length > mostInstructions)
    return undefined;

  const viewOf = ({ slot, dtypeCode, offset, strides }: Access): View => ({
    storage: slot,
    dtypeCode,
    offset,
    layout: { shape: extents, strides, numel: product(extents) },
  });
  const dimsIn = (...parts: Part[]): number => sum?.parts.filter((part) => parts.includes(part)).length ?? 0;
  const step: LaunchStep<'fused'> = {
    family: 'fused',
    scalars: {
      extents,
      instructions: instructions.map((each) => {
        const [a, b, c] = [0, 1, 2].map((index) => registers.numberOf(each.inputs[index])) as [number, number, number];
        const { formula, integer, coefficients, dtypeCode } = each;
        return { formula, integer, coefficients, a, b, c, dtype: dtypeCode, isStored: stored.has(each) };
      }),
      sum: { firstLengthDim: dimsIn('outer'), firstInnerDim: dimsIn('outer', 'length'), scale: sum?.scale ?? 0 },
    },
    operands: {
      inputs: inputs.map((input) => ({ value: typeof input === 'number' ? input : viewOf(input) })),
      outputs: instructions.flatMap((each) =>
        stored.has(each) ? [{ value: viewOf(stored.get(each) as Access) }] : [],
      ),
      sums: sum?.out,
    },
    origin,
  };
  const stores = Array.from(stored, ([value, to]) => ({ to, value }));
  knownLoops.set(step, { extents, stores, sum: sum && summed && { ...sum, value: summed } });
  return step;
}

/** A map that walks dense arrays side by side. */
export interface FlatMap {
  readonly count: number;
  readonly to: Access;
  readonly value: Apply;
}

export function flatMapOf(step: Step | undefined): FlatMap | undefined {
  const loop = step?.family === 'map' ? loopOf(step) : undefined;
  if (loop === undefined || loop.extents.length > 1) return undefined;
  const { to, value } = at(loop.stores, 0);
  const isDense = [to, ...value.inputs.filter(isLoad)].every(({ strides }) => (strides[0] ?? 1) === 1);
  return isDense ? { count: product(loop.extents), to, value } : undefined;
}

/** A flat map whose operands are all aligned arrays of one size and dtype, as other kernels take them. */
export interface ElementwiseUse {
  readonly formula: Formula;
  readonly alpha: number;
  readonly inputs: readonly View[];
  readonly out: View;
}

/** None unless they are all like `like`, which fills its slot. */
export function elementwiseUseOf(step: Step | undefined, like: View): ElementwiseUse | undefined {
  const map = flatMapOf(step);
  const fillsSlot = like.storage.bytes === like.layout.numel * elementBytes(like);
  if (map === undefined || map.count !== like.layout.numel || !fillsSlot) return undefined;
  const { formula, inputs, coefficients } = map.value;
  const isAlike = (term: Term): term is Access => isLoad(term) && term.dtypeCode === like.dtypeCode && isAligned(term);
  if (!inputs.every(isAlike) || !isAlike(map.to)) return undefined;
  const viewOf = ({ slot, offset }: Access): View => ({ ...like, storage: slot, offset });
  return { formula, alpha: coefficients.alpha, inputs: inputs.map(viewOf), out: viewOf(map.to) };
}
