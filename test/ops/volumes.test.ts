// 3-d convolution on the tuned kernels and in slabs. The table has its small cases.
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { convGradients, conv2d as convolve, convTranspose2d as convolveTransposed } from '../reference/conv.ts';
import { denseVariants, expectKernels, FLOATS, onCuda } from '../support/device.ts';
import { EXACT, expectArray, expectSameBits } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor } from '../support/tensors.ts';

const PASSES = ['conv.forward', 'conv.data', 'conv.weight'];

for (const { op, formula, filter, options } of [
  { op: 'conv3d', formula: convolve, filter: [24, 16, 3, 3, 3], options: { padding: 1 } },
  { op: 'convTranspose3d', formula: convolveTransposed, filter: [16, 24, 2, 2, 2], options: { stride: 2 } },
]) {
  test.each(FLOATS)(`${op} in %s runs all three passes on the tuned kernels, exactly`, (dtype) => {
    hc.scope(() => {
      const random = new Random(op);
      const [x, weight] = [[2, 16, 3, 4, 5], filter].map((shape) => random.integers(shape));
      const expected = formula(x, weight, options);
      const upstream = random.integers(expected.shape);
      const [input, filters] = [leaf(toTensor(x, dtype, 'channelsLast')), hc.nn.parameter(toTensor(weight, dtype))];
      expectKernels(PASSES, denseVariants(dtype), () => {
        const y = input[op](filters, options);
        expectArray(y, expected, EXACT);
        y.backward(toTensor(upstream, dtype));
      });
      const gradients = convGradients(x, weight, options, upstream, op !== 'conv3d');
      expectArray(input.grad, gradients.x, EXACT);
      expectArray(filters.grad, gradients.weight, EXACT);
    });
  });
}

/** A sum of 2-d convolutions, one for each plane of a filter of depth 3 with padding 1. */
function planeByPlane(x, weight, stride: number) {
  const padded = x.pad([
    [1, 1],
    [0, 0],
    [0, 0],
  ]);
  const terms = weight.unbind(2).map((filter, tap) => {
    const planes = padded.slice(2, tap, tap + x.size(2), stride).transpose(1, 2);
    return planes
      .flatten(0, 1)
      .conv2d(filter)
      .reshape([x.size(0), -1, weight.size(0), x.size(3), x.size(4)]);
  });
  return terms.reduce((a, b) => a.add(b)).transpose(1, 2);
}

// Slabs are cut above the kernels, by the same code on every device. Odd sides leave them unaligned.
test.skipIf(onCuda).each([
  { shape: [2, 7, 31, 127, 129], stride: 1 },
  { shape: [9, 7, 8, 127, 129], stride: 2 },
])('conv3d of $shape takes several slabs, and gives the sum of its planes', ({ shape, stride }) => {
  hc.scope(() => {
    const whole = (sizes) => hc.randint(-1, 2, sizes, { dtype: 'float32' });
    const [x, weight] = [whole(shape), whole([7, 7, 3, 1, 1])];
    const inSlabs = (a, b) => hc.conv3d(a, b, { stride: [stride, 1, 1], padding: [1, 0, 0] });
    const { launches } = hc.profile(() => inSlabs(x, weight));
    expect(launches.filter(({ kernel }) => kernel.startsWith('conv.forward')).length).toBeGreaterThan(1);
    const upstream = whole(inSlabs(x, weight).shape);
    const [ours, twins] = [inSlabs, (a, b) => planeByPlane(a, b, stride)].map((form) => {
      const leaves = [x, weight].map(leaf);
      const y = form(...leaves);
      y.backward(upstream);
      return [y, ...leaves.map(({ grad }) => grad)].map((each) => each.add(0));
    });
    for (const [n, tensor] of ours.entries()) expectSameBits(tensor, twins[n], `tensor ${n}`);
  });
});

test('a 3-d U-Net stays channels-last from its first convolution on', () => {
  const { nn } = hc;
  const skip = new nn.Sequential(new nn.Conv3d(1, 8, 3, { padding: 1 }), new nn.BatchNorm3d(8), new nn.ReLU()).forward(
    hc.randn([2, 1, 4, 4, 4]),
  );
  const pooled = new nn.InstanceNorm3d(8).forward(skip.maxPool3d(2));
  const raised = [new nn.ConvTranspose3d(8, 8, 2, { stride: 2 }), new nn.Upsample({ scale: 2, mode: 'trilinear' })].map(
    (layer) => layer.forward(pooled),
  );
  const all = [skip, pooled, ...raised, hc.cat([skip, ...raised], 1)];
  expect(all.map(({ strides }) => strides[1])).toEqual(all.map(() => 1));
});
