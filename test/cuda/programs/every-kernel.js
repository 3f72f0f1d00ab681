import { CASES, inputsOn } from '../workloads.js';
import { peakLoopSection, section } from './section.js';

for (const { name, run } of CASES) section(name, () => run(inputsOn('cuda')));
peakLoopSection();
