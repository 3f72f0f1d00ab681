// A warm replay of each of the benchmark's headline steps, as a section.
import * as hc from 'halfcore';
import { HEADLINE_STEPS } from '../../../compiled/bench/headline-steps.js';
import { section } from './section.js';

for (const { name, prepare } of HEADLINE_STEPS) {
  const { step, compiled } = prepare();
  while (compiled.stats.replays < 2) hc.scope(() => void step());
  section(name, step);
  compiled.dispose();
}
