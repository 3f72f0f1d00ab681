// Loads seeded mutations of the given files, under a limit on tensors' memory. The caller limits the heap and the time.
import { readFileSync } from 'node:fs';
import * as hc from 'halfcore';

const ROUNDS = Number(process.env.HALFCORE_FUZZ_ROUNDS ?? 4000);
const EDGE_BYTES = [0, 1, 0x7f, 0x80, 0xff, ...Buffer.from('()]}RQbhqtuesa.\x85\x86\x8a\x8b\x93\x94', 'latin1')];

let state = 1;
function below(bound) {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return Math.floor((state / 2 ** 32) * bound);
}

function mutated(original) {
  let bytes = Buffer.from(original);
  for (let count = 1 + below(3); count > 0; count--) {
    const [at, from, kind] = [below(bytes.length), below(bytes.length), below(8)];
    if (kind < 2) bytes[at] ^= 1 << below(8);
    else if (kind < 5) bytes[at] = EDGE_BYTES[below(EDGE_BYTES.length)];
    else if (kind < 6) bytes.fill(0xff, at, Math.min(at + 4, bytes.length));
    else if (kind < 7) bytes.copy(bytes, at, from, from + below(24));
    else bytes = Buffer.concat([bytes.subarray(0, at), bytes.subarray(Math.max(0, at + below(32) - 16))]);
  }
  return bytes;
}

hc.setMemoryLimit(2 ** 24);
const outcome = { loaded: 0, refused: 0, faults: [] };
for (const path of process.argv.slice(2)) {
  const original = readFileSync(path);
  for (let round = 0; round < ROUNDS; round++) {
    try {
      const tensors = await hc.io.load(mutated(original));
      for (const tensor of Object.values(tensors)) if (tensor.numel < 1e5) tensor.data();
      hc.dispose(tensors);
      outcome.loaded++;
    } catch (error) {
      if (error.code === 'FORMAT') outcome.refused++;
      else outcome.faults.push(`${path}, round ${round}: ${error.stack}`);
    }
  }
}
console.log(JSON.stringify({ ...outcome, faults: outcome.faults.slice(0, 5) }));
