// test/pytorch holds the layer to PyTorch's own.
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectError, expectSameBits } from '../support/expect.ts';

const { MultiheadAttention } = hc.nn;
const close = (got, want) => hc.assertClose(got, want, { rtol: 1e-5, atol: 1e-5 });

test("MultiheadAttention has PyTorch's state keys", () => {
  const keysOf = (options?) => Object.keys(new MultiheadAttention(8, 2, options).stateDict());
  expect(keysOf()).toEqual(['in_proj_weight', 'in_proj_bias', 'out_proj.weight', 'out_proj.bias']);
  expect(keysOf({ kdim: 3, bias: false })).toEqual([
    'q_proj_weight',
    'k_proj_weight',
    'v_proj_weight',
    'out_proj.weight',
  ]);
});

test('it is attention on each head between its projections', () => {
  const [layer, x] = [new MultiheadAttention(8, 2), hc.randn([2, 5, 8])];
  hc.nn.init.normal(layer.inProjBias);
  const [query, key, value] = x
    .linear(layer.inProjWeight, { bias: layer.inProjBias })
    .reshape([2, 5, 3, 2, 4])
    .unbind(2);
  const weights = hc.einsum('bqhc,bkhc->bhqk', [query, key]).div(2).softmax(-1);
  const expected = layer.outProj.forward(hc.einsum('bhqk,bkhc->bqhc', [weights, value]).flatten(2));
  close(layer.forward(x), expected);
  close(layer.forward(x, x.clone()), expected);
});

test('true hides a key, in each form of mask and in any two together', () => {
  const [layer, x] = [new MultiheadAttention(8, 2), hc.randn([1, 4, 8])];
  const forms = (mask) => [mask, hc.where(mask, -Infinity, 0)];
  const expected = layer.forward(x, x.slice(1, 1, 3));
  for (const keyPaddingMask of forms(hc.tensor([[false, false, false, true]]))) {
    for (const attnMask of forms(hc.tensor([true, false, false, false]).expand([2, 4, 4]))) {
      close(layer.forward(x, x, x, { keyPaddingMask, attnMask }), expected);
    }
  }
  const attnMask = hc.ones([4, 4], { dtype: 'bool' }).triu(1);
  close(layer.forward(x, x, x, { isCausal: true }), layer.forward(x, x, x, { attnMask }));
});

test('it drops weights only in training', () => {
  const [layer, x] = [new MultiheadAttention(8, 2, { dropout: 0.5 }), hc.randn([1, 4, 8])];
  expect(layer.forward(x).allclose(layer.forward(x))).toBe(false);
  layer.eval();
  expectSameBits(layer.forward(x), layer.forward(x));
});

test('it refuses heads that do not divide, tokens that come first, and a mask of the wrong shape', () => {
  const [layer, x] = [new MultiheadAttention(8, 2), hc.ones([3, 2, 8])];
  expectError(() => new MultiheadAttention(8, 3), 'ARGUMENT', 'divide');
  expectError(() => layer.forward(x, hc.ones([5, 2, 8])), 'SHAPE', 'comes first');
  expectError(() => layer.forward(x, x, x, { keyPaddingMask: hc.ones([2, 3]) }), 'SHAPE', 'keyPaddingMask');
});
