// Norms of one sample, and sampling, forward and backward.
import * as hc from 'halfcore';
import { image, section } from './section.js';

function bothWays(op, x, forward) {
  x.requiresGrad = true;
  const result = forward(x);
  const gradient = result.zerosLike();
  const facts = { op, elements: x.numel };
  section(`${op} of ${x.shape}, forward`, () => forward(x), { ...facts, pass: 0 });
  section(`${op} of ${x.shape}, backward`, () => result.backward(gradient), { ...facts, pass: 1 });
}

const affine = (count) => ({
  weight: hc.ones([count], { dtype: 'float16', requiresGrad: true }),
  bias: hc.zeros([count], { dtype: 'float16', requiresGrad: true }),
});

for (const shape of [
  [16 * 197, 768],
  [4 * 3136, 96],
]) {
  const options = affine(shape[1]);
  bothWays('layerNorm', hc.zeros(shape, { dtype: 'float16' }), (x) => x.layerNorm(shape[1], options));
}
const options = affine(256);
bothWays('groupNorm', image([4, 256, 56, 56]), (x) => x.groupNorm(32, options));

const corners = hc.rand([32, 2]).mul(16);
const rois = hc.cat([hc.randint(0, 2, [32, 1]), corners, corners.add(hc.rand([32, 2]).mul(12))], 1);
bothWays('roiAlign', image([2, 256, 28, 28]), (x) => x.roiAlign(rois, 7, { samplingRatio: 2 }));
const grid = hc
  .tensor([
    [
      [0.9, 0.3, 0],
      [-0.3, 0.9, 0],
    ],
  ])
  .affineGrid([1, 1, 48, 48]);
grid.requiresGrad = true;
bothWays('gridSample', image([1, 64, 48, 48]), (x) => x.gridSample(grid));
