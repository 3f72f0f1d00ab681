import * as hc from 'halfcore';
import { convolutionSections, section } from './section.js';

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
