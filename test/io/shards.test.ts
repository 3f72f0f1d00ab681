import { symlinkSync } from 'node:fs';
import * as hc from 'halfcore';
import { beforeAll, expect, test } from 'vitest';
import { expectRejection } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';

const folder = useFolder();
const indexText = (weight_map: unknown) => JSON.stringify({ metadata: { total_size: 12 }, weight_map }, null, 2);
const index = (weightMap: unknown, prefix = '') =>
  folder.write('model/model.safetensors.index.json', prefix + indexText(weightMap));

beforeAll(async () => {
  await hc.io.save(folder.write('model/1.safetensors', ''), { a: hc.tensor([1]), b: hc.tensor([2]) });
  await hc.io.save(folder.path('blob'), { c: hc.tensor([3]) });
  symlinkSync('../blob', folder.path('model/2.safetensors'));
});

test.each(['', '\ufeff'])("an index finds its shards, through the hub cache's links too, after %j", async (prefix) => {
  const path = index({ a: '1.safetensors', c: '2.safetensors', b: './1.safetensors' }, prefix);
  expect(JSON.parse(JSON.stringify(await hc.io.load(path)))).toEqual({ a: [1], b: [2], c: [3] });
  expect(await hc.io.metadata(path)).toEqual({ total_size: '12' });
});

test.each(['../blob', 'sub/../../blob', '..\\blob', '/blob', 'C:\\blob', '', 7])(
  'an index cannot name the shard %j',
  (shard) => expectRejection(hc.io.load(index({ c: shard })), 'FORMAT', "inside the index's folder"),
);

test('a fault in any shard is named before a tensor is allocated', async () => {
  hc.resetPeakMemory();
  const before = hc.memoryStats().peakBytes;
  await expectRejection(
    hc.io.load(index({ a: '1.safetensors', d: '3.safetensors' })),
    'ARGUMENT',
    '3.safetensors',
    'ENOENT',
  );
  await expectRejection(
    hc.io.load(index({ a: '1.safetensors', d: '2.safetensors' })),
    'FORMAT',
    "2.safetensors lacks tensor 'd'",
  );
  await expectRejection(hc.io.load(index({ a: 'model.safetensors.index.json' })), 'FORMAT', 'is JSON');
  expect(hc.memoryStats().peakBytes).toBe(before);
});

test('other JSON, and an index with no folder, get their true causes', async () => {
  await expectRejection(hc.io.load(folder.write('config.json', '{"layers": 3}')), 'FORMAT', 'no weight_map');
  await expectRejection(hc.io.load(folder.write('cut.json', indexText({}).slice(0, 20))), 'FORMAT', 'not valid');
  await expectRejection(hc.io.load(Buffer.from(indexText({}))), 'FORMAT', 'only its path');
  await expectRejection(hc.io.loadCheckpoint(index({}), {}), 'FORMAT', 'io.load reads an index');
});
