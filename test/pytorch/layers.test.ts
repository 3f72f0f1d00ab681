// Each layer's state loads strictly into PyTorch's, which then gives the same result and the same gradients.
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectArray, float32Slack } from '../support/expect.ts';
import { toNd } from '../support/tensors.ts';
import { encode, python } from './python.ts';

const tokens = (count: number, features = 16) => hc.randn([2, count, features]);
const volume = hc.randn([2, 4, 3, 4, 5]);
const attention = { name: 'MultiheadAttention', args: [16, 2], theirs: { batch_first: true } };
const x = tokens(5);

const LAYERS = [
  { ...attention, inputs: [x, x, x], keywords: { attnMask: hc.randn([4, 5, 5]) } },
  {
    ...attention,
    inputs: [x, tokens(7), tokens(7)],
    keywords: { keyPaddingMask: hc.eye(2, 7, { dtype: 'bool' }), attnMask: hc.ones([5, 7], { dtype: 'bool' }).triu(3) },
  },
  { ...attention, options: { kdim: 3, vdim: 6, bias: false }, inputs: [x, tokens(7, 3), tokens(7, 6)] },
  { name: 'Embedding', args: [5, 3], inputs: [hc.randint(0, 5, [2, 9])] },
  { name: 'Conv1d', args: [5, 3, 3], options: { padding: 'same' }, inputs: [x] },
  { name: 'Conv3d', args: [4, 6, [1, 2, 3]], options: { groups: 2 }, inputs: [volume] },
  { name: 'ConvTranspose3d', args: [4, 2, 2], options: { stride: 2 }, inputs: [volume] },
  { name: 'BatchNorm3d', args: [4], inputs: [volume] },
  { name: 'InstanceNorm3d', args: [4], options: { affine: true }, inputs: [volume] },
  { name: 'GroupNorm', args: [2, 4], inputs: [volume] },
  { name: 'LayerNorm', args: [[4, 5]], inputs: [volume] },
].map((entry) => {
  const layer = new hc.nn[entry.name](...entry.args, entry.options);
  for (const parameter of layer.parameters()) hc.nn.init.normal(parameter, { std: 0.3 });
  return { ...entry, layer };
});

const encoded = (tensor) => encode(toNd(tensor), tensor.dtype);
const encodedAll = (tensors = {}) =>
  Object.fromEntries(Object.entries(tensors).map(([key, each]) => [key, encoded(each)]));

const answers = python(
  'layers',
  'run_layers',
  LAYERS.map(({ name, args, options, theirs, layer, inputs, keywords }) => ({
    name,
    args,
    options: { ...options, ...theirs },
    state: encodedAll(layer.stateDict()),
    inputs: inputs.map(encoded),
    keywords: encodedAll(keywords),
  })),
);

test.each(LAYERS.map((entry, n) => ({ ...entry, answer: answers[n] })))(
  '$name',
  ({ layer, inputs, keywords, answer }) => {
    const expectSame = (actual, expected, label) => {
      const largest = Math.max(...expected.data.map(Math.abs));
      expectArray(actual, expected, (_, i) => 8 * float32Slack(16)(largest, i), label);
    };
    const output = layer.forward(...inputs, ...(keywords ? [keywords] : []));
    output.sin().sum().backward();
    expectSame(output, answer.output, 'the output');
    expect(layer.namedParameters().map(([key]) => key)).toEqual(Object.keys(answer.gradients));
    for (const [key, { grad }] of layer.namedParameters()) expectSame(grad, answer.gradients[key], key);
  },
);
