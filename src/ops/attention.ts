import { needsGrad, type Rule, record, type Want } from '../autograd/graph.js';
import { within } from '../context.js';
import { arranged, expanded, isAligned, reshapeNoGrad } from '../core/arrange.js';
import {
  checkBoolean,
  checkBroadcastsTo,
  checkDtypeOf,
  checkFloat,
  checkNumber,
  checkOptions,
  checkSameDevice,
} from '../core/checks.js';
import { type FloatType, floatTypes, sizeOf } from '../core/dtype.js';
import { fail, formatShape } from '../core/errors.js';
import { at, broadcastShapes, Layout, type Order, product, rowMajor, type Shape } from '../core/layout.js';
import { productDtype } from '../core/precision.js';
import { draw } from '../core/random.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import type { StorageView } from '../launch/description.js';
import type { FamilyScalars } from '../launch/families.js';
import { launch, withStrides } from '../launch/launch.js';
import { dropout } from './activations.js';
import { add, mul, where } from './binary.js';
import { to } from './convert.js';
import { ones } from './creation.js';
import { eq } from './logic.js';
import { matmul } from './matmul.js';
import { pad } from './padding.js';
import { tril } from './rearrange.js';
import { all } from './reductions.js';
import { softmax } from './softmax.js';
import { slice, transpose } from './views.js';

export interface AttentionOptions {
  /** Broadcasts to [..., heads, queries, keys]. A bool is true where a query may attend; a float is added to the scores. */
  mask?: Tensor<FloatType | 'bool'>;
  /** Query i sees only keys 0 to i. It combines with a mask. */
  isCausal?: boolean;
  /** Default 1 / sqrt(size). */
  scale?: number;
  /** The chance of dropping each weight. Default 0. */
  dropout?: number;
}

type Problem = FamilyScalars<'attention'>['problem'];
type Settings = Pick<Problem, 'scale' | 'isCausal' | 'dropout'>;
type Inputs = readonly [query: Tensor, key: Tensor, value: Tensor];

const [largestHead, headMultiple, vectorBytes] = [128, 8, 16];

/** [..., tokens, heads, size] in memory, from which joining the heads is a view. */
function tokensFirst(rank: number): Order {
  return rank < 3 ? rowMajor(rank) : [...rowMajor(rank - 3), rank - 2, rank - 3, rank - 1];
}

function orderLike(x: Tensor): Order {
  const { strides } = x.layout;
  return (strides.at(-2) ?? 0) > (strides.at(-3) ?? Infinity) ? tokensFirst(x.ndim) : rowMajor(x.ndim);
}

/** `x` in `dtype`, copied only if its rows are not dense and aligned. */
function withAlignedRows(x: Tensor, dtype: FloatType): Tensor {
  const suits = (stride: number, dim: number): boolean =>
    dim === x.ndim - 1 ? stride === 1 : x.sizes[dim] === 1 || (stride * sizeOf(dtype)) % vectorBytes === 0;
  return x.dtype === dtype && isAligned(x) && x.layout.strides.every(suits) ? x : arranged(x, dtype, orderLike(x));
}

function withDenseRows(mask: AnyTensor, keys: number): AnyTensor {
  const rows = expanded(mask, [...mask.sizes.slice(0, -1), keys]);
  return rows.layout.strides.at(-1) === 1 ? rows : arranged(rows, mask.dtype);
}

/** As the kernels take it: [batch, heads, rows, columns]. */
function asHeads(x: AnyTensor, leading: Shape, matrix: Shape = x.sizes.slice(-2)): StorageView {
  const shape = [product(leading.slice(0, -1)), leading.at(-1) ?? 1, ...matrix];
  const heads = reshapeNoGrad(expanded(x, [...leading, ...matrix]), shape);
  return withStrides(
    heads,
    heads.layout.strides.map((stride, dim) => (shape[dim] === 1 ? 0 : stride)),
  );
}

interface Attended {
  problem: Problem;
  leading: Shape;
  query: Tensor;
  key: Tensor;
  value: Tensor;
  mask: AnyTensor | undefined;
  seed: AnyTensor | undefined;
  out: Tensor;
  normalisers: Tensor | undefined;
}

function sharedOperands({ problem, leading, query, key, value, mask, seed, out, normalisers }: Attended) {
  return {
    query: asHeads(query, leading),
    key: asHeads(key, leading),
    value: asHeads(value, leading),
    mask: mask && asHeads(mask, leading, [problem.queries, problem.keys]),
    seed,
    out: asHeads(out, leading),
    normalisers,
  };
}

const attentionRule: Rule<Attended> = (upstream, saved, [forQuery, forKey, forValue, forMask]) => {
  const { problem, leading, out } = saved;
  const allocate = (x: Tensor, want: Want | undefined): Tensor => {
    const shape = [...leading, ...x.sizes.slice(-2)];
    // What the engine will sum over broadcast heads stays in float32 until then.
    const dtype = want && product(shape) > x.numel ? 'float32' : (want?.dtype ?? x.dtype);
    return empty(Layout.dense(shape, x.ndim === shape.length ? orderLike(x) : undefined), dtype, x.device);
  };
  const gradients = [allocate(saved.query, forQuery), allocate(saved.key, forKey), allocate(saved.value, forValue)];
  const [gradQuery, gradKey, gradValue] = gradients.map((each) => asHeads(each, leading)) as [
    StorageView,
    StorageView,
    StorageView,
  ];
  const gradScores = forMask && empty(Layout.dense([...leading, problem.queries, problem.keys]), 'float32', out.device);
  const gradient = asHeads(withAlignedRows(upstream, out.dtype), leading);
  const shared = { ...sharedOperands(saved), normalisers: saved.normalisers as Tensor };
  launch('attentionBackward', { problem }, { ...shared, gradient, gradQuery, gradKey, gradValue, gradScores });
  return [...gradients, gradScores];
};

