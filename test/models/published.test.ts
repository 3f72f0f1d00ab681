import * as hc from 'halfcore';
import { predict, Trainer } from 'halfcore/vision';
import { afterEach, expect, test } from 'vitest';
import { BiFpnFusion } from '../../dist/vision/models/bifpn.js';
import { simulated } from '../support/device.ts';
import { build, onCpu, scenes } from './support.ts';

afterEach(() => hc.emptyCache());

const count = (tensors: hc.Tensor[]) => tensors.reduce((sum, { numel }) => sum + numel, 0);

// As google/automl's own tests give them, for 90 classes.
const EFFICIENTDETS = [3_880_067, 6_625_898, 8_097_039, 12_032_296, 20_723_675, 33_653_315, 51_871_782, 51_871_782];

test.each([
  { model: 'retinanet', config: 'resnet50', classes: 91, parameters: 34_014_999 },
  { model: 'unet', config: 'full', classes: 2, parameters: 31_037_698 },
  { model: 'yolov2', config: 'darknet19', classes: 80, parameters: 50_962_889 },
  ...EFFICIENTDETS.map((parameters, phi) => ({ model: 'efficientdet', config: `d${phi}`, classes: 90, parameters })),
])('$model $config has $parameters parameters', ({ model, config, classes, parameters }) => {
  const network = onCpu(() => build(model, config, classes));
  const trainable = network.parameters().filter(({ requiresGrad }) => requiresGrad);
  // The authors' D6 and D7 add their maps without weights.
  const fusions = network.namedModules().filter(([, module]) => /d[67]/.test(config) && module instanceof BiFpnFusion);
  expect(count(trainable) - count(fusions.map(([, { weights }]) => weights))).toBe(parameters);
});

// The simulator is too slow for models of this size.
test.skipIf(simulated).each([
  { model: 'retinanet', config: 'resnet50', size: 64 },
  { model: 'unet', config: 'full', size: 32 },
  { model: 'unet', config: 'full-upsampling', size: 32 },
  { model: 'unet', config: 'resnet18', size: 64 },
  { model: 'detr', config: 'resnet50', size: 64 },
  { model: 'yolov2', config: 'darknet19', size: 64 },
  { model: 'efficientdet', config: 'd0', size: 256 },
])('$model $config takes a float16 step that reaches every parameter', async ({ model, config, size }) => {
  const samples = await scenes(size, 2);
  const network = build(model, config);
  expect(new Trainer(network, { dtype: 'float16', steps: 2, lr: 1e-5 }).step(samples, 0).item()).toBeGreaterThan(0);
  expect(network.namedParameters().filter(([, { requiresGrad, grad }]) => requiresGrad && !grad)).toEqual([]);
  expect(predict(network, samples, { dtype: 'float16' })).toHaveLength(2);
});
