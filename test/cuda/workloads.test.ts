import { expect, test } from 'vitest';
import { unreachedKernels } from '../../scripts/build-products.js';
import { simulate } from './simulate.ts';

// The kernel report and the test of seeds rest on this.
test.each([
  ['sm_90', '90a'],
  ['sm_80', '80'],
  ['sm_75', '75'],
])('on %s, the workloads launch every kernel', (profile, architecture) => {
  const launches = simulate('every-kernel.js', { profile, launchOnly: true }).flatMap((section) => section.launches);
  expect(unreachedKernels(architecture, launches)).toEqual([]);
  expect(unreachedKernels(architecture, []).length).toBeGreaterThan(100);
});
