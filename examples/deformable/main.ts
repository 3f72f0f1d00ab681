// Trains a deformable convolution's offsets to find how far an image was moved.
import * as hc from 'halfcore';
import { deformableConv2d } from './sampling.js';

const SIZE = 12;
const SHIFT = [0.7, -1.3] as const;

function blob([down, across]: readonly [number, number]): hc.Tensor {
  const fromCentre = hc.arange(0, SIZE, { dtype: 'float32' }).sub(SIZE / 2);
  const squares = fromCentre.sub(down).square().unsqueeze(1).add(fromCentre.sub(across).square());
  return squares.div(-12).exp().reshape([1, 1, SIZE, SIZE]);
}

const weight = hc.full([1, 1, 3, 3], 1 / 9);
const [moved, target] = [blob(SHIFT), blob([0, 0]).conv2d(weight, { padding: 1 })];
const shift = hc.nn.parameter(hc.zeros([2]));
const optimizer = new hc.optim.Adam([shift], { lr: 0.2, betas: [0.5, 0.9] });
const schedule = new hc.optim.CosineAnnealingLR(optimizer, 40);

const step = hc.compile(() => {
  optimizer.zeroGrad();
  const offsets = shift.tile([9]).reshape([1, 18, 1, 1]).expand([1, 18, SIZE, SIZE]);
  hc.mseLoss(deformableConv2d(moved, offsets, weight), target).backward();
  optimizer.step();
});
for (let count = 0; count < 40; count++) {
  step();
  schedule.step();
}
const found = Array.from(shift.data(), (value) => value.toFixed(1));
console.log(
  `On ${hc.defaultDevice()}, the image moved by ${SHIFT.join(', ')}, and the offsets learnt ${found.join(', ')}.`,
);
