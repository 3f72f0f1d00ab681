import * as hc from 'halfcore';
import { image, section } from './section.js';

// The first is ResNet-50's smallest at batch 128, where vectors and partial sums weigh most.
for (const shape of [
  [128, 512, 7, 7],
  [16, 64, 56, 56],
]) {
  const channels = shape[1];
  const elements = shape.reduce((a, b) => a * b);
  const [weight, bias] = [hc.nn.parameter(hc.ones([channels])), hc.nn.parameter(hc.zeros([channels]))];
  const options = { weight, bias, training: true, activation: 'relu' };
  const gradient = image(shape);
  const leaf = () => Object.assign(image(shape), { requiresGrad: true });

  for (const design of ['norm, add and ReLU', 'norm and ReLU']) {
    const [x, residual] = [leaf(), design === 'norm and ReLU' ? undefined : leaf()];
    const forward = () => hc.batchNorm(x, { ...options, residual });
    const result = forward();
    section(`norm: ${design}, forward, ${channels} channels`, forward, { design, pass: 0, elements });
    section(`norm: ${design}, backward, ${channels} channels`, () => result.backward(gradient), {
      design,
      pass: 1,
      elements,
    });
  }

  const [x, filters] = [image(shape.with(1, 64)), image([channels, 64, 1, 1])];
  const fused = () => hc.convBatchNorm(x, filters, {}, options);
  section(`norm: in the epilogue, ${channels} channels`, fused, {
    design: 'statistics in the epilogue',
    pass: 0,
    elements,
  });
}
