// Drops tensors under a limit so tight that collections keep landing inside ops, once V8 has optimised their callers.
import * as hc from 'halfcore';
import { forcedCollections } from '../../../dist/native/diagnostics.js';

const iterations = Number(process.argv[2]);
const SIZE = 1024;
const LIMIT = 2 ** 20;
hc.setMemoryLimit(LIMIT);

/** Nothing but the op itself refers to its inputs. */
const chain = (value) =>
  hc
    .full([SIZE], value)
    .add(hc.ones([SIZE]))
    .reshape([32, 32])
    .transpose(0, 1)
    .mul(2)
    .sum();

let wrong = 0;
for (let i = 0; i < iterations; i++) {
  hc.zeros([(i % 7) * 256]);
  if (chain(i % 100).item() !== 2 * SIZE * ((i % 100) + 1)) wrong++;
}
const collections = forcedCollections();

const held = [];
let failure;
try {
  while (held.length < 100) held.push(hc.tensor(new Uint8Array(LIMIT / 8)));
} catch (error) {
  failure = { code: error.code, message: error.message };
}
const { peakBytes } = hc.memoryStats();
hc.dispose(held);
console.log(JSON.stringify({ wrong, collections, failure, held: held.length, peakBytes, afterwards: chain(1).item() }));
