// Moves the launches that follow a convolution or a matmul into its epilogue. native/core/families/epilogue.h has the stages.
import { noActivation, suitsProducts } from '../launch/activations.js';
import type { FamilyScalars } from '../launch/families.js';
import { Dataflow } from './dataflow.js';
import { elementwiseUseOf } from './loop-steps.js';
import { gradientScaleOf, statisticsOf } from './norms.js';
import { elementBytes, jointOrigin, type LaunchStep, type Step, usesOf, type View } from './steps.js';

type Product = LaunchStep<'conv' | 'matmul'>;
type Epilogue = FamilyScalars<'conv'>['epilogue'];

/** What the next launch adds to an epilogue. */
interface Stage {
  readonly scalars?: Partial<Epilogue>;
  readonly operands: Partial<Omit<Product['operands'], 'a' | 'b' | 'bias'>> & { readonly out: View };
  /** Must run before the product. */
  readonly preparation?: Step;
  /** What is left of the launch, to run after the product. A stage has at most one of the two. */
  readonly remainder?: Step;
}

/** A product waits for a launch further on than this only if its inputs are no larger than its result. */
const reach = 32;

function channelsOf(product: Product): number {
  if (product.family === 'matmul') return product.scalars.n;
  return product.scalars.pass === 'data' ? product.scalars.inChannels : product.scalars.outChannels;
}

/** How far along the stages the epilogue already is. */
function progressOf({ scalars: { epilogue }, operands }: Product): number {
  const stages = [
    operands.normMean,
    operands.residual,
    epilogue.activation.kind !== 'none' || operands.mask,
    operands.gate || operands.gateMask || operands.gradientScale,
  ];
  return stages.findLastIndex(Boolean) + 1;
}

function normStage(product: Product, norm: LaunchStep<'normForward'>): Stage | undefined {
  const { out } = product.operands;
  const { statistics, rows, channels, activation } = norm.scalars;
  const { x, y, mean, bias, residual, mask } = norm.operands;
  const isLikeOut = (view: View | undefined): boolean => view === undefined || view.dtypeCode === out.dtypeCode;
  const coversOut = x?.storage === out.storage && x.offset === 0 && rows * channels === out.layout.numel;
  const fits = coversOut && channels === channelsOf(product) && isLikeOut(x) && isLikeOut(residual);
  if (statistics !== 'running' || !y || !fits || progressOf(product) > 0) return undefined;
  if (residual?.storage === out.storage || (mask && channels % 8 !== 0) || !suitsProducts(activation)) return undefined;
  const { step, scale } = statisticsOf(norm);
  const activates = activation.kind !== 'none';
  return {
    scalars: { roundsNorm: !activates && !residual, roundsSum: !activates, activation },
    operands: { normMean: mean, normScale: scale, normBias: bias, residual, mask, out: y },
    preparation: step,
  };
}

/** A norm's backward begins with its ReLU's mask, and if the norm is frozen it then only scales each channel. */
function normGradientStage(product: Product, norm: LaunchStep<'normBackward'>): Stage | undefined {
  const { out, normMean } = product.operands;
  const { rows, channels, training, activation } = norm.scalars;
  const { mask, gradResidual, ...kept } = norm.operands;
  const { gradient, gradX, gradWeight } = kept;
  const isLikeOut = (view: View | undefined): boolean => view === undefined || view.dtypeCode === out.dtypeCode;
  const coversOut = gradient.storage === out.storage && gradient.offset === 0 && rows * channels === out.layout.numel;
  const fits = coversOut && channels === channelsOf(product) && [gradient, gradResidual].every(isLikeOut);
  const isGated = activation.kind === 'relu' && mask !== undefined && channels % 8 === 0;
  if (!fits || normMean || progressOf(product) > 2 || !(isGated || activation.kind === 'none')) return undefined;
  const gateMask = isGated ? mask : undefined;

  if (!training && gradWeight === undefined && gradX !== undefined && isLikeOut(gradX)) {
    const { step, scale } = gradientScaleOf(norm);
    return { operands: { gateMask, gradientScale: scale, unscaled: gradResidual, out: gradX }, preparation: step };
  }
  if (!isGated || gradResidual === undefined || !(gradX || gradWeight)) return undefined;
  const scalars = { ...norm.scalars, activation: noActivation };
  const remainder = { ...norm, scalars, operands: { ...kept, gradient: gradResidual, residual: undefined } };
  return { operands: { gateMask, out: gradResidual }, remainder };
}

