import { describe, expect, test } from 'vitest';
import { collectLog } from './log.js';
import { buildProgram, PROFILES, runProgram } from './programs.js';

const program = await buildProgram('programs/profiles.cu', ['75', '80', '90a']);
const describeCard = (profile: string, settings = {}) =>
  JSON.parse(runProgram(program, ['describe'], profile, settings).stdout.split('\n')[0]);
const logOf = (name: string, settings = {}) =>
  collectLog((log) => expect(runProgram(program, [name], 'sm_80', { ...log, ...settings }).stdout).toBe('passed\n'));

describe('profiles', () => {
  test.each([
    { capability: 75, ptx: 75, sharedKiB: 64, blocksOf256: 4 },
    { capability: 80, ptx: 80, sharedKiB: 163, blocksOf256: 8 },
    { capability: 86, ptx: 80, sharedKiB: 99, blocksOf256: 6 },
    { capability: 90, ptx: 90, sharedKiB: 227, blocksOf256: 8 },
    { capability: 120, ptx: 80, sharedKiB: 99, blocksOf256: 6 },
  ])('sm_$capability runs the PTX of compute_$ptx', (card) => {
    expect(describeCard(`sm_${card.capability}`)).toEqual({ ...card, multiprocessors: 4, devices: 1 });
  });

  test.each(PROFILES)('%s refuses a launch beyond its limits', (profile) => {
    expect(runProgram(program, ['limits'], profile).stdout).toBe('passed\n');
  });

  test('multiprocessors and devices can be set', () => {
    const card = describeCard('sm_90', { HALFCORE_SIM_SMS: '132', HALFCORE_SIM_DEVICES: '2' });
    expect(card).toMatchObject({ multiprocessors: 132, devices: 2 });
  });

  test('a wrong setting is named', () => {
    expect(runProgram(program, ['describe'], 'sm_70').stdout).toMatch(/cudaErrorNoDevice\n.*HALFCORE_SIM is 'sm_70'/);
    const { stdout } = runProgram(program, ['describe'], 'sm_80', { HALFCORE_SIM_SMS: 'many' });
    expect(stdout).toMatch(/cudaErrorNoDevice\n.*HALFCORE_SIM_SMS is 'many'/);
  });
});

describe('counters', () => {
  test('global traffic and bank conflicts follow the stride', () => {
    const counters = logOf('counted').launches.map((launch) => launch.counters);
    const store = { globalStoreBytes: 128, globalStoreSectors: 4, storeConflicts: 0 };
    expect(counters.slice(0, 4)).toMatchObject([
      { globalLoadBytes: 4, globalLoadSectors: 1, loadConflicts: 0, ...store },
      { globalLoadBytes: 128, globalLoadSectors: 4, loadConflicts: 0, ...store },
      { globalLoadBytes: 128, globalLoadSectors: 8, loadConflicts: 1, ...store },
      { globalLoadBytes: 128, globalLoadSectors: 32, loadConflicts: 31, ...store },
    ]);
  });

  test('matrix and other instructions', () => {
    const [packed, pitched, empty] = logOf('counted').launches.slice(4);
    const products = { matrixInstructions: 3, matrixFlops: 3 * 2 * 16 * 8 * 8, globalStoreSectors: 16 };
    expect(packed.counters).toMatchObject({ ...products, matrixLoadConflicts: 0 });
    expect(pitched.counters).toMatchObject({ ...products, matrixLoadConflicts: 7 });
    expect(packed).toMatchObject({ sharedBytes: 1024, stackBytes: 0, blocksPerMultiprocessor: 32, occupancy: 0.5 });
    expect(packed.registers).toBeGreaterThan(0);
    // Ten warps, each of which only returns.
    expect(empty).toMatchObject({ grid: [5, 1, 1], block: [64, 1, 1], counters: { instructions: 10 } });
  });

  test('TMA and wgmma', async () => {
    const hopper = await buildProgram('programs/hopper_faults.cu', ['90a']);
    const [{ counters }] = collectLog((log) => runProgram(hopper, ['load-wait'], 'sm_90', log)).launches;
    // A 64 x 8 x 64 product of halves, in four steps by four warps.
    const loaded = (64 + 8) * 64 * 2;
    expect(counters).toMatchObject({ globalLoadBytes: loaded, globalLoadSectors: loaded / 32, globalStoreBytes: 1024 });
    expect(counters).toMatchObject({ matrixInstructions: 16, matrixFlops: 2 * 64 * 8 * 64 });
  });

  test('allocations and host waits', () => {
    const { launches, mallocs, waits } = logOf('counted');
    expect(launches).toHaveLength(7);
    expect(mallocs.map(({ bytes }) => bytes)).toEqual([4096, 512]);
    expect(waits).toMatchObject([{ call: 'cudaDeviceSynchronize' }]);
  });

  test('launch-only mode records a launch without running it, and still checks it', () => {
    const settings = { HALFCORE_SIM_LAUNCH_ONLY: '1' };
    const [launch] = logOf('huge', settings).launches;
    expect(launch.grid).toEqual([2 ** 30, 100, 1]);
    expect(launch.counters).toBeUndefined();
    expect(runProgram(program, ['limits'], 'sm_80', settings).stdout).toBe('passed\n');
  });
});
