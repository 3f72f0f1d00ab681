// gridSample, roiAlign and resizing on awkward places, and at sizes that take several blocks. The table has the rest.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { range } from '../reference/array.ts';
import { reference } from '../reference/index.ts';
import { FLOATS } from '../support/device.ts';
import { expectArray, expectError, expectSameBits, expectValues, float32Slack } from '../support/expect.ts';
import { Random } from '../support/random.ts';
import { leaf, toNd, toTensor, values, variable } from '../support/tensors.ts';
import { rois } from './table/images.ts';

const image = (dtype = 'float32', channels = 1) =>
  leaf(hc.arange(1, 13, { dtype }).reshape([1, 1, 3, 4]).tile([channels, 1, 1]));
const zeros = (count: number) => range(count).fill(0);

describe.each(['bilinear', 'nearest', 'bicubic'])('gridSample in mode %s', (mode) => {
  test.each(['zeros', 'border', 'reflection'])(
    'with %s gives NaN for a NaN point, and sends x nothing',
    (paddingMode) => {
      const [x, grid] = [
        image(),
        variable([
          [
            [
              [NaN, 0],
              [0, NaN],
            ],
          ],
        ]),
      ];
      const y = x.gridSample(grid, { mode, paddingMode });
      expectValues(y, [NaN, NaN]);
      y.backward(hc.ones(y.shape));
      expectValues(x.grad, zeros(12));
      expectValues(grid.grad, [NaN, NaN, NaN, NaN]);
    },
  );

  test('reads the padding at points that are very far away', () => {
    const far = [1e9, 3e38, Infinity];
    const grid = hc.tensor([
      [
        far.flatMap((place) => [
          [place, place],
          [-place, -place],
        ]),
      ],
    ]);
    expectValues(image().gridSample(grid, { mode }), zeros(6));
    expectValues(
      image().gridSample(grid, { mode, paddingMode: 'border' }),
      far.flatMap(() => [12, 1]),
    );
    // Nothing says which way a point past float32's range would face.
    const reflected = values(image().gridSample(grid, { mode, paddingMode: 'reflection' }));
    expect(reflected.map(Number.isNaN)).toEqual([false, false, true, true, true, true]);
  });
});

test.each([1, 9])('an infinity does not leak from a pixel that no point reads, in %i channels', (channels) => {
  const x = image('float32', channels).maskedFill(hc.arange(0, 12).eq(0).reshape([3, 4]), Infinity);
  const grid = variable([
    [
      [
        [1, 1],
        [5, 5],
        [NaN, 0],
      ],
    ],
  ]);
  const y = x.gridSample(grid).select(1, 0);
  expectValues(y, [3, 0, NaN]);
  y.backward(hc.tensor([[[1, Infinity, 1]]]));
  expectValues(grid.grad, [-12, -9, 0, 0, NaN, NaN]);
});

test('a float32 grid is not rounded beside half features, and the identity map gives the image back', () => {
  const stripes = hc.arange(0, 4096).remainder(2).to('bfloat16').reshape([1, 1, 1, 4096]);
  const sampled = hc.amp.autocast('bfloat16', () =>
    stripes.gridSample(hc.eye(2, 3).unsqueeze(0).affineGrid(stripes.shape)),
  );
  expectSameBits(sampled, stripes);
});

describe('roiAlign', () => {
  const pool = (box: number[], options = {}) => {
    const x = image();
    const y = x.roiAlign(hc.tensor([box]), 1, options);
    y.backward(hc.ones(y.shape));
    return { value: y.item(), sent: x.grad.sum().item() };
  };

  test.each([
    ['off the image', [0, 50, 50, 60, 60], {}, 0, 0],
    ['very far off it', [0, -3e38, -3e38, -2e38, -2e38], {}, 0, 0],
    ['of no area, which is widened to a pixel', [0, 1, 1, 1, 1], {}, 8.5, 1],
    ['of no area, aligned, which has no samples', [0, 1, 1, 1, 1], { aligned: true }, 0, 0],
    [
      'of no area, aligned, with a fixed count of samples',
      [0, 1.5, 1.5, 1.5, 1.5],
      { aligned: true, samplingRatio: 2 },
      6,
      1,
    ],
    ['that is inside out, aligned', [0, 2, 2, 1, 1], { aligned: true }, 0, 0],
    ['of image -1', [-1, 0, 0, 2, 2], {}, 0, 0],
    ['with a NaN', [0, 0, NaN, 2, 2], {}, NaN, 0],
    ['that is infinite', [0, 0, 0, Infinity, 2], {}, NaN, 0],
  ])('of a box %s', (_, box, options, value, sent) => {
    expect(pool(box, options)).toEqual({ value, sent });
  });

  test('of a huge box is quick, and nearly all zeros', () => {
    expect(pool([0, -1e7, -1e7, 1e7, 1e7]).value).toBeLessThan(1e-9);
  });

  test.each([1, -2, 0.5, NaN])('refuses a box of image %s', (number) => {
    expectError(() => pool([number, 0, 0, 1, 1]), 'ARGUMENT', 'roiAlign');
  });

  test('of no boxes is empty, and sends zeros', () => {
    const x = image('float16');
    const y = x.roiAlign(hc.zeros([0, 5]), 7);
    expect(y.shape).toEqual([0, 1, 7, 7]);
    y.sum().backward();
    expectValues(x.grad, zeros(12));
  });
});

