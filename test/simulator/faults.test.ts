import { beforeAll, describe, expect, test } from 'vitest';
import { buildProgram, casesOf, runProgram } from './programs.js';

const ADDRESS = 'cudaErrorIllegalAddress';
const ALIGNMENT = 'cudaErrorMisalignedAddress';
const FAILURE = 'cudaErrorLaunchFailure';
const HANG = 'cudaErrorLaunchTimeout';
const IN_KERNEL = /\n {2}in kernel .+\n {2}at PTX line \d+, block \(\d+,\d+,\d+\), thread \(\d+,\d+,\d+\)/;

/** Each planted fault's error and message. A third entry replaces the usual naming of kernel, line and thread. */
type Faults = Record<string, [error: string, message: RegExp, place?: RegExp]>;

const NEED_ALL_RACES = ['lane-race', 'global-race', 'block-race'];

const GENERAL: Faults = {
  'read-past-end': [ADDRESS, /out of bounds: 4 bytes .* offset 256 of an allocation of 256.*readPastEnd.*thread \(0,/s],
  'write-before-start': [ADDRESS, /out of bounds: .* offset -4 .*thread \(63,/s],
  'misaligned-global': [ALIGNMENT, /global address .* multiple of 8.*thread \(5,/s],
  'shared-past-end': [ADDRESS, /offset 256 of the block's 256 bytes of shared memory.*thread \(63,/s],
  'misaligned-shared': [ALIGNMENT, /shared address .* multiple of 4.*thread \(5,/s],
  'local-past-end': [ADDRESS, /out of bounds: local address 256/],
  'read-after-write': [FAILURE, /shared-memory race/],
  'write-after-read': [FAILURE, /shared-memory race/],
  'write-after-write': [FAILURE, /shared-memory race: .* is written here and was written by warp/],
  'lane-race': [FAILURE, /shared-memory race: .* another lane, with no __syncwarp/],
  'global-race': [FAILURE, /global-memory race: .* another warp/],
  'block-race': [FAILURE, /global-memory race: .* written here and was read .* another block/],
  'narrow-barrier': [FAILURE, /shared-memory race/],
  'async-copy-wait': [FAILURE, /missing wait: .* cp\.async/],
  'async-copy-barrier': [FAILURE, /missing wait: .* cp\.async/],
  'barrier-deadlock': [HANG, /deadlock.*warp 0 .* at a barrier.*warp 1 .* at a barrier/s],
  'divergent-barrier': [HANG, /deadlock: lanes 0xaaaaaaaa/],
  'endless-spin': [HANG, /deadlock: this thread spins.*thread \(32,/s],
  trap: [FAILURE, /trap.*thread \(5,/s],
  assertion: ['cudaErrorAssert', /assertion '!faulty .* failed at .*faults\.cu.*thread \(5,/s],
  'unknown-instruction': ['cudaErrorNotSupported', /instruction 'pmevent'/, /PTX line \d+\n {2}in kernel .*unknown/],
  'use-after-free': [ADDRESS, /use after free/],
  'host-touch': [ADDRESS, /host code touched device memory/, /at 0x[\da-f]+/],
  'host-pointer': [ADDRESS, /not device memory/],
  'other-device': [ADDRESS, /belongs to device 0, and this is device 1/],
  'stream-wait': ['wrong', /pinned\[0\]/, /at line/],
  'staging-reuse': ['wrong', /download\(value/, /at line/],
  'event-wait': ['wrong', /download\(out/, /at line/],
};

const HOPPER: Faults = {
  'barrier-init': [FAILURE, /shared-memory race/],
  'load-wait': [FAILURE, /missing wait: .* TMA load/],
  'too-few-bytes': [FAILURE, /more bytes arrive than the phase expects/],
  'too-many-bytes': [HANG, /deadlock.*awaits 0 of 1 arrivals and 16 bytes/s],
  'wrong-parity': [FAILURE, /missing wait: .* TMA load/],
  'wgmma-fence': [FAILURE, /missing wgmma\.fence/],
  'accumulator-wait': [FAILURE, /missing wait: an accumulator is read/],
  'stage-release': [FAILURE, /missing wait: .* is written here and was read by a wgmma/],
  'operand-fence': [FAILURE, /missing fence\.proxy\.async: .* written by warp/],
  'async-copy-fence': [FAILURE, /missing fence\.proxy\.async: .* written by a cp\.async/],
  'store-fence': [FAILURE, /missing fence\.proxy\.async/],
  'staging-reuse': [FAILURE, /missing wait: .* was read by a TMA store/],
  'exit-during-store': [FAILURE, /exits while a TMA store/],
  'exit-during-load': [FAILURE, /exits with a TMA load in flight/],
  'register-pool': [HANG, /deadlock.*waits for the register pool/s],
  'peer-exited': [ADDRESS, /use after free: the block/],
  'peer-race': [FAILURE, /shared-memory race/],
  'relaxed-arrival': [FAILURE, /shared-memory race/],
};

describe.each([
  { source: 'faults.cu', architecture: '80', profile: 'sm_80', faults: GENERAL, others: [] },
  { source: 'hopper_faults.cu', architecture: '90a', profile: 'sm_90', faults: HOPPER, others: ['tensor-map-limits'] },
])('$source', ({ source, architecture, profile, faults, others }) => {
  let program: string;
  beforeAll(async () => {
    program = await buildProgram(`programs/${source}`, [architecture]);
  });
  const run = (args: string[], seed = 1) =>
    runProgram(program, args, profile, {
      HALFCORE_SIM_SEED: `${seed}`,
      HALFCORE_SIM_DEVICES: '2',
      HALFCORE_SIM_ALL_RACES: NEED_ALL_RACES.includes(args[0]) ? '1' : '0',
    });

  test('every case is listed here', () => {
    expect(casesOf(program)).toEqual([...Object.keys(faults), ...others]);
  });

  test.each(Object.entries(faults))('%s is caught, and its twin passes, under any seed', (name, expected) => {
    const [error, message, place = IN_KERNEL] = expected;
    for (const seed of [1, 2, 3, 4]) {
      expect(run([name], seed)).toEqual({ status: 0, stdout: 'passed\n', stderr: '' });
      const { stdout } = run([name, 'faulty'], seed);
      expect(stdout.split(/\s/)[0]).toBe(error);
      expect(stdout).toMatch(message);
      expect(stdout).toMatch(place);
    }
  });

  for (const name of others) test(name, () => expect(run([name]).stdout).toBe('passed\n'));
});
