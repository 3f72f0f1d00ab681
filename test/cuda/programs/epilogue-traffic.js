// A product with no epilogue, with one, and split. Each section's facts are the bytes in its profile.
import * as hc from 'halfcore';
import { noEpilogue } from '../../../dist/launch/families.js';
import { launch } from '../../../dist/launch/launch.js';
import { withPlan } from '../../../dist/native/diagnostics.js';
import { section } from './section.js';

const [tile] = process.argv.slice(2);
const [m, n, k] = [256, 128, 512];
const halves = (...shape) => hc.zeros(shape, { dtype: 'float16' });
const [a, b, out] = [halves(1, m, k), halves(1, k, n), halves(m, n)];

for (const [name, plan, operands] of [
  ['plain', tile, {}],
  ['fused', tile, { residual: halves(m, n), gate: halves(m, n) }],
  ['split', `${tile}.split`, {}],
]) {
  const multiply = () => launch('matmul', { batch: 1, m, n, k, epilogue: noEpilogue }, { a, b, out, ...operands });
  const facts = {};
  const work = () => {
    facts.bytes = hc.profile(() => withPlan({ name: plan }, multiply)).launches.map(({ bytes }) => bytes);
  };
  section(name, work, facts);
}
