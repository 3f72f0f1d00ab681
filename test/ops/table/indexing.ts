import { always, coarse, distinctIndices, indices, mask, type Row, real, STORAGE } from './row.ts';

const matrix = real(2, 3);
const scatterErrors = {
  SHAPE: [
    [matrix, 2, indices(0, 2, [2, 3]), matrix],
    [matrix, 0, indices(0, 2, [2, 3]), real(2, 2)],
    [matrix, 0, indices(0, 2, [3]), real(3)],
  ],
  DTYPE: [[matrix, 0, matrix, matrix]],
  ARGUMENT: [
    [matrix, 0, indices(2, 3, [1, 3]), real(1, 3)],
    [matrix, 0, indices(-1, 0, [1, 3]), real(1, 3)],
  ],
};

const hasMask = (list) => list.some((entry) => entry?.traits.dtype === 'bool');
const badIndices = {
  SHAPE: [[null, null, null], [mask(3)], [mask(2, 3), indices(0, 2, [1])], [indices(0, 2, [2]), indices(0, 2, [3])]],
  DTYPE: [[real(2)]],
  ARGUMENT: [[0], [indices(2, 3, [1])], [indices(-3, -2, [1])], [indices(0, 1, [1]), indices(3, 4, [1])]],
};
const withBadIndices = (...rest: unknown[]) =>
  Object.fromEntries(
    Object.entries(badIndices).map(([code, lists]) => [code, lists.map((list) => [matrix, list, ...rest])]),
  );

