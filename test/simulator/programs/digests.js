// Prints a hash of the results of each case, on inputs whose float32 sums depend on their order.
import { createHash } from 'node:crypto';
import * as hc from 'halfcore';
import { CASES, inputsOn } from '../../cuda/workloads.js';

function inexactInputs() {
  const inputs = inputsOn('cuda');
  const blur = (values) =>
    values.dtype.includes('float') ? values.mul(0.37).add(inputs.reals(values.shape, values.dtype).mul(0.1)) : values;
  return {
    ...inputs,
    integers: (...args) => blur(inputs.integers(...args)),
    image: ([n, c, h, w], dtype) => blur(inputs.integers([n, h, w, c], dtype)).permute([0, 3, 1, 2]),
  };
}

const crowdedScatter = {
  name: 'scatterAdd of 20,000 values into 7 places',
  run: ({ reals, integers }) => [
    reals([7], 'float32').scatterAdd(0, integers([20_000], 'int32', 0, 6), reals([20_000], 'float32')),
  ],
};

const wanted = new RegExp(process.argv[2] ?? '');
const digests = {};
for (const { name, run } of [...CASES, crowdedScatter].filter(({ name }) => wanted.test(name))) {
  const hash = createHash('sha256');
  hc.scope(() => {
    for (const result of run(inexactInputs())) hash.update(result.data());
  });
  digests[name] = hash.digest('hex');
}
console.log(JSON.stringify(digests));
