import { beforeAll, describe, expect, test } from 'vitest';
import { isMatrixKernel, simulate } from './simulate.ts';

const SECTOR_BYTES = 32;
const ACCESSES = ['globalLoad', 'globalStore'];

/** The least bytes that a design can move for each 16-bit element, forward and backward. */
const LEAST_BYTES = {
  'norm, add and ReLU': [8.1, 12.1],
  'norm and ReLU': [6, 10],
  'statistics in the epilogue': [4],
};

const total = (launches, ...names: string[]): number =>
  launches.reduce((sum, { counters }) => names.reduce((inner, name) => inner + counters[name], sum), 0);
const bytesOf = (launches) => total(launches, 'globalLoadBytes', 'globalStoreBytes');

function expectFullSectors({ name, launches }): void {
  // The stores of a depthwise weight gradient, a few floats for each channel, are judged only with its loads.
  const alone = name === 'depthwise: 3x3, weight' ? ['globalLoad'] : ACCESSES;
  for (const accesses of [ACCESSES, ...alone.map((access) => [access])]) {
    const sum = (counter: string) => total(launches, ...accesses.map((access) => access + counter));
    expect.soft(sum('Bytes') / (SECTOR_BYTES * sum('Sectors')), `${accesses} of ${name}`).toBeGreaterThanOrEqual(0.9);
  }
}

describe.each(['sm_75', 'sm_80', 'sm_90'])('products of aligned shapes on %s', (profile) => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('aligned-shapes.js', { profile });
    expect(sections).toHaveLength(24);
  });

  test('have no bank conflicts', () => {
    for (const { name, launches } of sections.filter((section) => section.name.startsWith('matrix'))) {
      const kernels = launches.filter(isMatrixKernel);
      expect(kernels, name).not.toEqual([]);
      // Tensor-core kernels have none at all. The float32 kernel stages its output, after its main loop, with some.
      const stores = name.includes('float32') ? [] : ['storeConflicts'];
      expect(total(kernels, 'loadConflicts', 'matrixLoadConflicts', 'asyncCopyConflicts', ...stores), name).toBe(0);
    }
  });

  test('use 90% of the sectors that they touch', () => sections.forEach(expectFullSectors));
});

describe.each([
  { profile: 'sm_75', multiprocessors: 40 },
  { profile: 'sm_90', multiprocessors: 132 },
])('norm kernels on $profile with $multiprocessors multiprocessors', (card) => {
  let sections: ReturnType<typeof simulate>;
  beforeAll(() => {
    sections = simulate('norm-traffic.js', card);
    expect(sections).toHaveLength(10);
  });

  test('use 90% of the sectors that they touch', () => sections.forEach(expectFullSectors));

  test('move no more than 1.1 times the least bytes', () => {
    for (const { name, launches, facts } of sections) {
      // What a convolution stores beyond its output counts against the norm.
      const products = launches.filter(isMatrixKernel);
      const ofEpilogue = products.length > 0 ? total(products, 'globalStoreBytes') - 2 * facts.elements : 0;
      const bytes = bytesOf(launches.filter((launch) => !isMatrixKernel(launch))) + ofEpilogue;
      const ratio = bytes / facts.elements / LEAST_BYTES[facts.design][facts.pass];
      expect.soft(ratio, name).toBeGreaterThan(0.99);
      expect.soft(ratio, name).toBeLessThanOrEqual(1.1);
    }
  });
});
