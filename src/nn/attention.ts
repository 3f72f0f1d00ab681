import {
  checkBoolean,
  checkDtypeOf,
  checkFloat,
  checkInteger,
  checkNumber,
  checkOptions,
  checkShapeOf,
} from '../core/checks.js';
import { floatTypes } from '../core/dtype.js';
import { fail, formatShape, named } from '../core/errors.js';
import { sameNumbers } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { type AttentionOptions, scaledDotProductAttention } from '../ops/attention.js';
import { add, where } from '../ops/binary.js';
import { zeros } from '../ops/creation.js';
import { logicalAnd, logicalNot } from '../ops/logic.js';
import { linear } from '../ops/matmul.js';
import { chunk, flatten, reshape, transpose } from '../ops/views.js';
import { constant, xavierUniform } from './init.js';
import { parameter, underStateKeys } from './members.js';
import { Module } from './module.js';
import { Linear } from './weighted-layers.js';

export interface MultiheadAttentionOptions {
  /** The chance of dropping each attention weight while training. Default 0. */
  dropout?: number;
  /** Default true. */
  bias?: boolean;
  /** The features of a key. Default `embedDim`. */
  kdim?: number;
  /** The features of a value. Default `embedDim`. */
  vdim?: number;
}

type Mask = NonNullable<AttentionOptions['mask']>;

/** As in PyTorch's layer, and unlike in `scaledDotProductAttention`, true hides. A float is added to the scores. */
export interface AttentionMasks {
  /** [batch, keys] */
  keyPaddingMask?: Mask;
  /** [queries, keys] or [batch × heads, queries, keys] */
  attnMask?: Mask;
  /** Query i sees only keys 0 to i. It needs no `attnMask`. */
  isCausal?: boolean;
}

/** Of two masks in `scaledDotProductAttention`'s terms. */
function combined(a: Mask, b: Mask): Mask {
  if (a.dtype !== 'bool') return b.dtype === 'bool' ? combined(b, a) : add(a as Tensor, b as Tensor);
  return b.dtype === 'bool' ? logicalAnd(a, b) : where(a as Tensor<'bool'>, b as Tensor, -Infinity);
}

function maskFor(
  { keyPaddingMask, attnMask }: AttentionMasks,
  scores: readonly [number, number, number, number],
): Mask | undefined {
  const [batch, heads, queries, keys] = scores;
  const masks: Mask[] = [];
  if (keyPaddingMask !== undefined) {
    checkDtypeOf(keyPaddingMask, 'keyPaddingMask', ['bool', ...floatTypes]);
    checkShapeOf(keyPaddingMask, 'keyPaddingMask', [batch, keys]);
    masks.push(reshape(keyPaddingMask, [batch, 1, 1, keys]));
  }
  if (attnMask !== undefined) {
    checkDtypeOf(attnMask, 'attnMask', ['bool', ...floatTypes]);
    checkShapeOf(attnMask, 'attnMask', attnMask.ndim === 3 ? [batch * heads, queries, keys] : [queries, keys]);
    masks.push(attnMask.ndim === 3 ? reshape(attnMask, scores) : attnMask);
  }
  const [first, second] = masks.map((mask) => (mask.dtype === 'bool' ? logicalNot(mask) : mask));
  return first && second ? combined(first, second) : first;
}

/** Attention on [batch, tokens, features], with PyTorch's parameters. It returns no weights, since it never stores them. */
export class MultiheadAttention extends Module {
  /** [3 × embedDim, embedDim], for the query, key and value in turn. Absent if their features differ. */
  inProjWeight: Tensor | undefined;
  qProjWeight: Tensor | undefined;
  kProjWeight: Tensor | undefined;
  vProjWeight: Tensor | undefined;
  inProjBias: Tensor | undefined;
  outProj: Linear;
  dropout: number;
  readonly #features: readonly number[];