function attendInTiles(inputs: Inputs, mask: AnyTensor | undefined, leading: Shape, settings: Settings): Tensor {
  const dtype = productDtype(...inputs);
  const [query, key, value] = inputs.map((x) => withAlignedRows(x, dtype)) as [Tensor, Tensor, Tensor];
  const [queries, keys, keySize, valueSize] = [query.size(-2), key.size(-2), key.size(-1), value.size(-1)];
  const [batch, heads] = [product(leading.slice(0, -1)), leading.at(-1) ?? 1];
  const problem = { batch, heads, queries, keys, keySize, valueSize, ...settings };
  const { device } = query;
  const isRecorded = [...inputs, mask].some(needsGrad);
  const attended: Attended = {
    problem,
    leading,
    query,
    key,
    value,
    mask: mask && withDenseRows(mask, keys),
    seed: settings.dropout > 0 ? draw('bits', Layout.dense([2]), 'int32', device) : undefined,
    out: empty(Layout.dense([...leading, queries, valueSize], tokensFirst(leading.length + 2)), dtype, device),
    normalisers: isRecorded ? empty(Layout.dense([batch, heads, queries, 2]), 'float32', device) : undefined,
  };
  launch('attention', { problem }, sharedOperands(attended));
  return record(attended.out, [...inputs, mask], attentionRule, attended);
}

/** The composed twin. It holds every score, in float32. */
function attendComposed(inputs: Inputs, mask: AnyTensor | undefined, settings: Settings): Tensor {
  const [query, key, value] = inputs.map((x) => to(x, 'float32')) as [Tensor, Tensor, Tensor];
  const result = within({ autocast: undefined }, () => {
    let scores = mul(matmul(query, transpose(key, -2, -1)), settings.scale);
    const hideUnless = (isSeen: Tensor<'bool'>): Tensor => where(isSeen, scores, -Infinity);
    if (mask) scores = mask.dtype === 'bool' ? hideUnless(mask as Tensor<'bool'>) : add(scores, mask as Tensor);
    if (settings.isCausal)
      scores = hideUnless(tril(ones(scores.sizes.slice(-2), { dtype: 'bool', device: key.device })));
    const seesNothing = all(eq(scores, -Infinity), { dim: -1, keepdim: true });
    const weights = where(seesNothing, 0, softmax(where(seesNothing, 0, scores), -1));
    return matmul(dropout(weights, { p: settings.dropout }), value);
  });
  return to(result, productDtype(...inputs));
}

/** Returns the dims before the tokens, broadcast. */
function checkInputs([query, key, value]: Inputs): Shape {
  checkFloat(query, 'the query');
  checkFloat(key, 'the key');
  checkFloat(value, 'the value');
  checkSameDevice(query, key, value);
  const inputs = [query, key, value];
  if (inputs.some((x) => x.ndim < 2) || query.size(-1) !== key.size(-1) || key.size(-2) !== value.size(-2)) {
    const got = inputs.map((x) => formatShape(x.shape)).join(', ');
    fail('SHAPE', `expected [..., queries, size], [..., keys, size] and [..., keys, valueSize], got ${got}`);
  }
  return inputs.map((x): Shape => x.sizes.slice(0, -2)).reduce(broadcastShapes);
}

/**
 * `dropout(softmax(scale * query · keyᵀ + mask)) · value` on [..., heads, tokens, size], whose leading dims broadcast.
 * A query with nothing to attend to gives zeros. Memory is linear in the tokens, unless a head's size is over 128 or the
 * mask needs a gradient. Views of [batch, tokens, heads, size] are not copied, and the result lies that way too.
 */
export function scaledDotProductAttention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  options?: AttentionOptions,
): Tensor {
  return operation('scaledDotProductAttention', () => {
    const given = checkOptions(options, ['mask', 'isCausal', 'scale', 'dropout']);
    const inputs = [query, key, value] as const;
    const leading = checkInputs(inputs);
    const { mask, isCausal = false, scale = 1 / Math.sqrt(query.size(-1) || 1), dropout: chance = 0 } = given;
    const settings = {
      scale: checkNumber(scale, 'scale'),
      isCausal: checkBoolean(isCausal, 'isCausal'),
      dropout: checkNumber(chance, 'dropout', 0, 1),
    };
    if (mask !== undefined) {
      checkDtypeOf(mask, 'the mask', ['bool', ...floatTypes]);
      checkSameDevice(query, mask);
      checkBroadcastsTo(mask, 'the mask', [...leading, query.size(-2), key.size(-2)]);
    }
    if (inputs.some((x) => x.numel === 0 || x.size(-1) > largestHead)) return attendComposed(inputs, mask, settings);

    const padded = inputs.map((x) => {
      const missing = -x.size(-1) & (headMultiple - 1);
      return missing === 0 ? x : pad(x, [[0, missing]]);
    });
    const result = attendInTiles([at(padded, 0), at(padded, 1), at(padded, 2)], mask, leading, settings);
    return padded[2] === value ? result : slice(result, -1, 0, value.size(-1));
  });
}
