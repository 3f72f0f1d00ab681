import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { useFolder } from '../support/files.ts';
import { values } from '../support/tensors.ts';

// Inference keeps a weight's half copy and its packed form between calls. Every way to change a weight must drop both.
const folder = useFolder();
const twos = (layer) => ({ weight: hc.full([...layer.weight.shape], 2) });

function step(layer, through = (optimizer) => optimizer.step()): void {
  layer.weight.grad = hc.full([...layer.weight.shape], -1);
  through(new hc.optim.SGD(layer.parameters(), { lr: 1 }));
}

const CHANGES = {
  assign: (layer) => layer.weight.assign(2),
  'assign to views': (layer) =>
    layer
      .stateDict()
      .weight.split(8, 0)
      .map((part) => part.assign(2)),
  init: (layer) => hc.nn.init.uniform(layer.weight, { a: 2, b: 2 }),
  loadStateDict: (layer) => layer.loadStateDict(twos(layer)),
  'an optimizer': (layer) => step(layer),
  'a scaler': (layer) => step(layer, (optimizer) => new hc.amp.GradScaler({ initScale: 1 }).step(optimizer)),
  'a conversion and assign': (layer) => layer.to('bfloat16').weight.assign(2),
  loadCheckpoint: async (layer) => {
    await hc.io.saveCheckpoint(folder.path('run'), { layer: { stateDict: () => twos(layer), loadStateDict() {} } });
    await hc.io.loadCheckpoint(folder.path('run'), { layer });
  },
};

describe.each([
  ['Linear', () => new hc.nn.Linear(32, 32, { bias: false }), [40, 32], 32],
  ['Conv2d', () => new hc.nn.Conv2d(16, 16, 3, { bias: false }), [1, 16, 8, 8], 144],
  ['a depthwise Conv2d', () => new hc.nn.Conv2d(16, 16, 3, { bias: false, groups: 16 }), [1, 16, 8, 8], 9],
  ['ConvTranspose2d', () => new hc.nn.ConvTranspose2d(16, 16, 2, { bias: false, stride: 2 }), [1, 16, 4, 4], 16],
])('%s', (_, make, shape, terms) => {
  test.each(Object.keys(CHANGES))('uses the weight that %s leaves', async (name) => {
    for (const [weights, half] of [
      ['float32', 'float16'],
      ['float32', false],
      ['float16', false],
    ]) {
      const layer = make().to(weights);
      const infer = () =>
        hc.amp.autocast(half, () => hc.noGrad(() => layer.forward(hc.ones(shape, { dtype: weights }))));
      const distinct = () => hc.scope(() => [...new Set(values(infer()))]);
      layer.weight.assign(1);
      expect([distinct(), distinct()]).toEqual([[terms], [terms]]);
      await CHANGES[name](layer);
      expect(distinct(), `${weights} under autocast ${half}`).toEqual([2 * terms]);
    }
  });
});
