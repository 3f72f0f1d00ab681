import * as hc from 'halfcore';
import { plansFor, withPlan } from '../../../dist/native/diagnostics.js';
import { convolutionSections, section } from './section.js';

// Between them, cards of these sizes have every plan for this shape, those with a tail included.
const MULTIPROCESSORS = [6, 10, 22];
const [m, n, k] = [512, 256, 768];
for (const dtype of ['float16', 'float32']) {
  const layouts = (rows, columns) => [
    hc.zeros([rows, columns], { dtype }),
    hc.zeros([columns, rows], { dtype }).transpose(0, 1),
  ];
  for (const [i, left] of layouts(m, k).entries()) {
    for (const [j, right] of layouts(k, n).entries()) {
      const multiply = () => left.matmul(right);
      const sizes = new Map(MULTIPROCESSORS.flatMap((size) => plansFor(multiply, size).map((name) => [name, size])));
      for (const [name, size] of sizes) {
        section(`matrix: ${name} in ${dtype}, layout ${i}${j}`, () =>
          withPlan({ name, multiprocessors: size }, multiply),
        );
      }
    }
  }
}
convolutionSections('matrix: 3x3', [4, 64, 8, 8], [128, 64, 3, 3], { padding: 1 });
convolutionSections('matrix: 3x3 at stride 2', [4, 64, 16, 16], [64, 64, 3, 3], { padding: 1, stride: 2 });
convolutionSections('matrix: 1x1', [8, 64, 16, 16], [128, 64, 1, 1], {});
for (const size of [3, 5]) {
  for (const stride of [1, 2]) {
    const options = { padding: (size - 1) / 2, stride, groups: 64 };
    convolutionSections(
      `depthwise: ${size}x${size} at stride ${stride}`,
      [4, 64, 16, 16],
      [64, 1, size, size],
      options,
    );
  }
}
