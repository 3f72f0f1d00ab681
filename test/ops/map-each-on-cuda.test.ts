// What is particular to CUDA's mapEach: its packs and their tails, and the limit on a kernel's parameters.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { launch } from '../../dist/launch/launch.js';
import { range } from '../reference/array.ts';
import { FLOATS, onCuda } from '../support/device.ts';
import { expectSameBits } from '../support/expect.ts';

function expectSameAsMaps(kind: string, integer: boolean, tensors): hc.Profile {
  const expected = tensors.map(({ a, b, out: { shape, dtype } }) => {
    const out = hc.zeros(shape, { dtype });
    launch('map', { formula: kind, integer, coefficients: { alpha: 0, beta: 0 }, extents: shape }, { out, a, b });
    return out;
  });
  const report = hc.profile(() => launch('mapEach', { kind, integer }, { tensors }));
  for (const [n, { out }] of tensors.entries()) expectSameBits(out, expected[n], `tensor ${n}`);
  return report;
}

describe.runIf(onCuda)('mapEach', () => {
  test.each(['copy', 'add'])('%s has the bits of maps for each pair of float dtypes, aligned or not', (kind) => {
    const reals = (count: number, offset: number, dtype) =>
      hc
        .randn([offset + count])
        .to(dtype)
        .slice(0, offset, offset + count);
    const tensors = FLOATS.flatMap((from) =>
      FLOATS.flatMap((to) =>
        [
          [4096 + 13, 0],
          [3, 0],
          [64, 4],
          [300, 1],
        ].map(([count, offset], n) => {
          const other = n === 2 ? 0.1 : reals(count, 0, to);
          return { out: reals(count, offset, to), a: reals(count, 0, from), b: kind === 'add' ? other : undefined };
        }),
      ),
    );
    expect(expectSameAsMaps(kind, false, tensors).launches).toMatchObject([{ kernel: 'map.each' }]);
  });

  test('counts in place in more tensors than one launch takes', () => {
    const tensors = range(500).map((n) => {
      const counter = hc.full([1], n, { dtype: n % 2 ? 'int32' : 'int64' });
      return { out: counter, a: counter, b: 1 };
    });
    expect(expectSameAsMaps('add', true, tensors).launches).toHaveLength(2);
  });
});
