import * as hc from 'halfcore';
import { predict, Trainer } from 'halfcore/vision';
import { describe, expect, test } from 'vitest';
import { imagesOf } from '../../dist/vision/loading/pixels.js';
import { setCheckpointing } from '../../dist/vision/models/network.js';
import { simulated } from '../support/device.ts';
import { expectSameBits } from '../support/expect.ts';
import { build, onCpu, scenes } from './support.ts';

const TINY = [
  { model: 'detector', config: 'small', size: 32 },
  { model: 'retinanet', config: 'small', size: 32 },
  { model: 'unet', config: 'small', size: 16 },
  { model: 'unet', config: 'small-upsampling', size: 16 },
  { model: 'yolov2', config: 'small', size: 32 },
  { model: 'efficientdet', config: 'small', size: 64 },
] as const;

describe.each(TINY)('$model, $config', ({ model, config, size }) => {
  const lossesOver = (steps: number, samples, dtype = 'float16') => {
    const network = build(model, config);
    const trainer = new Trainer(network, { dtype, steps: 19, lr: simulated ? 3e-4 : 2e-3 });
    return { network, losses: Array.from({ length: steps }, () => trainer.step(samples, 0).item()) };
  };

  test('trains in float16, and predicts', async () => {
    const samples = await scenes(size, 2);
    const { network, losses } = lossesOver(simulated ? 3 : 15, samples);
    expect(losses.at(-1)).toBeLessThan((simulated ? 1 : 0.8) * losses[0]);
    const [exact] = onCpu(() => lossesOver(1, samples, 'float32').losses);
    expect(Math.abs(losses[0] / exact - 1)).toBeLessThan(0.02);
    expect(predict(network.to('float16'), samples, { dtype: 'float16', autocast: false })).toHaveLength(2);
  });

  // The simulator is too slow for more than the few steps above.
  test.skipIf(simulated)('trains in bfloat16', async () => {
    const { losses } = lossesOver(15, await scenes(size, 2), 'bfloat16');
    expect(losses.at(-1)).toBeLessThan(0.8 * losses[0]);
  });

  test.skipIf(simulated)('trains on images with nothing in them', async () => {
    const samples = (await scenes(size, 2)).map((each) => ({ ...each, objects: [], mask: each.mask.fill(0) }));
    const { losses } = lossesOver(5, samples);
    expect(losses.at(-1)).toBeLessThan(losses[0]);
  });

  test.skipIf(simulated)('holds memory flat', async () => {
    const samples = await scenes(size, 2);
    const trainer = new Trainer(build(model, config), { dtype: 'float16', steps: 9, lr: 1e-3, checkpointing: true });
    hc.emptyCache();
    const live = Array.from({ length: 7 }, () => {
      trainer.step(samples, 0).dispose();
      return hc.memoryStats().liveBytes;
    });
    // The first replay takes the memory that all of them use.
    expect(trainer.compiled.stats.replays).toBeGreaterThanOrEqual(3);
    expect(live[6]).toBeLessThanOrEqual(live[4]);
  });
});

// Dropout is on in U-Net, and EfficientDet-D0 skips blocks at random.
const CHECKPOINTED = [
  { model: 'unet', config: 'small', size: 32 },
  { model: 'efficientdet', config: 'd0', size: 256 },
  { model: 'retinanet', config: 'small', size: 256 },
  { model: 'yolov2', config: 'small', size: 64 },
] as const;

test.skipIf(simulated).each(CHECKPOINTED)(
  'checkpointing $model saves memory, and changes no bit',
  async ({ model, config, size }) => {
    const samples = await scenes(size, 2);
    const pass = (checkpointing: boolean, seed = 2) => {
      const network = build(model, config);
      setCheckpointing(network, checkpointing);
      hc.manualSeed(seed);
      hc.emptyCache();
      const before = hc.memoryStats().liveBytes;
      const forward = () => network.loss(network.forward(imagesOf(samples, 'float16')), network.targets(samples, 0));
      const loss = hc.scope(() => hc.amp.autocast('float16', forward));
      const saved = hc.memoryStats().liveBytes - before;
      loss.mul(64).backward();
      return { network, saved, loss: loss.item() };
    };
    const [plain, recomputed] = [pass(false), pass(true)];
    expect(recomputed.saved).toBeLessThan(0.7 * plain.saved);
    const twins = recomputed.network.parameters();
    for (const [index, [name, { grad, requiresGrad }]] of plain.network.namedParameters().entries()) {
      if (!requiresGrad) continue;
      expect(grad.isFinite().all().item(), name).toBeTruthy();
      expectSameBits(twins[index].grad, grad, name);
    }
    const state = recomputed.network.stateDict();
    for (const [name, value] of Object.entries(plain.network.stateDict())) expectSameBits(state[name], value, name);
    if (model === 'unet' || model === 'efficientdet') expect(pass(true, 3).loss).not.toBe(plain.loss);
  },
);

test.skipIf(simulated)(
  'the audit names an overflow planted in YOLOv2, and keepFloat32 restores its output',
  async () => {
    const network = build('yolov2').eval();
    const images = imagesOf(await scenes(32, 1), 'float32');
    // The norm undoes the gain, so float32 does not notice it.
    const block = network.neck[0];
    const [conv, norm] = block.layers;
    conv.weight.assign(conv.weight.mul(1e9));
    norm.runningVar.assign(norm.runningVar.mul(1e18));
    const run = () => network.forward(images).slots;
    const error = () => hc.amp.autocast('float16', run).sub(run()).abs().max().item();
    expect(hc.amp.audit(network, run).firstFault).toBe('neck.0.0');
    expect(error()).toBeNaN();
    hc.amp.keepFloat32(block);
    expect(hc.amp.audit(network, run).firstFault).toBeNull();
    expect(error()).toBeLessThan(1e-3);
  },
);
