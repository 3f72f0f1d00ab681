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

describe.each(['sm_75', 'sm_80', 'sm_90'])('on aligned shapes on %s', (profile) => {
  let sections: ReturnType<typeof simulate>;
  const named = (prefix: string) => {
    const found = sections.filter(({ name }) => name.startsWith(prefix));
    expect(found).not.toEqual([]);
    return found;
  };
  beforeAll(() => {
    sections = simulate('aligned-shapes.js', { profile });
  });

  test('matrix kernels have no bank conflicts', () => {
    for (const { name, launches } of named('matrix')) {
      const kernels = launches.filter(isMatrixKernel);
      expect(kernels, name).not.toEqual([]);
      // Tensor-core kernels have none at all. The float32 kernel stages its output, after its main loop, with some.
      const stores = name.includes('float32') ? [] : ['storeConflicts'];
      expect(total(kernels, 'loadConflicts', 'matrixLoadConflicts', 'asyncCopyConflicts', ...stores), name).toBe(0);
    }
  });

  test('loads and stores use 90% of the sectors that they touch', () => {
    for (const { name, launches } of sections) {
      // The stores of a depthwise weight gradient, a few floats for each channel, are judged only with its loads.
      const alone = name === 'depthwise: 3x3, weight' ? ['globalLoad'] : ACCESSES;
      for (const accesses of [ACCESSES, ...alone.map((access) => [access])]) {
        const sum = (counter: string) => total(launches, ...accesses.map((access) => access + counter));
        expect
          .soft(sum('Bytes') / (SECTOR_BYTES * sum('Sectors')), `${accesses} of ${name}`)
          .toBeGreaterThanOrEqual(0.9);
      }
    }
  });

  test('norm kernels move no more than 1.1 times the least bytes', () => {
    for (const { name, launches, facts } of named('norm')) {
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
