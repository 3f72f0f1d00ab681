import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, lstatSync, mkdirSync, readdirSync, statSync, symlinkSync, truncateSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { device, FLOATS } from '../support/device.ts';
import { expectRejection, expectSameBits, expectValues } from '../support/expect.ts';
import { lengthPrefix, readSafetensors, safetensorsBytes, useFolder } from '../support/files.ts';
import { float16 } from '../support/tensors.ts';

const folder = useFolder();
const entry = (dtype: string, shape: number[], ...offsets: number[]) => ({ dtype, shape, data_offsets: offsets });
const bytes = (count: number) => new Uint8Array(count);

describe('save and load', () => {
  test('keep every dtype, and write views in logical order', async () => {
    const dtypes = [...FLOATS, 'int32', 'int64', 'uint8', 'bool'];
    const view = (dtype: string) => hc.arange(0, 12).to(dtype).reshape([4, 3]).slice(0, 1).transpose(0, 1);
    const saved = Object.fromEntries(dtypes.map((dtype) => [dtype, view(dtype)]));
    await hc.io.save(folder.path('all'), saved);
    const { header } = readSafetensors(folder.path('all'));
    expect(dtypes.map((dtype) => header[dtype].dtype)).toEqual(['F16', 'BF16', 'F32', 'I32', 'I64', 'U8', 'BOOL']);
    for (const options of [undefined, { device: 'cpu' }]) {
      const loaded = await hc.io.load(folder.path('all'), options);
      expect(Object.keys(loaded).sort()).toEqual(dtypes.toSorted());
      for (const dtype of dtypes) expectSameBits(loaded[dtype], saved[dtype]);
      expect(loaded.bool.device).toBe(options?.device ?? device);
    }
  });

  test('keep metadata and any name', async () => {
    const names = ['__proto__', 'constructor', 'größe.重み.🙂', 'a"b\\c', ''];
    const metadata = { größe: '🙂', format: 'pt' };
    await hc.io.save(folder.path('names'), Object.fromEntries(names.map((name, n) => [name, float16(n)])), {
      metadata,
    });
    const loaded = Object.entries(await hc.io.load(folder.path('names')));
    expect(loaded.sort((a, b) => a[1].item() - b[1].item()).map(([name]) => name)).toEqual(names);
    expect({ ...(await hc.io.metadata(folder.path('names'))) }).toEqual(metadata);
  });

  test('load F64 as float32, and entries in any order', async () => {
    const header = { later: entry('F64', [1], 8, 16), earlier: entry('F64', [1], 0, 8) };
    const path = folder.write('doubles', safetensorsBytes(header, Float64Array.of(0.1, 1e300)));
    const { earlier, later } = await hc.io.load(path);
    expect([earlier.dtype, earlier.item(), later.item()]).toEqual(['float32', Math.fround(0.1), Infinity]);
    expect({ ...(await hc.io.metadata(path)) }).toEqual({});
  });

  test.each([
    ['I8', Int8Array.of(-128, 127), 'int32', [-128, 127]],
    ['I16', Int16Array.of(-32768, 5), 'int32', [-32768, 5]],
    ['U16', Uint16Array.of(65535, 1), 'int32', [65535, 1]],
    ['U32', Uint32Array.of(2 ** 32 - 1, 1), 'int64', [2n ** 32n - 1n, 1n]],
    ['U64', BigUint64Array.of(2n ** 63n - 1n), 'int64', [2n ** 63n - 1n]],
    ['F8_E4M3', Uint8Array.of(0x7e, 0x81, 0x7f), 'float16', [448, -(2 ** -9), Number.NaN]],
    ['F8_E5M2', Uint8Array.of(0x7b, 0x01, 0xfc), 'float16', [57344, 2 ** -16, -Infinity]],
    ['F8_E4M3FNUZ', Uint8Array.of(0x7f, 0x80), 'float16', [240, Number.NaN]],
    ['F8_E5M2FNUZ', Uint8Array.of(0x7f, 0x01), 'float16', [57344, 2 ** -17]],
    ['F8_E8M0', Uint8Array.of(0, 127, 254), 'float32', [2 ** -127, 1, 2 ** 127]],
  ])('load %s exactly', async (code, stored, dtype, values) => {
    const { x } = await hc.io.load(safetensorsBytes({ x: entry(code, [stored.length], 0, stored.byteLength) }, stored));
    expect([x.dtype, x.toArray()]).toEqual([dtype, values]);
  });

  test('refuse a U64 that int64 cannot hold', () => {
    const file = safetensorsBytes({ x: entry('U64', [1], 0, 8) }, BigUint64Array.of(2n ** 63n));
    return expectRejection(hc.io.load(file), 'FORMAT', "'x'", 'too large for int64');
  });

  test('load bytes at any alignment, and an ArrayBuffer', async () => {
    const file = safetensorsBytes({ __metadata__: { a: 'b' }, x: entry('F64', [1], 0, 8) }, Float64Array.of(0.5));
    for (const source of [Buffer.concat([bytes(3), file]).subarray(3), Uint8Array.from(file).buffer]) {
      expectValues((await hc.io.load(source)).x, 0.5);
      expect({ ...(await hc.io.metadata(source)) }).toEqual({ a: 'b' });
    }
    await expectRejection(hc.io.load(file.subarray(0, -1)), 'FORMAT', 'the buffer is truncated');
  });

  test('give the metadata of a valid file whose tensors cannot load', async () => {
    const header = { __metadata__: { a: 'b' }, x: entry('F4', [2], 0, 1), y: entry('U8', Array(9).fill(1), 1, 2) };
    expect({ ...(await hc.io.metadata(safetensorsBytes(header, bytes(2)))) }).toEqual({ a: 'b' });
  });

  test('load any byte but 0 of a bool as true', async () => {
    const path = folder.write('bools', safetensorsBytes({ x: entry('BOOL', [3], 0, 3) }, Uint8Array.of(0, 1, 7)));
    expectValues((await hc.io.load(path)).x.sum(), 2);
  });

  test('hold the values as of the call', async () => {
    const [changed, freed] = [hc.tensor([1, 2]), hc.tensor([3])];
    const saving = hc.io.save(folder.path('snapshot'), { changed, freed });
    changed.assign(hc.zeros([2]));
    freed.dispose();
    await saving;
    const loaded = await hc.io.load(folder.path('snapshot'));
    expectValues(loaded.changed, [1, 2]);
    expectValues(loaded.freed, 3);
  });

  test('leave one whole file when two saves race', async () => {
    await Promise.all([1, 2].map((value) => hc.io.save(folder.path('race'), { x: hc.full([value * 50_000], value) })));
    const { x } = await hc.io.load(folder.path('race'));
    expect(new Set(x.data())).toEqual(new Set([x.numel / 50_000]));
  });

  test.each([
    ['a value that is no tensor', { x: [1] }, {}],
    ['the reserved name', { __metadata__: hc.ones([1]) }, {}],
    ['metadata that is not text', {}, { metadata: { step: 1 } }],
    ['an unknown option', {}, { meta: {} }],
  ])('refuse %s', (_, tensors, options) =>
    expectRejection(hc.io.save(folder.path('refused'), tensors, options), 'ARGUMENT'),
  );

  test('name a file or folder that is not there, and a folder in place of a file', async () => {
    await expectRejection(hc.io.load(folder.path('absent')), 'ARGUMENT', folder.path('absent'), 'ENOENT');
    await expectRejection(hc.io.save(folder.path('absent/x'), {}), 'ARGUMENT', folder.path('absent/x'), 'ENOENT');
    await expectRejection(hc.io.load(folder.path('')), undefined, 'not a regular file');
    await expectRejection(hc.io.save(folder.path(''), {}), 'ARGUMENT', 'not a regular file');
  });

  test('replace the file behind a link, and keep its permissions', async () => {
    chmodSync(folder.write('private', ''), 0o600);
    symlinkSync(folder.path('private'), folder.path('latest'));
    await hc.io.save(folder.path('latest'), { x: hc.tensor(4) });
    expectValues((await hc.io.load(folder.path('private'))).x, 4);
    expect([lstatSync(folder.path('latest')).isSymbolicLink(), statSync(folder.path('private')).mode & 0o777]).toEqual([
      true,
      0o600,
    ]);
  });

  test('free what was loaded when memory runs out', async () => {
    const zeros = (count: number) => hc.tensor(bytes(count), { device: 'cpu' });
    await hc.io.save(folder.path('big'), { small: zeros(2 ** 16), large: zeros(2 ** 22) });
    hc.emptyCache();
    const before = hc.memoryStats().liveBytes;
    hc.setMemoryLimit(before + 2 ** 20);
    const loading = hc.io.load(folder.path('big')).finally(() => hc.setMemoryLimit(Infinity));
    await expectRejection(loading, 'OUT_OF_MEMORY', 'io.load');
    expect(hc.memoryStats().liveBytes).toBeLessThanOrEqual(before);
  });
});

