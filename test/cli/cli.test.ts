import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { device, onCuda, simulated } from '../support/device.ts';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const manifest = JSON.parse(readFileSync(path('../../package.json'), 'utf8'));

function halfcore(args: string[], { PLANTED_FAMILY, ...env }: Record<string, string> = {}) {
  const preload = PLANTED_FAMILY ? ['--import', path('planted-fault.js')] : [];
  const options = { encoding: 'utf8', env: { ...process.env, PLANTED_FAMILY, ...env } } as const;
  const result = spawnSync(process.execPath, [...preload, path(`../../${manifest.bin.halfcore}`), ...args], options);
  return { ...result, json: () => JSON.parse(result.stdout) };
}

test.each([[[]], [['info']], [['check']], [['bench']]])('%j has help', (args) => {
  const { status, stdout } = halfcore([...args, '--help']);
  expect(status).toBe(0);
  expect(stdout).toMatch(new RegExp(`^Usage: halfcore ${args[0] ?? '<command>'}.*exit status`, 's'));
});

test.each([
  [[], 'Name a command'],
  [['inf'], "no command 'inf'"],
  [['info', '--verbose'], '--verbose'],
  [['info', 'cpu'], "does not take 'cpu'"],
  [['check', 'fft'], "Nothing matches 'fft'"],
])('%j is a mistake in the command line', (args, cause) => {
  expect(halfcore(args)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(cause) });
});

describe('info', () => {
  test('shows versions, the instruction set, threads and the device', () => {
    const result = halfcore(['info', '--json'], { HALFCORE_CPU: 'portable', HALFCORE_THREADS: '3' });
    expect(result.status).toBe(0);
    const cpu = { instructionSet: 'portable', threads: 3 };
    expect(result.json()).toMatchObject({ halfcore: manifest.version, node: process.versions.node, cpu, device });
  });

  const gpuRows = () => halfcore(['info']).stdout.match(/^(GPU|Simulator|No CUDA)(?= +\S)/gm);

  test('shows a GPU, or the reason that there is none', () => {
    expect(gpuRows()).not.toBeNull();
  });

  test.runIf(onCuda)('lists the GPU, and never calls the simulator one', () => {
    expect(halfcore(['info', '--json']).json().gpus[0]).toMatchObject({ device: 'cuda:0', simulated });
    expect(gpuRows()[0]).toBe(simulated ? 'Simulator' : 'GPU');
  });

  test('fails, and still reports, if the device is not there', () => {
    const result = halfcore(['info', '--json', '--device', 'cuda:99']);
    expect(result.status).toBe(1);
    expect(result.json()).toMatchObject({ device: null, error: expect.stringContaining("'cuda:99' is not available") });
  });
});

describe('check', () => {
  test('passes', () => {
    const result = halfcore(['check', '--json']);
    expect(result.json().findings.filter(({ fault }) => fault !== null)).toEqual([]);
    expect(result.json().findings.length).toBeGreaterThan(40);
    expect(result.status).toBe(0);
  });

  // The families are planted in the layer that both devices share.
  test.skipIf(simulated).each([
    ['matmul', 'matmul'],
    ['conv', 'conv'],
    ['normBackward', 'batch norm'],
    ['nms', 'nms'],
    ['scatter', 'indexing'],
    ['update', 'optimizer'],
    // Replays do not pass that layer, so they differ from the eager steps.
    ['update', 'compiled step'],
  ])('catches a fault in the %s family', (family, row) => {
    const { status, stdout } = halfcore(['check', row], { PLANTED_FAMILY: family });
    expect(stdout).toMatch(/FAILED.*\n0 passed, [1-9]\d* failed/s);
    expect(status).toBe(1);
  });
});

describe('bench', () => {
  test.runIf(simulated)('refuses the simulator', () => {
    expect(halfcore(['bench'])).toMatchObject({ status: 1, stderr: expect.stringContaining('nothing about time') });
  });

  test.skipIf(simulated)('reports the rows asked for', () => {
    const result = halfcore(['bench', '--json', 'depthwise']);
    expect(result.status).toBe(0);
    const row = { name: 'conv depthwise', ms: expect.any(Number), rate: expect.objectContaining({ unit: 'GB/s' }) };
    expect(result.json().rows).toMatchObject([row, row, row]);
  });

  test.skipIf(simulated)('does not time a wrong kernel', () => {
    const result = halfcore(['bench', '--json', 'matmul'], { PLANTED_FAMILY: 'matmul' });
    expect(result.status).toBe(1);
    expect(result.json().error).toMatch(/not timed.*matmul, float16/s);
  });
});
