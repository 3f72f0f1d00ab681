import { ARITHMETIC, coarse, type Input, type Row, real, rows, type Sizes } from './row.ts';

function overOneDim(make: (...shape: number[]) => Input, { n, a, b, c }: Sizes): unknown[][] {
  return [
    [make(n, a, b, c), { dim: 1 }],
    [make(n, 37), { dim: -1, keepdim: true }],
    [make(n, a, b), { dim: 0 }],
    [make(n, a, b)],
    [make(a, b), { keepdim: true }],
  ];
}

function overDims(make: (...shape: number[]) => Input, sizes: Sizes): unknown[][] {
  const { n, a, b, c } = sizes;
  return [
    ...overOneDim(make, sizes),
    [make(n, a, b, c), { dim: [2, 3] }],
    [make(n, a, b, c), { dim: [0, -1, 2], keepdim: true }],
  ];
}

const badDims = { SHAPE: [2, -3].map((dim) => [real(2, 3), { dim }]), ARGUMENT: [[real(2), { keepdim: 'yes' }]] };
const cases = (sizes: Sizes) => overDims(real, sizes);
const withUnitDims = (sizes: Sizes) => [...cases(sizes), [real()], [real(sizes.a, 1), { dim: 1 }]];
const powers = [1, 3, Infinity];
const ordering = { result: ['widest', 'int32'], integers: { int32: 'int32' } };

export const reductionRows: Row[] = [
  { op: 'sum', cases: withUnitDims, result: 'float32', integers: ARITHMETIC, sums: true, errors: badDims },
  ...rows('mean logSumExp', { cases: withUnitDims, autocast: 'float32', sums: true, errors: badDims }),
  ...rows('variance std', {
    cases: (sizes) => [...cases(sizes), [real(sizes.n, sizes.b), { dim: 1, correction: 0 }]],
    autocast: 'float32',
    sums: true,
    errors: badDims,
  }),
  {
    op: 'prod',
    cases: ({ n, a, b }) => [
      [real(n, a, b), { dim: 1 }],
      [real(n, 7), { dim: -1, keepdim: true }],
      [real(n, b, 2), { dim: [0, 2] }],
      [real(2, 3)],
      [real()],
      [coarse(a, 5).with({ constant: false }), { dim: 1 }],
    ],
    result: 'float32',
    integers: { int32: 'int32' },
    sums: true,
    errors: badDims,
  },
  {
    op: 'norm',
    cases: (sizes) => [...withUnitDims(sizes), ...powers.map((p) => [real(sizes.n, sizes.b), { dim: 1, p }])],
    autocast: 'float32',
    sums: true,
    errors: { ...badDims, ARGUMENT: [[real(2), { p: 0.5 }]] },
  },
  {
    op: 'normalize',
    cases: ({ n, a, b }) => [
      [real(n, b, a)],
      ...powers.map((p) => [real(n, b), { dim: -1, p }]),
      [real(a, b), { eps: 2.5 }],
    ],
    sums: true,
    errors: { SHAPE: [[real(3)]], ARGUMENT: [[real(2, 3), { eps: -1 }]] },
  },
  {
    op: 'cdist',
    cases: ({ n, a, b, c }) => [
      [real(n, a, c), real(n, b, c)],
      ...powers.map((p) => [real(n, c), real(2, b, c), { p }]),
    ],
    autocast: 'float32',
    sums: true,
    errors: {
      SHAPE: [
        [real(2, 3), real(2, 4)],
        [real(3), real(3)],
      ],
      ARGUMENT: [[real(2, 3), real(2, 3), { p: 0 }]],
    },
  },
  ...rows('max min', {
    cases: (sizes) => [...withUnitDims(sizes), [real(sizes.n, sizes.b), { dim: 0, initial: 0 }]],
    integers: { int32: 'int32' },
    errors: badDims,
  }),
  ...rows('any all', {
    cases: (sizes) => overDims(coarse, sizes),
    result: 'bool',
    integers: { bool: 'bool', int32: 'bool', uint8: 'bool' },
    errors: badDims,
  }),
  ...rows('argmax argmin', {
    cases: (sizes) => [...overOneDim(real, sizes), ...overOneDim(coarse, sizes)],
    result: 'int32',
    integers: { int32: 'int32', uint8: 'int32' },
    errors: badDims,
  }),
  {
    op: 'sort',
    cases: ({ n, a, b }) => [
      [real(n, a, b), { dim: 1, descending: true }],
      [real(n, 37)],
      [real(n, b), { dim: 0 }],
      [coarse(n, 37), { descending: true }],
      [coarse(37, a), { dim: 0 }],
    ],
    ...ordering,
    errors: { SHAPE: badDims.SHAPE },
  },
  {
    op: 'topk',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 2, { dim: 1 }],
      [real(n, 37), 5],
      [real(n, b), 100, { dim: 0 }],
      [real(b), 0],
      [coarse(n, 37), 20],
      [coarse(n, 37), 20, { largest: false }],
      [real(b, a), 2, { dim: 0, largest: false }],
    ],
    ...ordering,
    errors: { SHAPE: [[real(2, 3), 1, { dim: 2 }]], ARGUMENT: [-1, 1.5].map((k) => [real(3), k]) },
  },
  {
    op: 'cumsum',
    cases: ({ n, a, b }) => [
      [real(n, a, b), 1],
      [real(n, 37), -1],
      [real(n, b), 0],
    ],
    integers: ARITHMETIC,
    sums: true,
    errors: { SHAPE: [[real(2, 3), 2]] },
  },
];
