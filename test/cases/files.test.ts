import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectSameBits, expectValues } from '../support/expect.ts';
import { safetensorsBytes, useFolder } from '../support/files.ts';
import { parameter } from '../support/tensors.ts';

const folder = useFolder();

test('a file whose data is not aligned', async () => {
  const entries = {
    half: { dtype: 'F16', shape: [1], data_offsets: [0, 2] },
    wide: { dtype: 'F32', shape: [2], data_offsets: [2, 10] },
  };
  const text = JSON.stringify(entries);
  const header = text.padEnd(Math.ceil(text.length / 8) * 8 + 1);
  const data = [Uint16Array.of(0x3c00), Float32Array.of(1.5, -2)];
  const { half, wide } = await hc.io.load(folder.write('unaligned', safetensorsBytes(header, ...data)));
  expect([half.dtype, wide.dtype]).toEqual(['float16', 'float32']);
  expectValues(half, 1);
  expectValues(wide, [1.5, -2]);
});

test('empty and 0-d tensors survive a round trip', async () => {
  const saved = { rows: hc.zeros([0, 4]), flat: hc.zeros([0]), count: hc.tensor(7, { dtype: 'int64' }) };
  await hc.io.save(folder.path('empty'), saved);
  const loaded = await hc.io.load(folder.path('empty'));
  for (const [name, tensor] of Object.entries(saved)) expectSameBits(loaded[name], tensor, name);
  expect([loaded.count.shape, loaded.count.data()]).toEqual([[], BigInt64Array.of(7n)]);
});

test.each(['encoder', 'decoder'])('tied weights load from a file that holds only the %s', async (name) => {
  class Tied extends hc.nn.Module {
    encoder = parameter([0, 0]);
    decoder = this.encoder;
  }
  await hc.io.save(folder.path(name), { [name]: hc.tensor([3, 4]) });
  const model = new Tied();
  expect(model.loadStateDict(await hc.io.load(folder.path(name)))).toEqual({ missing: [], unexpected: [] });
  expect(model.decoder).toBe(model.encoder);
  expectValues(model.decoder, [3, 4]);
});
