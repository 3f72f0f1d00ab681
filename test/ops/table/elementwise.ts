import {
  ARITHMETIC,
  coarse,
  given,
  Input,
  mask,
  positive,
  type Row,
  real,
  rows,
  type Sizes,
  STORAGE,
  within,
} from './row.ts';

type Maker = (...shape: number[]) => Input;

const unary =
  (make: Maker) =>
  ({ n, a, b, c }: Sizes) => [[make(n, a, b, c)], [make(37)], [make()]];

const binary =
  (left: Maker, right: Maker, number: number) =>
  ({ n, a, b, c }: Sizes) => [
    [left(n, a, b, c), right(a, 1, 1)],
    [left(n, 19), right(n, 19)],
    [left(n, 1, b), right(a, 1)],
    [left(a, b), right()],
    [left(), right()],
    [left(n, b), number],
    [number, right(n, b)],
    [left(a), 2],
  ];

const wide = (...shape: number[]) => within(-8, 8, shape);
const certainties = (...shape: number[]) => new Input(shape, (random) => random.integers(shape, 0, 1));
const int64 = real(2).with({ dtype: 'int64' });
const mismatched = { SHAPE: [[real(2, 3), real(2, 4)]] };
const arithmeticErrors = { ...mismatched, DTYPE: [[int64, int64]] };
const TO_FLOAT = { int32: 'float32' };
const TO_BOOL = { int32: 'bool', int64: 'bool', uint8: 'bool', bool: 'bool' };
const special = given([1, NaN, Infinity, -Infinity, 0, -2.5]);

export const elementwiseRows: Row[] = [
  ...rows('add sub mul', { cases: binary(real, real, 0.3), integers: ARITHMETIC, errors: arithmeticErrors }),
  ...rows('minimum maximum', {
    cases: binary(real, real, 0.25),
    integers: { int32: 'int32' },
    errors: arithmeticErrors,
  }),
  {
    op: 'div',
    cases: binary(real, positive, 0.3),
    integers: { int32: 'float32', uint8: 'float32' },
    errors: arithmeticErrors,
  },
  ...['floorDiv', 'remainder'].map((op) => ({
    op,
    cases: (sizes: Sizes) => [...binary(real, positive, 0.75)(sizes), [real(sizes.b), -0.75], [real(sizes.b), -3]],
    integers: { int32: 'int32', uint8: 'int32' },
    differentiable: op === 'remainder',
    errors: arithmeticErrors,
  })),
  {
    op: 'pow',
    cases: (sizes) => [...binary(positive, real, 0.3)(sizes), [real(sizes.b), 3], [real(sizes.b), 2]],
    integers: TO_FLOAT,
    autocast: 'float32',
    errors: arithmeticErrors,
  },
  { op: 'atan2', cases: binary(real, real, 0.3), integers: TO_FLOAT, errors: arithmeticErrors },
  ...rows('neg square', {
    cases: unary(real),
    integers: { int32: 'int32', uint8: 'int32' },
    errors: { DTYPE: [[int64]] },
  }),
  ...rows('abs sign floor ceil round', { cases: unary(real), integers: { int32: 'int32' } }),
  ...rows('sin cos atan erf', { cases: unary(real), integers: TO_FLOAT }),
  ...rows('sqrt rsqrt log1p', { cases: unary(positive), integers: TO_FLOAT }),
  { op: 'exp', cases: unary(real), integers: TO_FLOAT, autocast: 'float32' },
  { op: 'log', cases: unary(positive), integers: TO_FLOAT, autocast: 'float32' },
  {
    op: 'clamp',
    cases: ({ n, a, b }) => [
      [real(n, a, b), { min: -1, max: 1 }],
      [real(a, b), { min: 0.25 }],
      [real(a, b), { max: -0.5 }],
    ],
    integers: { int32: 'int32' },
    errors: { ARGUMENT: [[real(2), { min: '0' }]] },
  },
  ...rows('eq ne lt le gt ge', {
    cases: (sizes) => [...binary(coarse, coarse, 1)(sizes), [real(sizes.a, sizes.b), real(sizes.b)]],
    result: 'bool',
    integers: TO_BOOL,
    errors: mismatched,
  }),
  ...rows('logicalAnd logicalOr', {
    cases: ({ n, a, b }) => [
      [mask(n, a, b), mask(a, 1)],
      [coarse(n, 19), coarse(n, 19)],
    ],
    result: 'bool',
    integers: { int32: 'bool', bool: 'bool' },
    errors: { SHAPE: [[mask(2, 3), mask(2, 4)]] },
  }),
  { op: 'logicalNot', cases: unary(coarse), result: 'bool', integers: { int32: 'bool', bool: 'bool' } },
  ...rows('isNaN isFinite', {
    cases: ({ n, b }) => [[real(n, b)], [special.with({ dtype: 'float32' })], [special.with({ dtype: 'float16' })]],
    result: 'bool',
    integers: { int32: 'bool' },
  }),
  {
    op: 'where',
    cases: ({ n, a, b }) => [
      [mask(n, a, b), real(n, a, b), real(b)],
      [mask(a, 1), real(n, 1, b), real(a, b)],
      [mask(n, b), real(n, b), 0.3],
      [mask(n, b), -2, real(b)],
      [mask(n, b), 1, 0],
    ],
    integers: { int32: 'int32' },
    errors: { SHAPE: [[mask(3), real(2), real(2)]], DTYPE: [[real(2), real(2), real(2)]] },
  },

  {
    op: 'maskedFill',
    cases: ({ n, a, b }) => [
      [real(n, a, b), mask(a, 1), 1],
      [real(n, b), mask(n, b), -0.3],
    ],
    integers: STORAGE,
    errors: { SHAPE: [[real(3), mask(2, 3), 0]], DTYPE: [[real(2), real(2), 0]], ARGUMENT: [[real(2), mask(2), '0']] },
  },

  ...rows('relu sigmoid tanh silu softplus', { cases: unary(real) }),
  ...rows('relu6 hardsigmoid hardswish mish', { cases: unary(wide) }),
  {
    op: 'gelu',
    cases: (sizes) => [...unary(real)(sizes), [wide(37), { approximate: 'tanh' }]],
    errors: { ARGUMENT: [[real(2), { approximate: true }]] },
  },
  {
    op: 'elu',
    cases: (sizes) => [...unary(real)(sizes), [wide(37), { alpha: 0.3 }]],
    errors: { ARGUMENT: [[real(2), { alpha: NaN }]] },
  },
  { op: 'bernoulli', cases: unary(certainties), differentiable: false, errors: { DTYPE: [[mask(2)]] } },
  {
    op: 'leakyRelu',
    cases: ({ n, a, b }) => [[real(n, a, b), { slope: 0.1 }], [real(37)], [real(b), { slope: -1.5 }]],
    errors: { ARGUMENT: [[real(2), { slope: 'steep' }]] },
  },
  ...rows('softmax logSoftmax', {
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), 1],
      [real(n, 37), -1],
      [real(n, b), 0],
      [real(a, 1), 1],
    ],
    sums: true,
    autocast: 'float32',
    errors: { SHAPE: [[real(2, 3), 2]] },
  }),
  {
    op: 'dropout',
    cases: ({ n, b }) => [
      [real(n, b), { p: 1, training: true }],
      [real(n, b), { p: 0, training: true }],
      [real(n, b), { p: 0.5, training: false }],
    ],
    errors: { ARGUMENT: [-0.1, 1.5, NaN].map((p) => [real(2), { p, training: true }]) },
  },
];
