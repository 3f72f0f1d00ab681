import { mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { useFolder } from '../support/files.ts';
import { inChild, output } from './support.ts';

const COUNT = 'hc.zeros([1]); return diagnostics.threadCount()';

/** Defines `workers()`, which reads each of the pool's threads from /proc, and `work()`, which uses them. */
const WATCH = `
  const { readdirSync, readFileSync } = await import('node:fs');
  const { setTimeout: sleep } = await import('node:timers/promises');
  const read = (id, name) => readFileSync('/proc/self/task/' + id + '/' + name, 'utf8');
  const workers = () => readdirSync('/proc/self/task')
    .filter((id) => read(id, 'comm') === 'halfcore\\n')
    .map((id) => read(id, 'status').match(/^(State|.*ctxt_switches):.*/gm).join());
  const work = () => hc.ones([1 << 20]).sum().item();`;

describe('worker threads', () => {
  test('start only when there is work to share', () => {
    const body = `${WATCH} hc.ones([8]).add(1); const before = workers().length; work(); return [before, workers().length]`;
    expect(inChild(body, { env: { HALFCORE_THREADS: '4' } })).toEqual([0, 3]);
  });

  test('sleep when idle, never waking, until there is work again', () => {
    const body = `${WATCH}
      work();
      for (let wait = 0; wait < 100 && !workers().every((worker) => worker.includes('sleeping')); wait++) await sleep(50);
      const asleep = workers();
      await sleep(300);
      const later = workers();
      const sum = work();
      await sleep(300);
      return { asleep, later, sum, woken: workers() };`;
    const { asleep, later, sum, woken } = inChild(body, { env: { HALFCORE_THREADS: '3' } });
    expect(asleep).toEqual([expect.stringContaining('sleeping'), expect.stringContaining('sleeping')]);
    expect(later).toEqual(asleep);
    expect(sum).toBe(2 ** 20);
    expect(woken).not.toEqual(asleep);
  });
});

describe('the default thread count', () => {
  test('follows the affinity mask, unless HALFCORE_THREADS says otherwise', () => {
    const [, firstCpu] = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'));
    const under = ['taskset', '--cpu-list', firstCpu];
    expect(inChild(COUNT, { under })).toBe(1);
    expect(inChild(COUNT, { under, env: { HALFCORE_THREADS: '5' } })).toBe(5);
  });

  test.each(['0', '2.5', 'many', '1025'])('refuses HALFCORE_THREADS=%s', (value) => {
    expect(inChild(COUNT, { env: { HALFCORE_THREADS: value } })).toEqual({
      code: 'ARGUMENT',
      message: expect.stringContaining(`HALFCORE_THREADS must be a whole number from 1 to 1024, got '${value}'`),
    });
  });
});

describe("a container's CPU quota", () => {
  const folder = useFolder();
  const NONE = 1024;
  beforeAll(() => {
    output('c++', '-std=c++20', '-Inative', 'test/cpu/quota.cc', 'build/Release/backend.a', '-o', folder.path('quota'));
  });

  const version1 = (path: string, quota: number) => ({
    [`${path}/cpu.cfs_quota_us`]: `${quota}\n`,
    [`${path}/cpu.cfs_period_us`]: '100000\n',
  });

  test.each([
    ['is read from version 2', '0::/', { 'cpu.max': '400000 100000' }, 4],
    ['rounds up', '0::/', { 'cpu.max': '150000 100000' }, 2],
    ['is at least one CPU', '0::/', { 'cpu.max': '1000 100000' }, 1],
    ['may be unlimited', '0::/job', { 'job/cpu.max': 'max 100000' }, NONE],
    ['is the tightest of the ancestors', '0::/a/b', { 'a/cpu.max': '300 100', 'a/b/cpu.max': '800 100' }, 3],
    ["ignores another group's", '0::/a', { 'b/cpu.max': '100 100' }, NONE],
    ['is found at the root, under a path from outside', '0::/docker/f00', { 'cpu.max': '600 100' }, 6],
    [
      'is read from version 1',
      '3:cpuset:/x\n2:cpu,cpuacct:/job',
      { ...version1('cpu/job', 250000), ...version1('cpu/x', 1) },
      3,
    ],
    ['may be unlimited in version 1', '1:cpu:/', version1('cpu', -1), NONE],
    ['is absent if the files make no sense', '0::/', { 'cpu.max': 'nonsense' }, NONE],
  ])('%s', (name, membership, files, expected) => {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(folder.path(`${name}/${path}`)), { recursive: true });
      folder.write(`${name}/${path}`, text);
    }
    const quota = output(folder.path('quota'), folder.write('membership', `${membership}\n`), folder.path(name));
    expect(Number(quota)).toBe(expected);
  });
});
