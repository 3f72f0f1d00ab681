import * as hc from 'halfcore';
import { convolutionSections, section } from './section.js';

// Each argument is a problem as JSON: { m, n, k, dtype } or { x, w, ...options }.
for (const name of process.argv.slice(2)) {
  const { m, n, k, x, w, dtype = 'float16', ...options } = JSON.parse(name);
  if (x) {
    convolutionSections(name, x, w, options, dtype);
  } else {
    hc.scope(() => {
      const [a, b] = [hc.zeros([m, k], { dtype }), hc.zeros([k, n], { dtype })];
      section(name, () => a.matmul(b));
    });
  }
}
