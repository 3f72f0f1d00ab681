import { describe, expect, test } from 'vitest';
import { runProgram, simulate } from './simulate.ts';

const MIB = 2 ** 20;
/** What an RTX 2080 Ti has left beside its context. */
const CARD_MIB = 10_600;
const NONE = [0, 0, 0, 0, 0];

function stepsOn(mebibytes: number, compile: 'on' | 'off', args: string[]) {
  const settings = { HALFCORE_SIM_MEMORY_MIB: `${Math.floor(mebibytes)}`, HALFCORE_COMPILE: compile };
  return simulate('full-card.js', { profile: 'sm_75', multiprocessors: 68, launchOnly: true, settings }, args);
}

const mallocsOf = ({ mallocs }): number => mallocs.filter(({ call }) => call === 'cudaMalloc').length;

/** The cudaMalloc calls of each eager step, and the share of the card that was live at the peak. */
function train(mebibytes: number, ...args: string[]) {
  const steps = stepsOn(mebibytes, 'off', args);
  // The first step makes the optimizer's state, and the next two settle where in a step its collection falls.
  const [cold, , , ...warm] = steps.map(mallocsOf);
  expect(cold).toBeGreaterThan(0);
  return { warm, liveShare: steps.at(-1).facts.peakBytes / MIB / mebibytes };
}

describe('a warm training step makes no cudaMalloc', () => {
  test.each([
    ['EfficientDet-D0', '32'],
    ['RetinaNet', '12'],
    ['ResNet-50', '192'],
  ])('for %s at batch %s, on an 11 GB card and on cards that it fills to 90% and 97%', (...args) => {
    const { warm, liveShare } = train(CARD_MIB, ...args);
    expect(warm).toEqual(NONE);
    expect(liveShare).toBeGreaterThan(2 / 3);
    for (const share of [0.9, 0.97]) {
      const tight = train((CARD_MIB * liveShare) / share, ...args);
      expect(tight.warm).toEqual(NONE);
      // The peak may be higher still, since it counts garbage, which is collected at other times on another card.
      expect(tight.liveShare).toBeGreaterThan(share - 0.005);
    }
  });

  test('nor a wait when compiled, on a card that the eager step fills to 97%', () => {
    const args = ['RetinaNet', '12'];
    const { liveShare } = train(CARD_MIB, ...args);
    const replays = stepsOn((CARD_MIB * liveShare) / 0.97, 'on', args).slice(-3);
    expect(replays.map(mallocsOf)).toEqual([0, 0, 0]);
    expect(replays.flatMap(({ waits }) => waits)).toEqual([]);
    expect(replays.at(-1).facts.replays).toBe(5);
  });

  test('with no scope either, where garbage fills the card', () => {
    const { warm, liveShare } = train(9850, 'ResNet-50', '192', 'unscoped');
    expect(warm).toEqual(NONE);
    expect(liveShare).toBeGreaterThan(0.9);
  });
});

test.each(['softmax', 'matmul', 'sort'])('%s loads its kernel on a card that the cache has filled', (op) => {
  const settings = { HALFCORE_SIM: 'sm_90', HALFCORE_SIM_MEMORY_MIB: '32' };
  const { before, after, isRight } = JSON.parse(runProgram('late-kernel.js', [op], settings));
  expect(isRight).toBe(true);
  expect(before).toBeGreaterThan(28 * MIB);
  // The segment that held the op's own padded operands was in use at the time, and is idle now.
  expect(after).toBeLessThanOrEqual(op === 'matmul' ? 2 * MIB : 0);
});