const dot = (a, b) => a.data.reduce((sum: number, value: number, i: number) => sum + value * b.data[i], 0);

describe.each([
  ['gridSample', (random) => [random.reals([2, 6, 7, 2], 'bfloat16', -1.2, 1.2)]],
  ['roiAlign', (random) => [rois(40, 2, 9).draw(random), 2, { samplingRatio: 2 }]],
  ['interpolate', () => [{ size: [4, 16], mode: 'bicubic', antialias: true }]],
])('%s of many channels', (op, makeArguments) => {
  const random = new Random(op);
  const x = random.integers([2, 259, 8, 8]);
  const args = makeArguments(random);
  const expected = reference[op](x, ...args);
  const upstream = random.integers(expected.shape);
  const run = (dtype: string) => {
    const input = leaf(toTensor(x, dtype));
    const y = input[op](...args.map((each) => (each.shape ? toTensor(each, 'float32') : each)));
    y.backward(toTensor(upstream, dtype));
    return [y, input.grad];
  };

  test.each(FLOATS)('agrees with the reference in %s, and rounds its gradient once', (dtype) => {
    const [y, gradient] = run(dtype);
    expectArray(y, expected, float32Slack(16));
    expectArray(gradient, toNd(run('float32')[1]), () => 0);
  });

  test('has the transposed map for its gradient', () => {
    const probe = random.integers(x.shape);
    expect(dot(toNd(run('float32')[1]), probe)).toBeCloseTo(dot(reference[op](probe, ...args), upstream), 2);
  });
});

test.each(['nearest', 'nearest-exact'])('%s resizing moves a mask of any dtype as it moves an image', (mode) => {
  for (const [shape, size] of [
    [
      [2, 1, 7, 10],
      [23, 3],
    ],
    [
      [1, 2, 3, 5, 4],
      [7, 2, 6],
    ],
  ]) {
    const labels = hc.randint(0, 2, shape);
    for (const dtype of ['int32', 'int64', 'uint8', 'bool']) {
      expectSameBits(
        labels.to(dtype).interpolate({ size, mode }),
        labels.to('float32').interpolate({ size, mode }).to(dtype),
      );
    }
  }
});

test('antialiasing shrinks stripes to their mean, and refuses a side past its limit', () => {
  const stripes = hc.arange(0, 64).remainder(2).expand([1, 1, 1, 64]);
  const shrunk = stripes.interpolate({ size: [1, 8], mode: 'bilinear', antialias: true });
  expectValues(shrunk.slice(3, 1, 7), range(6).fill(0.5), float32Slack(16));
  expectError(() => stripes.interpolate({ size: [1, 2 ** 20 + 1], mode: 'bicubic' }), 'SHAPE', '2^20');
});

test.each([
  ['roiAlign', () => [hc.tensor([[0, 1, 1, 20, 20]]).tile([64, 1]), 7]],
  ['gridSample', () => [hc.rand([1, 24, 24, 2])]],
])('%s takes at most twice the memory of its inputs and outputs, both ways', (op, makeArguments) => {
  hc.scope(() => {
    const [x, args] = [leaf(hc.ones([1, 24, 24, 64], { dtype: 'float16' }).permute([0, 3, 1, 2])), makeArguments()];
    const upstream = hc.noGrad(() => x[op](...args));
    const before = hc.memoryStats().liveBytes;
    hc.resetPeakMemory();
    x[op](...args).backward(upstream);
    // Each of x and the result has a gradient, so the least is 4 bytes an element.
    const given = 2 * (x.numel + upstream.numel);
    expect(hc.memoryStats().peakBytes - before + given).toBeLessThanOrEqual(2 * (2 * given));
  });
});
