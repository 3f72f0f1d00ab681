import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const BENCHMARK = fileURLToPath(new URL('../../compiled/bench/main.js', import.meta.url));
const H100 = { HALFCORE_SIM: 'sm_90', HALFCORE_SIM_SMS: '132', HALFCORE_SIM_LAUNCH_ONLY: '1' };

const steps = (env: Record<string, string>, rows: string) =>
  spawnSync(process.execPath, [BENCHMARK, 'steps', '--rows', rows], { env, encoding: 'utf8' });

test('`bench steps` counts a step eager and compiled', () => {
  const { status, stdout, stderr } = steps(H100, 'inference');
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  const launches = (mode: string) => Number(new RegExp(`\\| ${mode} \\| (\\d+)`).exec(stdout)[1]);
  // ResNet-50 has 53 convolutions, and eagerly each one's norm is a launch too.
  expect(launches('eager')).toBeGreaterThan(2 * 53);
  expect(launches('compiled')).toBeGreaterThan(53);
  expect(launches('compiled')).toBeLessThan(2 * 53);
});

test.each([
  [{ HALFCORE_DEVICE: 'cpu' }, '.', 'HALFCORE_SIM_LAUNCH_ONLY=1'],
  [{ HALFCORE_SIM: 'sm_90' }, '.', 'HALFCORE_SIM_LAUNCH_ONLY=1'],
  [H100, 'VGG', "No step's name matches"],
])('with %j it refuses the rows %s', (env, rows, message) => {
  expect(steps(env, rows)).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
});
