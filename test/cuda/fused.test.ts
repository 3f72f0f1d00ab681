import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildProducts } from '../../scripts/build-products.js';
import { findNvcc } from '../../scripts/targets.js';
import { calibratedForms, formsOf } from '../simulator/forms.js';
import { blocksOf, type Card, H100, simulate } from './simulate.ts';

function run(card: Card, ...args: string[]) {
  const sections = simulate('fused.js', card, args);
  return { programs: sections.slice(0, -1), warnings: sections.at(-1).facts.warnings };
}

/** ptxas may fuse any of these with a neighbour, which the simulator would not show. */
const UNROUNDED = /\b(add|sub|mul)(\.ftz)?\.f32\b/;

test.each([
  ['sm_75', 'sm_75'],
  ['sm_80', 'sm_80'],
  ['sm_90', 'sm_90a'],
  ['sm_120', 'sm_120'],
])('the PTX for %s rounds explicitly, and assembles with no spills', (profile, architecture) => {
  const folder = mkdtempSync(join(tmpdir(), 'halfcore-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [source, object] = [join(folder, 'fused.ptx'), join(folder, 'fused.cubin')];
  const { programs, warnings } = run({ profile, launchOnly: true }, 'everything');
  expect(warnings).toEqual([]);
  expect(programs.flatMap(({ libraries }) => libraries).length).toBeGreaterThan(35);
  for (const { name, libraries } of programs) {
    for (const { ptx } of libraries) {
      expect(ptx.match(UNROUNDED)?.[0], name).toBeUndefined();
      expect(calibratedForms(), name).toEqual(expect.arrayContaining(formsOf(ptx.replace(/^@\S+/gm, '').split('\n'))));
      writeFileSync(source, ptx);
      const ptxas = join(dirname(findNvcc()), 'ptxas');
      const { status, stderr } = spawnSync(ptxas, ['-v', `-arch=${architecture}`, source, '-o', object], {
        encoding: 'utf8',
      });
      expect(status, `${name}: ${stderr}`).toBe(0);
      expect(stderr, name).toMatch(/ 0 bytes spill stores/);
      expect(stderr, name).not.toMatch(/warning/i);
    }
  }
});

test('the maps round explicitly too', () => {
  const products = buildProducts();
  const isUnrounded = (name: string) =>
    UNROUNDED.test(readFileSync(products.find(({ source }) => source === name).object, 'latin1'));
  expect(['map/dense.cu', 'map/strided.cu', 'softmax/rows.cu'].map(isUnrounded)).toEqual([false, false, true]);
});

test.each(['64', '36', '90', '819'])('halves of %s channels move 16 bytes at a time', (channels) => {
  const { programs } = run(H100, 'channels', channels);
  const accessesOf = (wanted: string) => {
    const { ptx } = programs.find(({ name }) => name === wanted).libraries[0];
    const count = (pattern: RegExp) => ptx.match(pattern)?.length ?? 0;
    return {
      loads: count(/ld\.global\.v4\.b32/g),
      stores: count(/st\.global\.v4\.b32/g),
      single: count(/global\.u16/g),
    };
  };
  // Four channels of a float32 operand are one more load.
  const perChannel = Number(channels) % 4 === 0 ? 2 : 0;
  expect(accessesOf('a bias')).toEqual({ loads: 1 + perChannel, stores: 1, single: 0 });
  expect(accessesOf('batch norm and SiLU')).toEqual({ loads: 1 + 3 * perChannel, stores: 1, single: 0 });
  // A short sum takes two steps at once.
  expect(accessesOf("a bias's gradient")).toEqual({ loads: 4, stores: 2, single: 0 });
  expect(accessesOf("a weight's gradient")).toEqual({ loads: 4, stores: 0, single: 0 });
});

test.each(['3', '21', '90'])('a loss that is summed over %s classes loads 16 bytes at a time', (classes) => {
  const { libraries, launches } = run(H100, 'channels', classes).programs.find(({ name }) => name === 'focal loss');
  expect(launches).toHaveLength(1);
  expect(libraries[0].ptx).toContain('ld.global.v4.b32');
  expect(libraries[0].ptx).not.toContain('ld.global.u16');
});

test('a compiled function loads its kernel once, is captured as one launch, and is profiled with the bytes that it moves', () => {
  const { programs, warnings } = run({ profile: 'sm_80' }, 'compiled');
  expect(warnings).toEqual([]);
  const [image, row, sums] = [1024 * 72 * 2, 72 * 2, 72 * 4];
  const bytesOf = (wanted: string) => {
    const [, recorded, replayed, profiled] = programs.filter(({ name }) => name.startsWith(wanted));
    expect(
      [recorded, replayed, profiled].map(({ libraries }) => libraries.length),
      wanted,
    ).toEqual([1, 0, 0]);
    expect([replayed.launches.length, profiled.facts.launches.length], wanted).toEqual([1, 1]);
    const { globalLoadBytes, globalStoreBytes } = replayed.launches[0].counters;
    const arrivalBytes = wanted === 'a sum' ? 4 * blocksOf(replayed.launches[0]) : 0;
    return {
      profiled: profiled.facts.launches[0].bytes,
      loaded: globalLoadBytes,
      stored: globalStoreBytes - arrivalBytes,
    };
  };
  expect(bytesOf('a chain')).toEqual({ profiled: 3 * image, loaded: 2 * image, stored: image });
  // Its partial sums are written and read too.
  const sum = bytesOf('a sum');
  expect(sum.stored).toBeGreaterThan(2 * sums);
  expect(sum.profiled).toBe(2 * image + sums + 2 * (sum.stored - sums));
  // What is loaded again comes from the cache.
  expect(bytesOf('a broadcast').profiled).toBe(3 * image + row);
});

test('a large map with nothing to fuse still gets a kernel that moves 16 bytes', () => {
  const [eager, , , profiled] = run(H100, 'lone').programs;
  expect(eager.notes).toEqual(['fused.map']);
  expect(profiled.facts.launches.map(({ kernel }) => kernel)).toEqual(['fused.map']);
  expect(eager.libraries[0].ptx).toContain('st.global.v4.b32');
});

test('programs that differ in sizes, addresses, numbers and coefficients share a kernel', () => {
  const { programs } = run(H100, 'sizes');
  expect(programs.map(({ notes, libraries }) => [notes, libraries.length])).toEqual([
    [['fused.map'], 1],
    [['fused.map'], 0],
  ]);
});

test('a program whose count passes 32 bits runs unfused, with a warning', () => {
  const { programs, warnings } = run(H100, 'huge');
  // Its map then runs in two halves.
  expect(programs.map(({ launches }) => launches.length)).toEqual([2, 1, 1]);
  expect(warnings).toEqual([expect.stringContaining('2^31')]);
});

test('if the driver refuses the PTX, there is one warning with its reason, and the same bits', () => {
  const [compiled, refused] = ['0', '1'].map((setting) =>
    run({ profile: 'sm_80', settings: { CUDA_DISABLE_PTX_JIT: setting } }, 'bits'),
  );
  const areFused = ({ programs }) => new Set(programs.map(({ notes }) => notes[0].startsWith('fused.')));
  expect([areFused(compiled), areFused(refused)]).toEqual([new Set([true]), new Set([false])]);
  expect(compiled.warnings).toEqual([]);
  expect(refused.warnings).toEqual([expect.stringMatching(/driver refused.*cudaErrorJitCompilationDisabled/)]);
  for (const { name, facts } of [...compiled.programs, ...refused.programs])
    expect(facts.got, name).toEqual(facts.wanted);
});
