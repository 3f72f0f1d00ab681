import * as hc from 'halfcore';
import { section } from './section.js';

for (const size of [32, 64, 128]) {
  const heads = () => hc.zeros([1, 197, 2, size], { dtype: 'float16' }).transpose(1, 2);
  const inputs = [0, 1, 2].map(() => hc.nn.parameter(heads()));
  const gradient = heads();
  section(`head size ${size}`, () => hc.scaledDotProductAttention(...inputs).backward(gradient));
}