export const indexingRows: Row[] = [
  {
    op: 'index',
    cases: ({ n, a, b, c }) => [
      [real(a, b, c), [indices(-a, a, [n, 3]), null, indices(0, c, [3], 'int64')]],
      [real(n, a, b, c), [null, indices(0, a, [2, 1]), indices(-b, b, [3])]],
      [real(a, b), [indices(-a, a, [n], 'int64')]],
      [real(a, b), [null, indices(0, b, [])]],
      [real(n, b), []],
      [real(n, a, b), [mask(n, a)]],
      [real(n, a, b), [null, mask(a, b)]],
      [real(a, b, c), [mask(a), null, indices(0, c, [1])]],
    ],
    isSizedByData: ([, list]) => hasMask(list),
    integers: STORAGE,
    errors: withBadIndices(),
  },
  {
    op: 'indexPut',
    cases: ({ n, a, b, c }) => [
      [real(n, b, c), [null, distinctIndices(b, [2], 0)], real(n, 2, c)],
      [real(a, b, c), [distinctIndices(a, [Math.min(n, 2)], 0), null, indices(-c, c, [1], 'int64')], real(b)],
      [real(a, b), [indices(-a, a, [n, 3])], 1],
      [real(n, a, b), [null, mask(a)], 1],
      [real(n, a, b), [mask(n, a)], real(b)],
      [real(a, b), [indices(0, a, [9]), indices(0, 2, [9])], real(9), { accumulate: true }],
      [real(a, b), [mask(a, b)], 0.3, { accumulate: true }],
    ],
    isSizedByData: ([, list, values, options]) =>
      hasMask(list) && (typeof values !== 'number' || options !== undefined),
    integers: { int32: 'int32' },
    sums: true,
    errors: { ...withBadIndices(1), DTYPE: [[mask(2), [], 1, { accumulate: true }]] },
  },
  {
    op: 'embedding',
    cases: ({ n, a, b }) => [
      [indices(0, a, [n, 7]), real(a, b)],
      [indices(0, a, [], 'int64'), real(a, b)],
    ],
    errors: {
      SHAPE: [[indices(0, 2, [2]), real(3)]],
      DTYPE: [[matrix, matrix]],
      ARGUMENT: [2, -1].map((bad) => [indices(bad, bad + 1, [1]), matrix]),
    },
  },
  {
    op: 'repeatInterleave',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 3, { dim: 1 }],
      [real(n, b), 2],
      [real(a, b), 0, { dim: 0 }],
      [real(a, n), indices(0, 4, [n]), { dim: -1 }],
      [real(b), indices(2, 3, [1], 'int64')],
    ],
    isSizedByData: ([, repeats]) => typeof repeats !== 'number',
    integers: STORAGE,
    errors: { SHAPE: [[matrix, indices(0, 2, [4])]], ARGUMENT: [-1, indices(-1, 0, [6])].map((bad) => [matrix, bad]) },
  },
  {
    op: 'bincount',
    cases: ({ n, b }) => [
      [indices(0, b, [9 * n]), { weights: real(9 * n) }],
      [indices(0, 3, [9 * n], 'uint8'), { minLength: 5 }],
      [indices(0, b, [9 * n], 'int64')],
    ],
    isSizedByData: always,
    result: (args) => (args[1]?.weights ? 'float32' : 'int32'),
    sums: true,
    errors: {
      SHAPE: [[indices(0, 2, [2, 2])], [indices(0, 2, [2]), { weights: real(3) }]],
      DTYPE: [[real(2)]],
      ARGUMENT: [[indices(-1, 0, [2])], [indices(2 ** 32, 2 ** 32 + 1, [1], 'int64')]],
    },
  },
  {
    op: 'indexSelect',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 1, indices(0, a, [7])],
      [real(a, b), 0, indices(0, a, [n], 'int64')],
      [real(n, b), -1, indices(-1, 2, [9]), { fill: 1 }],
    ],
    integers: STORAGE,
    errors: {
      SHAPE: [[matrix, 2, indices(0, 2, [2])]],
      DTYPE: [[matrix, 0, real(2)]],
      ARGUMENT: [
        [matrix, 0, indices(2, 3, [1])],
        [matrix, 0, indices(-1, 0, [1])],
        [matrix, 0, indices(-2, -1, [1]), { fill: 0 }],
        [matrix, 0, indices(2 ** 32, 2 ** 32 + 1, [1], 'int64')],
      ],
    },
  },
  {
    op: 'gather',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 1, indices(0, a, [n, 7, b])],
      [real(a, b), 0, indices(0, a, [n, b - 1], 'int64')],
      [real(n, b), -1, indices(-1, 2, [n, 9]), { fill: 1 }],
    ],
    integers: STORAGE,
    errors: {
      SHAPE: [[3], [1, 4]].map((shape) => [matrix, 0, indices(0, 2, shape)]),
      DTYPE: [[matrix, 0, matrix]],
      ARGUMENT: [2, -1].map((bad) => [matrix, 0, indices(bad, bad + 1, [1, 3])]),
    },
  },
  {
    op: 'scatter',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 1, distinctIndices(a, [n, a - 1, b], 1), real(n, a - 1, b)],
      [real(a, b), -1, distinctIndices(b, [a - 1, 2], 1, 'int64'), real(a - 1, 2)],
      [real(n, a), 1, indices(0, a, [n, 9]), real(n, 9)],
    ],
    integers: STORAGE,
    errors: scatterErrors,
  },
  {
    op: 'scatterAdd',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 1, indices(0, a, [n, 7, b]), real(n, 7, b)],
      [real(a, b), -1, indices(0, b, [a - 1, n], 'int64'), real(a - 1, n)],
      [real(n, a), 1, indices(0, a, [n, 2]), real(n + 1, b + 1)],
      [real(a), 0, indices(0, a, [37]), real(37)],
    ],
    integers: { int32: 'int32' },
    sums: true,
    errors: scatterErrors,
  },
  {
    op: 'maskedSelect',
    isSizedByData: always,
    cases: ({ n, a, b }) => [
      [real(n, a, b), mask(n, a, b)],
      [real(n, a, b), mask(b)],
      [real(b), mask(a, b)],
    ],
    integers: STORAGE,
    errors: { SHAPE: [[matrix, mask(2)]], DTYPE: [[matrix, matrix]] },
  },
  {
    op: 'nonzero',
    isSizedByData: always,
    cases: ({ n, a, b }) => [[coarse(n, a, b)], [coarse(37)], [mask(a, b)]],
    result: 'int32',
    integers: { int32: 'int32', uint8: 'int32', bool: 'int32' },
  },
  {
    op: 'oneHot',
    cases: ({ n, a, b }) => [
      [indices(-1, b, [n, a, 4]), b],
      [indices(0, b, [a], 'int64'), b],
      [indices(0, b, []), b],
    ],
    result: 'float32',
    errors: { DTYPE: [[matrix, 3]], ARGUMENT: [3, -2].map((bad) => [indices(bad, bad + 1, [2]), 3]) },
  },
];
