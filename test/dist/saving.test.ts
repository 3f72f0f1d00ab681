import { copyFileSync, readdirSync } from 'node:fs';
import * as hc from 'halfcore';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { readSafetensors, useFolder } from '../support/files.ts';
import { common, JOBS, runScenarios } from './mpirun.ts';
import * as alone from './ranks/saving.js';

const ONE = { rank: 0, worldSize: 1 };
const distinct = (lists: number[][]) => new Set(lists.map(String)).size;

describe('checkpoints and random numbers under dist', () => {
  const folder = useFolder();
  const jobs = {};
  beforeAll(async () => {
    vi.stubEnv('CHECKPOINT_FOLDER', folder.path(''));
    const run = (ranks) => runScenarios({ ranks, route: JOBS[0].route }, 'saving');
    await alone.saved(ONE);
    jobs.first = run(2);
    copyFileSync(folder.path('from-2'), folder.path('earlier'));
    jobs.same = run(2);
    jobs.larger = run(3);
    jobs.single = await alone.resumed(ONE);
    vi.unstubAllEnvs();
  });

  test('ranks draw the same numbers until replicate, and then their own, whatever the seed', () => {
    const { before, order } = alone.firstDraws(ONE);
    const streams = jobs.larger.firstDraws;
    expect(common(streams.map((each) => each.before))).toEqual(before);
    expect(streams[0].after).toEqual(before);
    expect(distinct(streams.map((each) => each.after))).toBe(3);
    const joined = order.flatMap((_, turn) => streams.map((each) => each.order[turn]));
    expect(joined).toEqual(hc.dist.shard(36, { seed: 1 }));
  });

  test("rank 0 writes one file, with a single process's keys, which every rank then sees", async () => {
    expect(readdirSync(folder.path('')).sort()).toEqual(['earlier', 'from-1', 'from-2', 'from-3']);
    const [single, several] = ['from-1', 'from-3'].map((name) => readSafetensors(folder.path(name)).header);
    expect(Object.keys(several)).toEqual(Object.keys(single));
    expect(await hc.io.loadCheckpoint(folder.path('from-3'), {})).toEqual({ step: 2, rank: 0 });
    expect(jobs.larger.saved.map(({ isThere }) => isThere)).toEqual([true, true, true]);
  });

  test('a job of the same size resumes bit for bit, dropout included', () => {
    expect(jobs.same.resumed).toEqual(jobs.first.saved.map(({ isThere, ...result }) => result));
  });

  test('a larger job resumes, and its new rank draws masks of its own', () => {
    const { resumed } = jobs.larger;
    expect(common(resumed.map(({ loaded }) => loaded))).toEqual(jobs.first.saved[0].loaded);
    expect(resumed.slice(0, 2).map(({ mask }) => mask)).toEqual(jobs.first.saved.map(({ mask }) => mask));
    expect(distinct(resumed.map(({ mask }) => mask))).toBe(3);
    expect(common(resumed.map(({ end }) => end))).not.toEqual(resumed[0].loaded);
  });

  test('one process resumes as rank 0', () => {
    const { loaded, mask } = jobs.first.saved[0];
    expect(jobs.single).toMatchObject({ loaded, mask });
  });

  test('a save that fails on rank 0 fails on all', () => {
    const message = expect.stringMatching(/cannot write .*missing\/file: ENOENT.* \(on rank 0\)/);
    expect(common(jobs.larger.unwritable)).toEqual({ code: 'ARGUMENT', message });
  });
});
