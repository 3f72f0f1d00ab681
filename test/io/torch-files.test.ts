import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { runProgram } from '../support/child.ts';
import { onCuda } from '../support/device.ts';
import { expectRejection, expectValues } from '../support/expect.ts';
import { contentsOf, TORCH_FILES, TRAINING_STATE } from './torch/state.ts';

describe.each(TORCH_FILES.map((url) => [url.pathname.split('/').at(-1), url]))('%s', (_, url) => {
  test('loads from its path and from its bytes', async () => {
    for (const source of [url, readFileSync(url)]) expect(contentsOf(await hc.io.load(source))).toEqual(TRAINING_STATE);
    expect(await hc.io.metadata(url)).toEqual({});
  });

  test('keeps views of one storage together, and each alive by itself', async () => {
    const loaded = await hc.io.load(url);
    loaded['views.1'].assign(-1);
    loaded['views.1'].dispose();
    expectValues(loaded['views.0'], [13, 17, 21, 15, 19, -1]);
  });

  test('is named as cut, and as no checkpoint', async () => {
    await expectRejection(hc.io.load(readFileSync(url).subarray(0, -30)), 'FORMAT', 'truncated');
    await expectRejection(hc.io.loadCheckpoint(url, {}), 'FORMAT', "io.load reads PyTorch's files");
  });
});

describe('a pickle', () => {
  const text = (value: string) => `\x8c${String.fromCharCode(value.length)}${value}`;
  const storage = `(${text('storage')}ctorch\nFloatStorage\n${text('0')}${text('cpu')}K\x02NtQ`;
  const tensor = (offset: string, shape: string, strides: string) =>
    `ctorch._utils\n_rebuild_tensor_v2\n(${storage}${offset}(${shape}t(${strides}t\x89NtR`;
  const scalar = tensor('K\x00', '', '');

  /** A file in the legacy format, with one storage of two zeros. */
  function legacy(object: string): Buffer {
    const keys = object.includes('storage') ? `](${text('0')}e` : ']';
    const pickles = ['\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19', 'M\xe9\x03', '}', object, keys];
    return Buffer.from(`${pickles.map((body) => `\x80\x02${body}.`).join('')}\x02${'\0'.repeat(15)}`, 'latin1');
  }

  test('of one tensor, or with any key, loads', async () => {
    expect(Object.keys(await hc.io.load(legacy(scalar)))).toEqual(['tensor']);
    expect(Object.keys(await hc.io.load(legacy(`}${text('__proto__')}${scalar}s`)))).toEqual(['__proto__']);
  });

  test('that repeats one element a trillion times takes no memory for them', async () => {
    const { tensor: huge } = await hc.io.load(legacy(tensor('K\x00', 'J\0\0\x10\0J\0\0\x10\0', 'K\x00K\x00')));
    expect(huge.numel).toBe(2 ** 40);
  });

  test.each([
    ['names a function', `cos\ngetcwd\n)R`, "'os.getcwd'"],
    ['names one by its stack', `${text('builtins')}${text('print')}\x93`, "'builtins.print'"],
    ['names what every object has', 'cconstructor\nname\n', "'constructor.name'"],
    ['makes an instance', '(ios\ngetcwd\n', 'opcode 0x69'],
    ['reaches past its storage', tensor('K\x01', 'K\x02', 'K\x01'), 'reaches element 2 of a storage of 2'],
    ['has a negative stride', tensor('K\x01', 'K\x02', 'J\xff\xff\xff\xff'), 'bad strides'],
    ['has nine dims', tensor('K\x00', 'K\x01'.repeat(9), 'K\x01'.repeat(9)), 'bad shape'],
    ['has keys that join alike', `}(${text('a.0')}${scalar}${text('a')}${scalar}\x85u`, "both join to 'a.0'"],
    ['holds itself', ']q\x00h\x00a', /inside itself|too often/],
    ['doubles itself sixty times', `N${'q\x00h\x00\x86'.repeat(60)}`, 'too often'],
    ['is nested a million deep', `N${'\x85'.repeat(1e6)}`, 'nested over 64'],
    ['makes five million dicts', '}'.repeat(5e6), 'the limit'],
  ])('that %s is refused by name', (_, object, cause) => expectRejection(hc.io.load(legacy(object)), 'FORMAT', cause));
});

test.skipIf(onCuda)(
  'seeded mutations of each file load or get a FORMAT error, in a small heap and little memory',
  () => {
    const program = new URL('programs/fuzz.js', import.meta.url);
    const outcome = runProgram(
      program,
      TORCH_FILES.map((url) => fileURLToPath(url)),
      { NODE_OPTIONS: '--max-old-space-size=96' },
    );
    expect(outcome.faults).toEqual([]);
    expect(Math.min(outcome.loaded, outcome.refused)).toBeGreaterThan(1000);
  },
);
