import * as hc from 'halfcore';
import { checkSum, reader, samplesOf } from './check.js';
import type { Setting, Workload } from './workload.js';

export function addWorkload(count: number): Workload {
  return {
    group: 'add',
    shape: `${count} elements`,
    dtype: 'float32',
    work: count > 1000 ? { bytes: 12 * count } : undefined,
    peer: () => ({ kind: 'add', dtype: 'float32', count }),
    prepare() {
      const [a, b] = [hc.randn([count]), hc.randn([count])];
      const run = () => a.add(b);
      const check = () => {
        const sum = run();
        for (const index of samplesOf(count)) {
          const at = (tensor: hc.Tensor) => reader(tensor.slice(0, index, index + 1))(0);
          checkSum(at(sum), 'float32', [2], (term) => at(term === 0 ? a : b));
        }
      };
      return { run, check };
    },
  };
}

/** The fixed cost of an op. */
export function elementwiseWorkloads(setting: Setting): Workload[] {
  return setting.suite === 'cpu' ? [addWorkload(8)] : [];
}
