// Tensors past 2^31 elements. These need 13 GB, and so run only when asked for.
import * as hc from 'halfcore';
import { afterEach, describe, expect, test } from 'vitest';
import { expectValues, float32Slack, relativeSlack } from '../support/expect.ts';
import { leaf } from '../support/tensors.ts';

const half = { dtype: 'float16' } as const;
const [IMAGES, CHANNELS, SIDE] = [2049, 64, 128];
const HOUR = 3_600_000;

/** Ones, but for the last image, which starts at element 2^31 and holds threes. */
function images() {
  const levels = hc.cat([hc.ones([IMAGES - 1], half), hc.full([1], 3, half)], 0).reshape([IMAGES, 1, 1, 1]);
  return hc.scope(() => hc.conv2d(levels.expand([IMAGES, 8, SIDE, SIDE]), hc.full([CHANNELS, 8, 1, 1], 1 / 8, half)));
}

/** An offset that wrapped would confuse the last image with the first, or leave it unwritten. */
function expectEnds(tensor, first: number, last: number, slack?): void {
  const extremes = [0, -1].map((index) => tensor.select(0, index)).flatMap((image) => [image.min(), image.max()]);
  expectValues(hc.stack(extremes, 0), [first, first, last, last], slack);
}

describe.runIf(process.env.HALFCORE_LARGE === '1')('past 2^31 elements', { timeout: HOUR }, () => {
  afterEach(() => hc.emptyCache());

  test('a convolution writes an odd number of channels', () => {
    hc.scope(() => {
      const y = hc.conv2d(hc.ones([1, 1, 1024, 1024], half), hc.full([2049, 1, 1, 1], 3, half));
      expect(y.numel).toBeGreaterThan(2 ** 31);
      expect([y.min().item(), y.max().item()]).toEqual([3, 3]);
      expectValues(y.select(3, -1).select(2, -1), Array(2049).fill(3));
    });
  });

  test.each([
    { name: 'dense', stride: 2, groups: 1 },
    { name: 'dense', stride: 4, groups: 1 },
    { name: 'depthwise', stride: 4, groups: CHANNELS },
  ])('the three passes of a $name convolution at stride $stride', ({ stride, groups }) => {
    hc.scope(() => {
      const x = leaf(images());
      const weight = hc.nn.parameter(hc.full([CHANNELS, CHANNELS / groups, 1, 1], groups / CHANNELS, half));
      const y = hc.conv2d(x, weight, { stride, groups });
      expectEnds(y, 1, 3);
      y.backward(y.detach());
      expectEnds(x.grad.slice(2, 0, SIDE, stride).slice(3, 0, SIDE, stride), 1, 3);
      expectEnds(x.grad.slice(2, 1, SIDE, stride), 0, 0);
      expectValues(weight.grad, Array(weight.numel).fill((SIDE / stride) ** 2 * (IMAGES - 1 + 9)));
    });
  });

  test('batch norm, forward and backward', () => {
    hc.scope(() => {
      const [x, bias] = [leaf(images()), hc.nn.parameter(hc.zeros([CHANNELS]))];
      const [mean, variance, eps] = [(IMAGES + 2) / IMAGES, (4 * (IMAGES - 1)) / IMAGES ** 2, 1];
      const deviation = Math.sqrt(variance + eps);
      const slack = float32Slack(4 * Math.log2(IMAGES * SIDE * SIDE));
      const y = hc.batchNorm(x, { bias, eps, training: true });
      expectEnds(y, (1 - mean) / deviation, (3 - mean) / deviation, slack);
      y.backward(x.detach());
      expectValues(bias.grad, Array(CHANNELS).fill(SIDE * SIDE * (IMAGES + 2)), relativeSlack(2 ** -23));
      // With x as its own upstream gradient, only eps keeps the two terms from cancelling.
      expectEnds(x.grad, ((1 - mean) * eps) / deviation ** 3, ((3 - mean) * eps) / deviation ** 3, slack);
    });
  });
});