  constructor(
    readonly embedDim: number,
    readonly heads: number,
    options?: MultiheadAttentionOptions,
  ) {
    super();
    const given = named('MultiheadAttention', () => checkOptions(options, ['dropout', 'bias', 'kdim', 'vdim']));
    const { dropout = 0, bias = true, kdim = embedDim, vdim = embedDim } = given;
    named('MultiheadAttention', () => {
      if (checkInteger(embedDim, 'embedDim', 1) % checkInteger(heads, 'the head count', 1) !== 0)
        fail('ARGUMENT', `${heads} heads do not divide ${embedDim} features`);
      checkInteger(kdim, 'kdim', 1);
      checkInteger(vdim, 'vdim', 1);
      checkNumber(dropout, 'dropout', 0, 1);
      checkBoolean(bias, 'bias');
    });
    this.dropout = dropout;
    this.#features = [embedDim, kdim, vdim];
    const weight = (outputs: number, inputs: number): Tensor => parameter(xavierUniform(zeros([outputs, inputs])));
    if (kdim === embedDim && vdim === embedDim) this.inProjWeight = weight(3 * embedDim, embedDim);
    else
      [this.qProjWeight, this.kProjWeight, this.vProjWeight] = this.#features.map((inputs) => weight(embedDim, inputs));
    this.inProjBias = bias ? parameter(zeros([3 * embedDim])) : undefined;
    this.outProj = new Linear(embedDim, embedDim, { bias });
    if (this.outProj.bias) constant(this.outProj.bias, 0);
  }

  /** With one argument, it is self-attention. */
  forward(query: Tensor, key = query, value = key, masks?: AttentionMasks): Tensor {
    const attended = operation('MultiheadAttention', () => {
      const given = checkOptions(masks, ['keyPaddingMask', 'attnMask', 'isCausal']);
      this.#checkInputs(query, key, value);
      const [q, k, v] = this.#project([query, key, value]).map((x) =>
        transpose(reshape(x, [x.size(0), x.size(1), this.heads, this.embedDim / this.heads]), 1, 2),
      ) as [Tensor, Tensor, Tensor];
      const mask = maskFor(given, [query.size(0), this.heads, query.size(1), key.size(1)]);
      const options = { mask, isCausal: given.isCausal, dropout: this.training ? this.dropout : 0 };
      return flatten(transpose(scaledDotProductAttention(q, k, v, options), 1, 2), 2);
    });
    return this.outProj.forward(attended);
  }

  /** @internal */
  override fields(): [string, unknown][] {
    return underStateKeys(super.fields(), [
      'inProjWeight',
      'qProjWeight',
      'kProjWeight',
      'vProjWeight',
      'inProjBias',
      'outProj',
    ]);
  }

  #checkInputs(query: Tensor, key: Tensor, value: Tensor): void {
    for (const [index, [what, x]] of Object.entries({ query, key, value }).entries()) {
      checkFloat(x, `the ${what}`);
      const features = this.#features[index];
      if (x.ndim !== 3 || x.size(2) !== features)
        fail('SHAPE', `expected the ${what} to be [batch, tokens, ${features}], got ${formatShape(x.shape)}`);
    }
    if (query.size(0) !== key.size(0) || !sameNumbers(key.sizes.slice(0, 2), value.sizes.slice(0, 2))) {
      const got = [query, key, value].map((x) => formatShape(x.shape)).join(', ');
      fail('SHAPE', `expected one batch, which comes first, and a value for each key, got ${got}`);
    }
  }

  #project(inputs: readonly [Tensor, Tensor, Tensor]): Tensor[] {
    const { inProjWeight: packed, inProjBias: bias } = this;
    if (packed && inputs.every((x) => x === inputs[0])) return chunk(linear(inputs[0], packed, { bias }), 3, -1);
    const weights = packed ? chunk(packed, 3) : [this.qProjWeight, this.kProjWeight, this.vProjWeight];
    const biases = bias && chunk(bias, 3);
    return inputs.map((x, index) => linear(x, weights[index] as Tensor, { bias: biases?.[index] }));
  }
}
