import * as hc from 'halfcore';
import { Detr, loadDetr, loadViT, predict, Trainer, ViT } from 'halfcore/vision';
import { expect, test } from 'vitest';
import { simulated } from '../support/device.ts';
import { expectSameBits } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { scenes } from './support.ts';

const folder = useFolder();
const DETR = {
  resnet: { blocks: [1, 1, 1, 1], width: 4, expansion: 1 },
  ...{ queries: 6, width: 32, heads: 2, hidden: 16, encoderDepth: 1, decoderDepth: 2, dropout: 0 },
};
const VIT = { size: 16, patch: 8, width: 32, heads: 2, hidden: 16, depth: 2, eps: 1e-6 };

async function publish(name: string, model: hc.nn.Module, config: object): Promise<string> {
  folder.write(`${name}/config.json`, JSON.stringify(config));
  await hc.io.save(folder.path(`${name}/model.safetensors`), model.stateDict());
  return folder.path(name);
}

test.each([
  ['its objects', (objects) => objects],
  ['more objects than queries', (objects) => Array(9).fill(objects[0])],
  ['no objects', () => []],
])('DETR learns images with %s, in float16', async (_, change) => {
  hc.manualSeed(1);
  const samples = (await scenes(64, 2)).map((each) => ({ ...each, objects: change(each.objects) }));
  const model = new Detr(DETR, 4);
  const trainer = new Trainer(model, { steps: 19, lr: 2e-3, initScale: 16 });
  const losses = Array.from({ length: simulated ? 3 : 15 }, () => trainer.step(samples, 0).item());
  expect(losses.at(-1)).toBeLessThan((simulated ? 1 : 0.8) * losses[0]);
  expect(predict(model, samples).map(({ length }) => length)).toEqual([6, 6]);
});

test("DETR loads from a folder with its classes' names, or with a new head", async () => {
  const saved = new Detr(DETR, 2).eval();
  const source = await publish('detr', saved, { encoder_attention_heads: 2, id2label: { 0: 'cat', 1: 'dog' } });
  const images = hc.randn([1, 3, 64, 32]);
  const [own, renewed] = [await loadDetr(source), await loadDetr(source, { classes: ['a', 'b', 'c'] })];
  expect(own.classes).toEqual(['cat', 'dog']);
  expectSameBits(own.model.forward(images).logits, saved.forward(images).logits);
  const { logits, boxes } = renewed.model.forward(images);
  expect(logits.shape).toEqual([1, 6, 4]);
  expectSameBits(boxes, saved.forward(images).boxes);
  await expect(loadDetr(await publish('dilated', saved, { dilation: true }))).rejects.toThrow('its dilation is true');
});

test('ViT loads from a folder, takes another size, and gets a new head', async () => {
  const saved = new ViT(VIT, 5);
  const source = await publish('vit', saved, { num_attention_heads: 2, layer_norm_eps: 1e-6 });
  const images = hc.randn([2, 3, 16, 24]);
  expectSameBits((await loadViT(source)).model.forward(images), saved.forward(images));
  const { model } = await loadViT(source, { classes: ['a', 'b'] });
  expectSameBits(model.features(images), saved.features(images));
  expect(model.forward(images).shape).toEqual([2, 2]);
  await expect(loadDetr(source)).rejects.toThrow('cannot be loaded as DETR');
});
