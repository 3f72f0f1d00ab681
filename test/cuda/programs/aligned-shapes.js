import * as hc from 'halfcore';
import { convolutionSections, image, section } from './section.js';

for (const dtype of ['float16', 'float32']) {
  const layouts = (rows, columns) => [
    hc.zeros([rows, columns], { dtype }),
    hc.zeros([columns, rows], { dtype }).transpose(0, 1),
  ];
  for (const [m, n, k] of dtype === 'float16'
    ? [
        [512, 512, 128],
        [512, 64, 256],
      ]
    : [[128, 128, 64]]) {
    for (const [i, left] of layouts(m, k).entries()) {
      for (const [j, right] of layouts(k, n).entries()) {
        section(`matrix: ${m} x ${n} x ${k} in ${dtype}, layout ${i}${j}`, () => left.matmul(right));
      }
    }
  }
}
convolutionSections('matrix: 3x3', [4, 64, 8, 8], [128, 64, 3, 3], { padding: 1 });
convolutionSections('matrix: 3x3 at stride 2', [4, 64, 16, 16], [64, 64, 3, 3], { padding: 1, stride: 2 });
convolutionSections('matrix: 1x1', [8, 64, 16, 16], [128, 64, 1, 1], {});
convolutionSections('depthwise: 3x3', [8, 64, 32, 32], [64, 1, 3, 3], { padding: 1, groups: 64 });

for (const shape of [
  [8, 64, 16, 16],
  [8, 512, 16, 16],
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
