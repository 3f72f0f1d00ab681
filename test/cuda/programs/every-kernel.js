import { runPeakLoop, withPlan } from '../../../dist/native/diagnostics.js';
import { CASES, inputsOn } from '../workloads.js';
import { section } from './section.js';

for (const { name, run } of CASES) section(name, () => run(inputsOn('cuda')));
for (const dtype of ['float16', 'bfloat16', 'float32']) {
  section(`peak loops of ${dtype}`, () =>
    ['', 'mma'].map((name) => withPlan({ name }, () => runPeakLoop('cuda', dtype, 1))),
  );
}
