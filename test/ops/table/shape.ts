import { type Row, real, rows, STORAGE } from './row.ts';

const matrix = real(2, 3);

const table: Row[] = [
  {
    op: 'reshape',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [n * a, b * c]],
      [real(n, a, b), [b, -1, a]],
      [real(1, 1), []],
    ],
    errors: { SHAPE: [[4], [-1, -1], [4, -1], [-2, -3], [1, 1, 1, 1, 1, 1, 1, 2, 3]].map((shape) => [matrix, shape]) },
  },
  {
    op: 'permute',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [0, 2, 3, 1]],
      [real(n, a, b), [-1, 0, 1]],
      [real(2, 1, 2, 2, 1, 2, 2, 2), [7, 0, 6, 1, 5, 2, 4, 3]],
    ],
    errors: { SHAPE: [[0], [0, 0], [0, 2]].map((dims) => [matrix, dims]) },
  },
  {
    op: 'transpose',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 0, -1],
      [real(a, b), 1, 1],
    ],
    errors: { SHAPE: [[matrix, 0, 2]] },
  },
  {
    op: 'flatten',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), 1],
      [real(n, a, b)],
      [real(n, a, b), -2],
      [real()],
      [real(n, a, b, c), 1, 2],
      [real(n, a, b), 0, { end: -2 }],
    ],
    errors: {
      SHAPE: [
        [matrix, 2],
        [matrix, 1, 0],
      ],
    },
  },
  {
    op: 'squeeze',
    cases: ({ n, b }) => [
      [real(n, 1, b), 1],
      [real(n, 1), -1],
      [real(n, b), 1],
    ],
    errors: { SHAPE: [[matrix, 2]] },
  },
  {
    op: 'unsqueeze',
    cases: ({ n, b }) => [
      [real(n, b), 1],
      [real(n, b), -1],
      [real(), 0],
    ],
    errors: { SHAPE: [[matrix, 3]] },
  },
  {
    op: 'expand',
    cases: ({ n, a, b }) => [
      [real(n, 1, b), [n, a, b]],
      [real(a, 1), [n, -1, b]],
      [real(), [a, b]],
    ],
    errors: { SHAPE: [[3], [4, 3]].map((shape) => [matrix, shape]) },
  },
  {
    op: 'tile',
    cases: ({ n, a, b }) => [
      [real(n, a, b), [2, 1, 3]],
      [real(n, b), [2]],
      [real(b), [a, 2]],
      [real(2, 1, 2, 1, 2), [2, 2, 2, 2, 2]],
    ],
  },
  {
    op: 'flip',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [1, -1]],
      [real(n, b), [0]],
    ],
    errors: { SHAPE: [[matrix, [2]]] },
  },
  {
    op: 'slice',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 2, 1, 100, 2],
      [real(n, a, b), 1, 1],
      [real(n, b), -1, -2, -1],
      [real(a, b), 0, 2, 1],
    ],
    errors: { SHAPE: [[matrix, 2, 0]], ARGUMENT: [[matrix, 0, 0, 2, 0]] },
  },
  {
    op: 'select',
    cases: ({ n, a, b }) => [
      [real(n, b, a), 1, 1],
      [real(n, b), -1, -1],
      [real(b), 0, 0],
    ],
    errors: { SHAPE: [[matrix, 2, 0]], ARGUMENT: [2, -3, 0.5].map((index) => [matrix, 0, index]) },
  },
  {
    op: 'split',
    cases: ({ n, a, b }) => [
      [real(n, a + b, 2), [a, b], 1],
      [real(n, b), [1, 0, b - 1], -1],
      [real(2 * a + 1, b), 2, 0],
    ],
    errors: { SHAPE: [[matrix, [1, 1], 1]] },
  },
  {
    op: 'cat',
    cases: ({ n, a, b, c }) => [
      [[real(n, a, b, 2), real(n, c, b, 2)], 1],
      [[real(n, b), real(0, b), real(1, b)], 0],
      [[real(n, a), real(n, 1), real(n, b)], -1],
      [[real(a)], 0],
    ],
    errors: { SHAPE: [real(2, 4), real(3)].map((other) => [[matrix, other], 0]), ARGUMENT: [[[], 0]] },
  },
  {
    op: 'stack',
    cases: ({ n, b }) => [
      [[real(n, b), real(n, b), real(n, b)], 1],
      [[real(n, b), real(n, b)], -1],
      [[real(), real()], 0],
    ],
    errors: { SHAPE: [[[matrix, real(3, 3)], 0]], ARGUMENT: [[[], 0]] },
  },
  { op: 'meshgrid', cases: ({ n, b }) => [[real(n), real(b)]], errors: { SHAPE: [[matrix, real(2)]] } },
  {
    op: 'pad',
    cases: ({ n, a, b, c }) => {
      const [uneven, after] = [
        [1, 2],
        [0, 3],
      ];
      return [
        [real(n, a, b, c), [uneven, after], { value: 1 }],
        [real(n, b), [uneven]],
        [real(n, b), [uneven, after], { value: -0.3 }],
        [real(n, b), [[-1, 2]]],
        ...['reflect', 'replicate', 'circular'].map((mode) => [real(n, a, b + 1, c + 2), [uneven, after], { mode }]),
      ];
    },
    errors: {
      SHAPE: [
        [real(2), [0, 1].map(() => [1, 1])],
        [matrix, [[3, 0]], { mode: 'reflect' }],
        [matrix, [[0, 4]], { mode: 'circular' }],
      ],
      ARGUMENT: [
        [matrix, [[1]]],
        [matrix, [[1, 1]], { mode: 'edge' }],
        [matrix, [[1, 1]], { mode: 'reflect', value: 1 }],
      ],
    },
  },
  {
    op: 'chunk',
    cases: ({ n, a, b }) => [
      [real(n, 2 * b + 1, a), 2, 1],
      [real(a, 5), 4, { dim: -1 }],
      [real(n, b), 2],
    ],
    errors: { SHAPE: [[matrix, 2, 2]], ARGUMENT: [[matrix, 0]] },
  },
  {
    op: 'unbind',
    cases: ({ n, a, b }) => [[real(n, a, b), 1], [real(a, b), { dim: -1 }], [real(b)]],
    errors: { SHAPE: [[matrix, 2], [real()]] },
  },
  {
    op: 'roll',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [1, -7], [1, -1]],
      [real(n, b), 3],
      [real(n, b), b, { dims: 1 }],
      [real(n, b), 1, 0],
      [real(n, a, b), [2, 1, -5, 1], [2, 0, -1, 1]],
    ],
    errors: {
      SHAPE: [[matrix, 1, 2]],
      ARGUMENT: [
        [matrix, [1, 1], 0],
        [matrix, 0.5, 0],
      ],
    },
  },
  ...rows('tril triu', {
    cases: ({ n, a, b }) => [[real(n, a, b)], [real(b, a), -1], [real(n, b), { diagonal: 2 }], [real(a, b), 2 ** 40]],
    errors: { SHAPE: [[real(3)]], ARGUMENT: [[matrix, 0.5]] },
  }),
];

export const shapeRows: Row[] = table.map((row) => ({ ...row, integers: STORAGE }));
