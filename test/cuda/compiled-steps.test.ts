import { beforeAll, describe, expect, test } from 'vitest';
import { H100, simulate } from './simulate.ts';

const PRODUCTS_HELPER = /^layout\.|\.addSplits$/;

let steps: ReturnType<typeof simulate>;
beforeAll(() => {
  steps = simulate('compiled-steps.js', H100);
});

describe.each([
  ['ResNet-50,', 10],
  ['RetinaNet', 40],
  ['EfficientDet-D0', 60],
  ['ResNet-50 inference', 5],
])('the compiled step of %s on an H100', (start, mostHelpers) => {
  const step = () => steps.find(({ name }) => name.startsWith(start));

  test('is one graph launch, with no wait and no new device memory', () => {
    const { graphs, waits, mallocs } = step();
    expect(graphs).toHaveLength(1);
    expect(waits).toEqual([]);
    expect(mallocs.filter(({ call }) => call !== 'cudaHostAlloc')).toEqual([]);
  });

  test(`has at most ${mostHelpers} launches of the products' helpers`, () => {
    const helpers = step().notes.filter((name: string) => PRODUCTS_HELPER.test(name));
    expect(helpers).not.toEqual([]);
    expect(helpers.length).toBeLessThanOrEqual(mostHelpers);
  });
});
