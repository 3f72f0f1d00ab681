import * as hc from 'halfcore';
import { test } from 'vitest';
import { expectSameBits } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toTensor } from '../support/tensors.ts';

const fewTargets = (count: number) => toTensor(new Random('targets').integers([count], 0, 6), 'int32');

// Each has long float32 sums that several threads or blocks share, where a changing order would change bits.
const WORK = [
  { name: 'split-K matmul', shapes: { a: [16, 4100], b: [4100, 16] }, run: ({ a, b }) => hc.matmul(a, b) },
  { name: 'convolution', shapes: { x: [2, 8, 30, 30], w: [8, 8, 3, 3] }, run: ({ x, w }) => hc.conv2d(x, w) },
  {
    name: 'depthwise convolution',
    shapes: { x: [2, 8, 30, 30], w: [8, 1, 3, 3] },
    run: ({ x, w }) => hc.conv2d(x, w, { groups: 8 }),
  },
  {
    name: 'batch norm',
    shapes: { x: [5000, 8], weight: [8] },
    run: ({ x, weight }) => x.batchNorm({ weight, training: true }),
  },
  { name: 'sum', shapes: { x: [100_000] }, run: ({ x }) => x.sum() },
  { name: 'a broadcast product', shapes: { x: [9000, 4], y: [4] }, run: ({ x, y }) => x.mul(y) },
  { name: 'cumsum', shapes: { x: [20_000] }, run: ({ x }) => x.cumsum(0) },
  { name: 'scatterAdd', shapes: { x: [7], y: [5000] }, run: ({ x, y }) => x.scatterAdd(0, fewTargets(5000), y) },
  { name: 'indexSelect', shapes: { x: [7, 3] }, run: ({ x }) => x.indexSelect(0, fewTargets(3000)) },
  { name: 'resizing', shapes: { x: [1, 4, 9, 9] }, run: ({ x }) => x.interpolate({ scale: 5, mode: 'bilinear' }) },
  { name: 'attention', shapes: { x: [1, 1, 150, 16] }, run: ({ x }) => x.scaledDotProductAttention(x, x) },
  { name: 'layer norm', shapes: { x: [3000, 8], weight: [8] }, run: ({ x, weight }) => x.layerNorm(8, { weight }) },
  { name: 'group norm', shapes: { x: [1, 8, 3000], weight: [8] }, run: ({ x, weight }) => x.groupNorm(2, { weight }) },
  { name: 'gridSample', shapes: { x: [1, 4, 3, 3], grid: [1, 40, 40, 2] }, run: ({ x, grid }) => x.gridSample(grid) },
  {
    name: 'roiAlign',
    shapes: { x: [1, 4, 7, 7] },
    run: ({ x }) =>
      x.roiAlign(
        fewTargets(800)
          .reshape([200, 4])
          .to('float32')
          .pad([[1, 0]]),
        2,
      ),
  },
  { name: 'overlapping pools', shapes: { x: [1, 4, 30, 30] }, run: ({ x }) => x.maxPool2d(5, { stride: 1 }) },
];

for (const { name, shapes, run } of WORK) {
  test.each(['float16', 'float32'])(`${name} in %s gives the same bits twice, gradients included`, (dtype) => {
    hc.scope(() => {
      const [first, second] = [0, 1].map(() => {
        const random = new Random(name);
        const make = dtype === 'float32' ? leaf : hc.nn.parameter;
        const inputs = Object.entries(shapes).map(([key, shape]) => [
          key,
          make(toTensor(random.reals(shape, dtype), dtype)),
        ]);
        const result = run(Object.fromEntries(inputs));
        result.backward(toTensor(random.reals([...result.shape], result.dtype), result.dtype));
        return [result, ...inputs.map(([, input]) => input.grad)];
      });
      for (const [n, tensor] of first.entries()) expectSameBits(tensor, second[n]);
    });
  });
}
