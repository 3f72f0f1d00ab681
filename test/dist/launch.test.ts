import { spawnSync } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root } from '../../scripts/commands.js';
import { useFolder } from '../support/files.ts';
import { JOBS, mpirun, rankProgram, withLibrary } from './mpirun.ts';

const PAIR = JOBS[0];

describe('a rank that stops', () => {
  test.each([
    ['throw', [/rank 1 of 2, on .*, is exiting with code 1/, /add: shapes \[2\] and \[3\] do not broadcast/]],
    ['kill', [/rank 1 .* exited on signal 9/]],
    ['finish', [/rank 0 is in the forward of synchronised norm 'stem.1'.*; rank 1 is in its exit/, /code: 'COMM'/]],
  ])('by %s ends the job within seconds, and is named', (way, mentions) => {
    const { status, output, endedAt } = mpirun(PAIR, [rankProgram('failing'), way]);
    expect(status, output).not.toBe(0);
    for (const mention of mentions) expect(output).toMatch(mention);
    expect(endedAt - Number(/stopping at (\d+)/.exec(output)[1])).toBeLessThan(20_000);
  });

  test('at the end of its work waits for a rank that has more to do alone', () => {
    const code = "if (hc.dist.init().rank === 0) setTimeout(() => console.log('evaluated'), 300);";
    expect(mpirun(PAIR, withLibrary(code))).toMatchObject({ status: 0, output: 'evaluated\n' });
  });
});

describe('starting', () => {
  const folder = useFolder();
  const runAlone = (args: string[], variables = {}) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, args, {
      env: { ...process.env, ...variables },
      encoding: 'utf8',
    });
    return { status, output: stdout + stderr };
  };

  test('without the comm module, one process works, and under a launcher init says what to install', () => {
    for (const name of ['dist', 'package.json']) cpSync(join(root, name), folder.path(name), { recursive: true });
    for (const name of ['build', 'node_modules']) symlinkSync(join(root, name), folder.path(name));
    const args = withLibrary(
      'hc.dist.init(); console.log(hc.dist.allReduce(hc.tensor(2)).item())',
      folder.path('dist/index.js'),
    );
    const onCpu = { HALFCORE_DEVICE: 'cpu' };
    expect(runAlone(args, onCpu)).toEqual({ status: 0, output: '2\n' });
    for (const { status, output } of [mpirun(PAIR, args, onCpu), runAlone(args, { SLURM_STEP_NUM_TASKS: '4' })]) {
      expect(status).toBe(1);
      expect(output).toMatch(/the comm module is not built. Install MPI .*libopenmpi-dev.*npm rebuild halfcore/);
    }
  });

  test('a Slurm batch script, or a step of one task, is a world of one', () => {
    const variables = { SLURM_NTASKS: '4', SLURM_PROCID: '0', SLURM_STEP_NUM_TASKS: '1' };
    expect(runAlone(withLibrary('console.log(hc.dist.init().worldSize)'), variables)).toEqual({
      status: 0,
      output: '1\n',
    });
  });

  test.each([
    ['hc.dist.replicate(new hc.nn.Linear(1, 1))', { PMI_SIZE: '2' }, /PMI_SIZE is set\); call dist.init\(\) first/],
    ['hc.dist.init()', { RANK: '0', WORLD_SIZE: '2' }, /as torchrun sets it, but halfcore needs mpirun or srun/],
  ])('%s under %o refuses to go on alone', (code, variables, mention) => {
    expect(runAlone(withLibrary(code), variables)).toEqual({ status: 1, output: expect.stringMatching(mention) });
  });

  test('a worker thread cannot join', () => {
    const code = `
      import { Worker } from 'node:worker_threads';
      new Worker("import('halfcore').then((hc) => hc.dist.init())", { eval: true, execArgv: [] });`;
    const output = expect.stringMatching('only the main thread can join a job');
    expect(runAlone(withLibrary(code), { PMI_SIZE: '2' })).toEqual({ status: 1, output });
  });

  test('a launcher whose processes MPI does not connect is an error', () => {
    const { status, output } = mpirun(
      { ...PAIR, ranks: 1 },
      withLibrary("process.env.OMPI_COMM_WORLD_SIZE = '4'; hc.dist.init()"),
    );
    expect(status).toBe(1);
    expect(output).toMatch('says that there are 4 processes, but MPI connected 1');
  });

  test('ranks on the same cores divide them, unless they have chosen a thread count', () => {
    const code = `
      import { threadCount } from '#diagnostics';
      const [before, chooses] = [threadCount(), process.env.OMPI_COMM_WORLD_RANK === '1'];
      if (chooses) hc.setNumThreads(3);
      hc.dist.init();
      console.log(threadCount() === (chooses ? 3 : Math.max(1, before >> 1)));`;
    expect(mpirun(PAIR, withLibrary(code), { HALFCORE_THREADS: '' })).toMatchObject({
      status: 0,
      output: 'true\ntrue\n',
    });
  });
});
