// The op tests' card is too small to split a norm into more than a few parts.
import { beforeAll, describe, expect, test } from 'vitest';
import { Nd } from '../reference/array.ts';
import { analyseBatchNorm } from '../reference/norm.ts';
import { float32Slack } from '../support/expect.ts';
import { blocksOf, simulate } from './simulate.ts';

const underSeed = (seed: number) =>
  simulate('norm-sums.js', { profile: 'sm_90', multiprocessors: 132, settings: { HALFCORE_SIM_SEED: `${seed}` } })[0];

describe('a batch norm on 132 multiprocessors', () => {
  let run: ReturnType<typeof underSeed>;
  beforeAll(() => {
    run = underSeed(1);
  });

  test('takes one kernel for each pass, with more parts than one block merges', () => {
    const launches = run.launches.filter(({ kernel }) => /Rows|RowGradients|Moment|Statistics/.test(kernel));
    // Two columns of blocks, each of 40 parts.
    expect(launches.map(blocksOf)).toEqual([80, 80, 80, 80]);
  });

  test('has the sums of the reference', () => {
    const { rows, channels, x, gradient, sums } = run.facts;
    const [zeros, table] = [new Nd([channels]), (values) => new Nd([rows, channels], Float64Array.from(values))];
    const vectors = { weight: zeros.map(() => 1), bias: zeros, runningMean: zeros, runningVar: zeros };
    const norm = analyseBatchNorm(table(x), { ...vectors, training: true, momentum: 1 });
    const expected = { ...norm, ...norm.gradients(table(gradient)) };
    for (const [name, found] of Object.entries<number[]>(sums)) {
      const slack = float32Slack(name.startsWith('running') ? 4 * Math.log2(rows) : 2 * rows);
      const wanted = expected[name].data;
      expect(
        found.filter((value, at) => !(Math.abs(value - wanted[at]) <= slack(wanted[at], at))),
        name,
      ).toEqual([]);
    }
  });

  test('has the same bits whichever block comes last', () => {
    expect(underSeed(2).facts.sums).toEqual(run.facts.sums);
  });
});
