// Multiplies two matrices with the CUDA module whose path it is given, and on the plan that follows, if any.
import * as hc from 'halfcore';
import { addon } from '../../../dist/native/binding.js';
import { withPlan } from '../../../dist/native/diagnostics.js';

addon.loadCuda(process.argv[2]);
const ones = (shape) => hc.ones(shape, { dtype: 'float16', device: 'cuda' });
try {
  const values = withPlan({ name: process.argv[3] }, () => ones([1000, 600]).matmul(ones([600, 488]))).data();
  console.log(values.every((value) => value === 600) ? 'passed' : 'wrong');
} catch (error) {
  console.log(`${error.code}: ${error.message}`);
}
