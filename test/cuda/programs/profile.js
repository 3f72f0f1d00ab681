// Profiles a warm training step of EfficientDet-D0, as a section whose facts are the report.

import * as hc from 'halfcore';
import { drawnScenes, Trainer } from 'halfcore/vision';
import { efficientdet } from '../../../compiled/examples/efficientdet/configurations.js';
import { section } from './section.js';

const { build, size, batch } = efficientdet.configurations.d0;
const samples = Array(batch).fill(await drawnScenes(size).load(0));
const trainer = new Trainer(build(90), { dtype: 'float16', steps: 10, lr: 1e-4 });
trainer.step(samples, 0);

const facts = {};
const work = () => {
  const report = hc.profile(() => trainer.step(samples, 0));
  Object.assign(facts, { launches: report.launches, printed: `${report}` });
};
section('profiled', work, facts);
