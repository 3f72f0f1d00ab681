import { convWorkload } from './conv.js';
import { matmulWorkload } from './matmul.js';
import { FLOAT_TYPES, peerDtype, type Setting, type Workload } from './workload.js';

/** Where the other rows hold a half dtype to PyTorch's float32, two small ones show what its own halves take. */
export function sameDtypeWorkloads(setting: Setting): Workload[] {
  return FLOAT_TYPES.filter((dtype) => peerDtype(setting, dtype) !== dtype)
    .flatMap((dtype) => [
      matmulWorkload(setting, 'matmul', [256, 256, 256], dtype),
      convWorkload(setting, 1, [56, 64, 64, 3, 1], 'forward', dtype),
    ])
    .map((row) => ({ ...row, group: `same dtype: ${row.group}`, peer: () => ({ ...row.peer(), dtype: row.dtype }) }));
}
