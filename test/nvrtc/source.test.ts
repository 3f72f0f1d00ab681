// Kernels from CUDA C++. `npm test` runs this on the simulator where NVRTC is installed.
import * as hc from 'halfcore';
import { afterEach, test, vi } from 'vitest';
import { expectError, expectValues } from '../support/expect.ts';

afterEach(() => vi.unstubAllEnvs());

const SOURCE = `#include <cuda_fp16.h>
__global__ void reversed(const __half* x, float* out, int count, float factor) {
  extern __shared__ float staged[];
  if (threadIdx.x < count) staged[threadIdx.x] = __half2float(x[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x < count) out[threadIdx.x] = factor * staged[count - 1 - threadIdx.x];
}`;

function reverse(kernel, sharedBytes = 12) {
  const options = { outputs: [{ shape: [3], dtype: 'float32' }], ints: [3], floats: [2], sharedBytes };
  return kernel([hc.tensor([1, 2, 3], { dtype: 'float16' })], options)[0];
}
const kernelOf = (source: string) => hc.kernel({ name: 'reversed', cuda: { source } });

test.each([SOURCE, SOURCE.replace('__global__', 'extern "C" __global__')])(
  'source %# runs, with more shared memory each time',
  (source) => {
    const kernel = kernelOf(source);
    for (const sharedBytes of [12, 50_000, 60_000]) expectValues(reverse(kernel, sharedBytes), [6, 4, 2]);
  },
);

test("a compile error shows the user's line", () => {
  const faulty = kernelOf(SOURCE.replace('__syncthreads', '__syncThreads'));
  expectError(() => reverse(faulty), 'CUDA', 'reversed.cu(5)', '__syncThreads();');
});

test('without NVRTC, the error says what to do', () => {
  vi.stubEnv('HALFCORE_NVRTC', 'libnothing.so');
  expectError(() => reverse(kernelOf(SOURCE)), 'DEVICE', 'needs NVRTC', 'libnothing.so', 'PTX');
});
