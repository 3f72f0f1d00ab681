import { coarse, distinctIndices, indices, mask, type Row, real, STORAGE } from './row.ts';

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

export const indexingRows: Row[] = [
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