describe('a bad file gets a FORMAT error that names the cause, before any allocation', () => {
  const whole = safetensorsBytes({ x: entry('F32', [4], 0, 16) }, bytes(16));
  const lfsPointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 46807446\n`;
  const empty = JSON.stringify(entry('U8', [0], 0, 0));
  const one = (x: unknown, length = 8) => safetensorsBytes({ x }, bytes(length));

  async function expectRefusal(path: string, cause: RegExp): Promise<void> {
    hc.resetPeakMemory();
    const before = hc.memoryStats().peakBytes;
    await expectRejection(hc.io.load(path), 'FORMAT', cause, path);
    expect(hc.memoryStats().peakBytes).toBe(before);
  }

  test.each([
    ['empty', bytes(0), /truncated|empty|short/],
    ['cut in its length', whole.subarray(0, 5), /truncated|short/],
    ['cut in its header', whole.subarray(0, 20), /truncated/],
    ['cut in its data', whole.subarray(0, -1), /truncated|end/],
    ['with a header length of 2^63', Buffer.concat([lengthPrefix(2n ** 63n), whole]), /header/],
    [
      'with overlapping offsets',
      safetensorsBytes({ a: entry('U8', [6], 0, 6), b: entry('U8', [4], 4, 8) }, bytes(8)),
      /overlap/,
    ],
    ['with a terabyte past the end', one(entry('U8', [2 ** 40], 0, 2 ** 40)), /truncated|end/],
    ['with reversed offsets', one(entry('U8', [8], 8, 0)), /offsets|bytes/],
    ['with a shape that its bytes do not fill', one(entry('F32', [2 ** 30], 0, 8)), /shape|bytes/],
    ['with a negative shape', one(entry('U8', [-2, -4], 0, 8)), /shape/],
    ['with too many dims', one(entry('U8', [...Array(8).fill(1), 8], 0, 8)), /shape|dim/],
    ['with an unsupported dtype', one(entry('C64', [1], 0, 8)), /C64/],
    ['with a name used twice', safetensorsBytes(`{"x": ${empty}, "\\u0078": ${empty}}`), /'x' twice/],
    ['with a dtype from the prototype', one(entry('constructor', [8], 0, 8)), /constructor/],
    ['with a null entry', one(null), /\bx\b/],
    ['whose header is not JSON', safetensorsBytes('{"x": nonsense}'), /JSON/],
    ['whose header is a list', safetensorsBytes('[]'), /header/],
    [
      'that is a cut zip archive',
      Buffer.from('PK\x03\x04\0\0\x08\x08\0\0archive/data.pkl', 'latin1'),
      /truncated.*zip/,
    ],
    ['that is a cut pickle', Buffer.from('\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.', 'latin1'), /pickle/],
    ['that is a web page', '<!DOCTYPE html>\n<title>Sign in</title>', /web page/],
    ['that is compressed', gzipSync(whole), /gzip/],
    ['with fractional offsets', one(entry('U8', [4], 0.5, 4.5)), /offsets/],
    ['with a number in its metadata', safetensorsBytes({ __metadata__: { step: 1 } }), /metadata/],
    ['that is a Git LFS pointer', lfsPointer, /Git LFS/],
  ])('a file %s', (_, content, cause) => expectRefusal(folder.write('input', content), cause));

  test('a file with a header over 100 MB', () => {
    const path = folder.write('input', Buffer.concat([lengthPrefix(110e6), Buffer.from('{')]));
    truncateSync(path, 111e6);
    return expectRefusal(path, /100 ?MB/);
  });
});

describe('the previous file stays whole', () => {
  const saver = fileURLToPath(new URL('programs/save.js', import.meta.url));
  const env = { ...process.env, HALFCORE_DEVICE: 'cpu' };

  async function previousFile(name: string): Promise<string> {
    mkdirSync(folder.path(name));
    await hc.io.save(folder.path(`${name}/weights`), { x: hc.tensor([1]) });
    return folder.path(`${name}/weights`);
  }

  test('when a save runs out of room', async () => {
    const path = await previousFile('full');
    // A limit on file size fails a write part-way, as a full disk does.
    const limited = ['-c', 'trap "" XFSZ; ulimit -f 64; exec "$@"', 'sh', process.execPath, saver, path];
    const { status, stderr } = spawnSync('sh', limited, { env, encoding: 'utf8' });
    expect([status, stderr]).toEqual([1, expect.stringContaining('EFBIG')]);
    expectValues((await hc.io.load(path)).x, 1);
    expect(readdirSync(folder.path('full'))).toEqual(['weights']);
  });

  test('when a save is killed', async () => {
    const path = await previousFile('killed');
    const child = spawn(process.execPath, [saver, path], { env, stdio: 'inherit' });
    const exit = once(child, 'exit');
    const sizes = () =>
      readdirSync(folder.path('killed')).map(
        (name) => statSync(folder.path(`killed/${name}`), { throwIfNoEntry: false })?.size,
      );
    while (child.exitCode === null && !sizes().some((size) => size > 1000)) await sleep(1);
    child.kill('SIGKILL');
    expect((await exit)[1]).toBe('SIGKILL');
    // On a slow poll a save may have finished, and then the file is the whole new one.
    const { x } = await hc.io.load(path, { device: 'cpu' });
    expect([1, 2 * 2 ** 24]).toContain(x.sum().item());
  });
});