function mapStage(product: Product, step: Step): Stage | undefined {
  const { out } = product.operands;
  const map = elementwiseUseOf(step, out);
  if (map === undefined) return undefined;
  const { formula, inputs, alpha, out: result } = map;
  const others = inputs.filter(({ storage }) => storage !== out.storage);
  if (others.length !== inputs.length - 1) return undefined;
  const [other, progress] = [others[0], progressOf(product)];

  if (formula === 'add' && progress < 2)
    return { scalars: { roundsSum: true }, operands: { residual: other, out: result } };
  if ((formula === 'relu' || formula === 'leakyRelu' || formula === 'silu') && progress < 3) {
    return { scalars: { activation: { kind: formula, slope: alpha } }, operands: { out: result } };
  }
  const gatesOut = formula === 'reluGradient' && inputs[0]?.storage === out.storage;
  return gatesOut && progress < 4 ? { operands: { gate: other, out: result } } : undefined;
}

function stageOf(product: Product, reader: Step): Stage | undefined {
  if (reader.family === 'normForward') return normStage(product, reader);
  return reader.family === 'normBackward' ? normGradientStage(product, reader) : mapStage(product, reader);
}

function takesEpilogue(step: Step | undefined): step is Product {
  return (
    step?.family === 'matmul' || (step?.family === 'conv' && step.scalars.pass !== 'weight' && !step.operands.moments)
  );
}

/** Moves the product to the one launch that reads it, and does that launch's work too. Returns the new position. */
function absorbNext(flow: Dataflow, position: number): number | undefined {
  const product = flow.at(position);
  if (!takesEpilogue(product)) return undefined;
  const { out } = product.operands;
  const next = flow.soleReader(out.storage);
  const fillsSlot = out.storage.bytes === out.layout.numel * elementBytes(out);
  if (next === undefined || !fillsSlot || !flow.canMove(position, next)) return undefined;
  const { reads } = usesOf(product);
  const waitingBytes = reads.reduce((total, slot) => total + (flow.endOf(slot) < next ? slot.bytes : 0), 0);
  if (next - position > reach && waitingBytes > out.storage.bytes) return undefined;

  const reader = flow.at(next) as Step;
  const stage = stageOf(product, reader);
  if (stage === undefined) return undefined;
  const fused = {
    family: product.family,
    scalars: { ...product.scalars, epilogue: { ...product.scalars.epilogue, ...stage.scalars } },
    operands: { ...product.operands, ...stage.operands },
    origin: jointOrigin(product.origin, reader.origin),
  } as Product;
  // A product cannot work in place.
  const uses = usesOf(fused);
  if (uses.writes.some((slot) => uses.reads.includes(slot))) return undefined;
  flow.set(position, undefined);
  if (stage.preparation) flow.set(next - 1, stage.preparation);
  flow.set(stage.remainder ? next - 1 : next, fused);
  if (stage.remainder) flow.set(next, stage.remainder);
  return stage.remainder ? undefined : next;
}

export function fuseEpilogues(steps: readonly Step[]): Step[] {
  // Each step has a free position before it, for a stage that leaves two launches.
  const flow = new Dataflow(steps.flatMap((step) => [undefined, step]));
  // From the end, so that a sum of two products goes to the later, which need not wait for it.
  for (let start = flow.length - 1; start >= 0; start--) {
    let position: number | undefined = start;
    while (position !== undefined) position = absorbNext(flow, position);
  }
  return flow.steps;
}
