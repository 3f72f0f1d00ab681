// Users' saved weights and runs name each tensor, and their optimizers count on the order of the parameters.
import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { build, onCpu } from './support.ts';

test.each([
  ['detector', 'small', '6c2839fc9dbd'],
  ['retinanet', 'small', 'a9493dc913ca'],
  ['retinanet', 'resnet50', 'c27376d810af'],
  ['unet', 'small', 'da554dd7637f'],
  ['unet', 'small-upsampling', '739d8417d644'],
  ['unet', 'full', '53580d14701f'],
  ['yolov2', 'small', 'bcfcd61d9fd0'],
  ['yolov2', 'darknet19', 'b67d0303348d'],
  ['efficientdet', 'small', '696f97803a6e'],
  ['efficientdet', 'd0', 'a311655b8551'],
])('%s %s has the state that it was released with', (model, config, digest) => {
  const network = onCpu(() => build(model, config));
  const shapes = Object.entries(network.stateDict()).map(([key, { shape }]) => [key, shape]);
  const trained = network.namedParameters().flatMap(([key, { requiresGrad }]) => (requiresGrad ? [key] : []));
  expect(
    createHash('sha256')
      .update(JSON.stringify([shapes, trained]))
      .digest('hex')
      .slice(0, 12),
  ).toBe(digest);
});
