import { rmSync, statSync } from 'node:fs';
import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { contentsOf, TRAINING_STATE } from '../io/torch/state.ts';
import { FLOATS } from '../support/device.ts';
import { EXACT, expectArray, expectRejection } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { Random } from '../support/random.ts';
import { toTensor } from '../support/tensors.ts';
import { encode, python, seed } from './python.ts';

const folder = useFolder();
const random = new Random(seed);
const metadata = { format: 'pt', größe: '重み 🙂 "quoted"' };
const byName = (entries) => entries.toSorted(([a], [b]) => (a < b ? -1 : 1));

// Python orders the file by dtype and not by name, and pads a header whose length here changes from run to run.
const ENTRIES = [
  ...FLOATS.map((dtype) => [`größe.重み.🙂.${dtype}`, dtype, random.reals([3, random.integer(1, 9)], dtype)]),
  ['a'.repeat(random.integer(1, 8)), 'uint8', random.integers([7], 0, 255)],
  ['mask', 'bool', random.integers([3], 0, 1)],
  ['__proto__', 'int32', random.integers([2, 1, 2], -1e9, 1e9)],
  ['0-d', 'int64', random.integers([], 2 ** 40, 2 ** 50)],
  ['empty', 'float32', random.integers([0, 4])],
];

test("halfcore loads Python's files", async () => {
  const entries = [...ENTRIES, ['doubles', 'float64', random.reals([5], 'float64')]];
  const sent = entries.map(([name, dtype, array]) => [name, dtype, encode(array)]);
  python('files', 'write', folder.path('theirs'), sent, metadata);
  const loaded = await hc.io.load(folder.path('theirs'));
  expect(Object.keys(loaded)).toHaveLength(entries.length);
  for (const [name, dtype, array] of entries) {
    expect(loaded[name].dtype).toBe(dtype === 'float64' ? 'float32' : dtype);
    expectArray(loaded[name], array, EXACT, name);
  }
  expect({ ...(await hc.io.metadata(folder.path('theirs'))) }).toEqual(metadata);
});

test("Python loads halfcore's files", async () => {
  const tensors = Object.fromEntries(
    ENTRIES.map(([name, dtype, array]) => [name, toTensor(array, dtype, 'transposed')]),
  );
  await hc.io.save(folder.path('ours'), tensors, { metadata });
  const read = python('files', 'read', folder.path('ours'));
  expect([byName(read.entries), read.metadata]).toEqual([byName(ENTRIES), metadata]);
});

test("Python loads halfcore's checkpoints", async () => {
  const model = new hc.nn.Linear(2, 3);
  await hc.io.saveCheckpoint(folder.path('checkpoint'), { model });
  const { entries } = python('files', 'read', folder.path('checkpoint'));
  expect(entries.find(([name]) => name.endsWith('weight'))[2].data).toEqual(Float64Array.from(model.weight.data()));
});

test.each([true, false].flatMap((zipped) => [2, 3, 4, 5].map((protocol) => [zipped, protocol])))(
  'halfcore loads what torch.save writes, zipped: %s, in protocol %i',
  async (zipped, protocol) => {
    python('files', 'write_training_state', folder.path('model.pt'), zipped, protocol);
    expect(contentsOf(await hc.io.load(folder.path('model.pt')))).toEqual(TRAINING_STATE);
  },
);

test('every dtype has the values that PyTorch gives it, in both formats', async () => {
  const eightBit = ['e4m3fn', 'e5m2', 'e4m3fnuz', 'e5m2fnuz', 'e8m0fnu'].map((name) => `float8_${name}`);
  const integers = [8, 16, 32, 64].flatMap((bits) => [`int${bits}`, `uint${bits}`]);
  const names = [...FLOATS, 'float64', 'bool', ...eightBit, ...integers];
  const theirs = python('files', 'write_every_dtype', folder.path(''), names);
  for (const file of ['all.pth', 'all.safetensors']) {
    const loaded = await hc.io.load(folder.path(file));
    for (const [index, name] of names.entries()) {
      const expected = Array.from(theirs[index].data, (value) => (name === 'float64' ? Math.fround(value) : value));
      expect(Array.from(loaded[name].data(), Number), `${name} in ${file}`).toEqual(expected);
    }
  }
});

test('what is no state dict is named', async () => {
  python('files', 'write_refused', folder.path(''));
  const causes = {
    module: /torch.nn.modules.linear.Linear.*state_dict/,
    namespace: /argparse.Namespace/,
    numpy: /numpy.*scalar/,
    sparse: /sparse.*dense/,
    complex: /ComplexFloatStorage.*real/,
    negated: /resolve_neg/,
    script: /TorchScript/,
    plain: /torch.save did not write/,
  };
  for (const [name, cause] of Object.entries(causes))
    await expectRejection(hc.io.load(folder.path(name)), 'FORMAT', cause);
});

test("a torchvision detector's weights load whole, zipped again, and in shards of both formats", async () => {
  const sums = python('files', 'write_detector', folder.path(''));
  for (const file of ['whole.pth', 'deflated.pth', 'model.safetensors.index.json', 'pytorch_model.bin.index.json']) {
    const loaded = await hc.io.load(folder.path(file));
    expect(Object.keys(loaded).sort()).toEqual(Object.keys(sums).sort());
    for (const [name, tensor] of Object.entries(loaded)) {
      expect([...tensor.data()].reduce((sum, value) => sum + Number(value), 0)).toBeCloseTo(sums[name], 6);
    }
  }
});

test.runIf(process.env.HALFCORE_LARGE === '1')(
  "a storage over 4 GiB loads from torch.save's file, and so does one after it",
  async () => {
    const count = 2 ** 30 + 2 ** 20;
    python('files', 'write_large_torch_file', folder.path('large'), count);
    const loaded = await hc.io.load(folder.path('large'));
    expect([loaded.first.select(0, -1).item(), loaded.last.item()]).toEqual([count - 1, 7n]);
    rmSync(folder.path('large'));
    hc.dispose(loaded);
    hc.emptyCache();
  },
);

// It needs 5 GB of disk and 10 GB of memory.
test.runIf(process.env.HALFCORE_LARGE === '1')('a file over 4 GiB goes both ways', async () => {
  const [parts, count] = [2, 2 ** 29 + 2 ** 24];
  python('files', 'write_counting', folder.path('large'), parts, count);
  expect(statSync(folder.path('large')).size).toBeGreaterThan(2 ** 32);
  const loaded = await hc.io.load(folder.path('large'));
  expect(loaded[1].select(0, -1).item()).toBe(parts * count - 1);
  rmSync(folder.path('large'));
  await hc.io.save(folder.path('large'), loaded);
  hc.dispose(loaded);
  hc.emptyCache();
  expect(python('files', 'holds_counting', folder.path('large'), count)).toEqual([true, true]);
});
