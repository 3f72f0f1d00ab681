import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { collectLog } from '../simulator/log.js';
import { FAULTY_RUNTIME, isMatrixKernel, simulate } from './simulate.ts';

function train(scenario: string, settings = {}) {
  const card = { profile: 'sm_90', settings: { LD_PRELOAD: FAULTY_RUNTIME, ...settings } };
  const sections = simulate('graphs.js', card, [scenario]);
  return { ...sections.at(-1).facts, calls: (name: string) => sections.filter((call) => call.name === name) };
}

const once =
  <T>(make: () => T, made?: T) =>
  () =>
    (made ??= make());
const eagerDigest = (scenario: string, settings = {}) =>
  train(scenario, { ...settings, HALFCORE_COMPILE: 'off' }).digest;
/** Of eight steps, as several scenarios take. */
const usualDigest = once(() => eagerDigest('replays'));
const usual = once(() => train('replays'));

const kernelsOf = ({ launches }) => launches.map(({ kernel }) => kernel);
const graphCounts = (calls) => calls.map(({ graphs }) => graphs.length);
const captureCounts = (calls) =>
  calls.map(({ mallocs }) => mallocs.filter(({ call }) => call === 'cudaGraphUpload').length);

describe('a compiled step', () => {
  test("is one launch of one graph, with eager's bits, wherever its arguments and results are", () => {
    const { calls, digest, warnings } = usual();
    expect(graphCounts(calls('recorded'))).toEqual([0, 0, 0]);
    expect(graphCounts(calls('replayed'))).toEqual([1, 1, 1, 1]);
    expect(captureCounts(calls('replayed'))).toEqual([1, 0, 0, 0]);
    expect({ digest, warnings }).toEqual({ digest: usualDigest(), warnings: [] });
  });

  test("has the same kernels in the simulator's log, in a trace and in a profile", () => {
    const [replayed, profiled] = [usual().calls('replayed').at(-1), usual().calls('profiled')[0]];
    expect(kernelsOf(replayed)).toEqual(kernelsOf(profiled));
    expect(replayed.notes).toEqual(profiled.facts.kernels);
    expect(replayed.notes).toHaveLength(replayed.launches.length);
    expect(replayed.launches.length).toBeLessThan(usual().calls('recorded')[2].launches.length);
  });

  test('needs no new graph once accumulated gradients have settled', () => {
    const { calls, digest } = train('accumulation');
    const late = [...calls('round 4'), ...calls('round 5')];
    expect(graphCounts(late)).toEqual(Array(6).fill(1));
    expect(captureCounts(late)).toEqual(Array(6).fill(0));
    expect(digest).toBe(eagerDigest('accumulation'));
  });

  test('can be tuned, and its graph then has the new plans', () => {
    // The simulator has no clock, so the forged runtime makes the mma kernel the fastest.
    const settings = { FAULTY_FASTEST_THREADS: '128', HALFCORE_SIM_SMS: '1' };
    const { calls, digest } = train('tuning', settings);
    const usesWgmma = ({ launches }) => launches.filter(isMatrixKernel).some(({ kernel }) => kernel.includes('Wgmma'));
    const replays = [...calls('untuned'), ...calls('tuned')];
    expect(replays.map(usesWgmma)).toEqual([true, false, false]);
    expect(graphCounts(replays)).toEqual([1, 1, 1]);
    expect(digest).toBe(eagerDigest('tuning', settings));
  });
});

test.each([
  ['does not begin', { FAULTY_CAPTURE: '900' }, 'cudaErrorStreamCaptureUnsupported'],
  ['is broken by a wait', { FAULTY_WAIT_IN_CAPTURE: '1' }, 'cudaErrorStreamCaptureInvalidated'],
  ['cannot be instantiated', { FAULTY_INSTANTIATE: '801' }, 'cudaErrorNotSupported'],
])('if a capture %s, one warning says why, and the same kernels run one by one', (_, settings, reason) => {
  const { calls, digest, warnings } = train('replays', settings);
  expect(warnings).toEqual([expect.stringMatching(`could not make a graph .* one by one: .*${reason}`)]);
  expect(graphCounts(calls('replayed'))).toEqual([0, 0, 0, 0]);
  expect(calls('replayed').map(kernelsOf)).toEqual(usual().calls('replayed').map(kernelsOf));
  expect(digest).toBe(usualDigest());
});

describe('on a full card', () => {
  test('a call that runs out of memory has no effect, and the first that fits gives up the batches and the graph', () => {
    const { calls, digest, warnings } = train('fullCard', { HALFCORE_SIM_MEMORY_MIB: '4' });
    expect(calls('squeezed')[0].facts.failures).toBeGreaterThan(10);
    expect(warnings).toEqual([
      expect.stringMatching(/too little memory left to batch/),
      expect.stringMatching(/could not make a graph .*cudaErrorMemoryAllocation/),
    ]);
    expect(digest).toBe(usualDigest());
  });

  test('the cache gives way to the graph', () => {
    const settings = {
      HALFCORE_SIM_MEMORY_MIB: '16',
      FAULTY_GRAPH_BYTES: `${2 ** 22}`,
      HALFCORE_EXACT_ALLOCATIONS: undefined,
    };
    const { calls, digest, warnings } = train('fullCache', settings);
    expect(graphCounts(calls('replayed'))).toEqual([1, 1, 1, 1, 1]);
    expect({ digest, warnings }).toEqual({ digest: usualDigest(), warnings: [] });
  });
});

test("halfcore check launches a graph, with a batch of each of the products' helpers", () => {
  const program = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
  const { graphs, launches } = collectLog((log) =>
    execFileSync(process.execPath, [program, 'check', 'graph'], {
      env: { ...process.env, HALFCORE_SIM: 'sm_80', HALFCORE_DEVICE: 'cuda', ...log },
    }),
  );
  expect(graphs).not.toEqual([]);
  const batched = launches.map(({ kernel }) => /runJobs<.*?(\w+)>/.exec(kernel)?.[1]);
  expect(batched).toEqual(
    expect.arrayContaining(['PadLines', 'FoldPixels', 'TransposeWeights', 'AddSplits', 'AddTapSplits']),
  );
});
