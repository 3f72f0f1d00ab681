import { always, boxes, coarse, Input, indices, mask, positive, type Row, real, scatteredBoxes, share } from './row.ts';

const image = real(1, 4, 5, 5);
const volume = real(1, 2, 3, 3, 3);
const filters = real(2, 4, 3, 3);
const float32 = { dtype: 'float32' };
const dense = { autocast: 'half', sums: true } as const;

/** Small whole numbers, whose convolution is exact in every dtype. */
const whole = (...shape: number[]) => new Input(shape, (random) => random.integers(shape));

const affine = (channels: number) => ({ weight: real(channels).with(float32), bias: real(channels).with(float32) });
const frozen = (channels: number) => ({
  runningMean: real(channels).with({ ...float32, constant: true }),
  runningVar: positive(channels).with({ ...float32, constant: true }),
  training: false,
});
const normOnlyActivations = ['relu6', 'hardswish', 'mish', 'gelu'];
const boxFormats = ['xyxy', 'xywh', 'cxcywh'];
const badConvOptions = [
  { stride: 0 },
  { stride: 1.5 },
  { dilation: 0 },
  { groups: 0 },
  { padding: -1 },
  { padding: [1, 1, 1] },
];

export const kernelRows: Row[] = [
  {
    op: 'matmul',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b), real(n, b, c)],
      [real(a, b), real(b, c)],
      [real(a, n), real(n, c)],
      [real(n, 1, a, b), real(2, b, c)],
      [real(n, a, b), real(b, c)],
      [real(a, b), real(n, b, c)],
      [real(b), real(n, b, c)],
      [real(n, a, b), real(b)],
      [real(b), real(b)],
    ],
    ...dense,
    errors: {
      SHAPE: [
        [real(2, 3), real(4, 2)],
        [real(2, 2, 3), real(3, 3, 2)],
        [real(), real(2)],
      ],
      DTYPE: [[mask(2, 2), real(2, 2)]],
    },
  },
  {
    op: 'linear',
    cases: ({ n, a, b, c }) => [
      [real(n, b), real(c, b), { bias: real(c) }],
      [real(n, a, b), real(c, b), { bias: real(c) }],
      [real(a, n), real(c, n), { bias: real(c) }],
      [real(b), real(c, b)],
    ],
    ...dense,
    errors: {
      SHAPE: [
        [real(2, 3), real(3, 2)],
        [real(2, 3), real(4, 3), { bias: real(3) }],
      ],
    },
  },
  {
    op: 'conv2d',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), real(2, a, 3, 3), { bias: real(2), padding: 1 }],
      [real(n, 2, b, c), real(a, 2, 1, 1)],
      [real(n, 4, b, c), real(2, 2, 2, 2), { groups: 2, stride: [2, 1], padding: [1, 0] }],
      [real(n, a, b, c), real(a, 1, 3, 3), { bias: real(a), groups: a, padding: 'same', activation: 'silu' }],
      [real(1, 2, b + 3, c), real(a, 2, 3, 2), { dilation: [2, 1], padding: 'valid', activation: 'relu' }],
      [real(1, 2, b, c), real(a, 2, 2, 3), { bias: real(a), stride: 2, padding: 'same', activation: 'silu' }],
      [real(1, 2, b, c), real(a, 2, 2, 2), { padding: [0, 1, 2, 0], activation: { leakyRelu: 0.1 } }],
      [real(1, 2, b, c), real(a, 2, 1, 1), { activation: { leakyRelu: -0.5 } }],
      ...normOnlyActivations.map((activation) => [real(1, 2, b, c), real(a, 2, 1, 1), { activation }]),
    ],
    ...dense,
    errors: {
      SHAPE: [
        [real(5, 5), filters],
        [image, real(2, 3, 3, 3)],
        [image, real(2, 4, 6, 6)],
        [image, real(3, 2, 3, 3), { groups: 2 }],
        [image, filters, { bias: real(3) }],
      ],
      DTYPE: [[mask(1, 4, 5, 5), filters]],
      ARGUMENT: [...badConvOptions, { padding: 'full' }, { activation: 'swish' }].map((bad) => [image, filters, bad]),
    },
  },
  {
    op: 'convTranspose2d',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), real(a, 2, 2, 2), { bias: real(2), stride: 2 }],
      [real(1, 2, b, c), real(2, a, 3, 3)],
      [real(1, 4, a, c), real(4, 1, 3, 3), { groups: 2, stride: 2, padding: 1, outputPadding: [1, 0] }],
      [real(1, a, 2, c), real(a, 1, 3, 3), { bias: real(a), groups: a, stride: 2, padding: 'same' }],
      [real(1, 2, a, c), real(2, 2, 1, 4), { stride: 2, padding: 'same' }],
      [real(1, 2, a, c), real(2, 2, 2, 2), { dilation: 2, stride: [1, 3], padding: [0, 1, 2, 0] }],
    ],
    ...dense,
    errors: {
      SHAPE: [
        [image, filters],
        [image, real(4, 2, 3, 3), { bias: real(4) }],
      ],
      ARGUMENT: [...badConvOptions, { stride: 2, outputPadding: 2 }].map((bad) => [image, real(4, 2, 3, 3), bad]),
    },
  },
  {
    op: 'conv1d',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b + 2), real(c, a, 3), { bias: real(c), padding: 1, activation: 'relu' }],
      [real(1, 4, b + 4), real(2, 2, 2), { groups: 2, stride: [2], dilation: 3, padding: [0, 2] }],
    ],
    ...dense,
    errors: { SHAPE: [[image, filters]], ARGUMENT: [[real(1, 2, 5), real(2, 2, 3), { stride: [1, 1] }]] },
  },
  {
    op: 'conv3d',
    cases: ({ n, a, b, c }) => [
      [real(n, a, 3, 2, c), real(2, a, 3, 3, 3), { bias: real(2), padding: 1 }],
      [real(n, 2, b, 2, 2), real(a, 2, 1, 1, 1), { activation: 'relu' }],
      [real(2, 4, b, 2, 3), real(2, 2, 2, 1, 2), { groups: 2, stride: [2, 1, 1], padding: [1, 0, 0] }],
      [real(1, a, b, 3, 2), real(a, 1, 3, 3, 3), { groups: a, stride: 2, padding: 'same', activation: 'silu' }],
      [real(1, 2, b + 5, 2, 2), real(2, 2, 3, 1, 1), { dilation: 2, stride: [3, 1, 1], padding: [0, 2, 1, 0, 0, 0] }],
      [real(1, 2, b + 3, 1, 2), real(2, 2, 2, 1, 1), { dilation: 2, stride: 2, padding: [3, 0, 0] }],
    ],
    ...dense,
    errors: {
      SHAPE: [
        [image, filters],
        [volume, real(2, 3, 1, 1, 1)],
        [volume, real(2, 2, 4, 1, 1)],
      ],
      ARGUMENT: [{ stride: [1, 1] }, { padding: [1, 1, 1, 1] }].map((bad) => [volume, real(2, 2, 1, 1, 1), bad]),
    },
  },
  {
    op: 'convTranspose3d',
    cases: ({ n, a, b }) => [
      [real(n, a, 2, b, 2), real(a, 2, 2, 2, 2), { bias: real(2), stride: 2 }],
      [real(1, 4, a, 2, 2), real(4, 1, 3, 3, 2), { groups: 2, stride: 2, padding: 1, outputPadding: [1, 0, 0] }],
      [real(2, 2, a, 1, 2), real(2, 2, 2, 1, 1), { bias: real(2), stride: [4, 1, 1], dilation: 2 }],
      [real(1, 2, a, 2, 2), real(2, 1, 3, 3, 3), { padding: 'same' }],
    ],
    ...dense,
    errors: { SHAPE: [[image, filters]], ARGUMENT: [[volume, real(2, 2, 1, 1, 1), { outputPadding: 1 }]] },
  },
  {
    op: 'batchNorm',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, 2), { ...affine(a), training: true, residual: real(n, a, b, 2), activation: 'relu' }],
      [real(4 * n, b), { training: true, eps: 0.01 }],
      [real(n, a, b + 2), { ...affine(a), training: true, activation: 'silu' }],
      [real(n, a, 2, c), { ...affine(a), ...frozen(a) }],
      [real(1, a), { ...frozen(a), residual: real(1, a), activation: { leakyRelu: 0.1 } }],
      [real(n, a, b), { ...affine(a), ...frozen(a), activation: { leakyRelu: -0.5 } }],
      ...normOnlyActivations.flatMap((activation) => [
        [real(n, a, 2, b, 2), { ...affine(a), training: true, activation }],
        [real(n, a, b), { ...affine(a), ...frozen(a), residual: real(n, a, b), activation }],
      ]),
    ],
    result: 'first',
    sums: true,
    errors: {
      SHAPE: [
        [real(4), { training: true }],
        [image, { ...affine(3), training: true }],
        [image, frozen(3)],
        [image, { training: true, residual: real(1, 4, 5, 4) }],
      ],
      DTYPE: [[mask(2, 2), { training: true }]],
      ARGUMENT: [{ training: false }, { training: true, eps: -1 }, { training: true, activation: 'swish' }].map(
        (bad) => [image, bad],
      ),
    },
  },
  {
    op: 'convBatchNorm',
    cases: ({ n, a, b, c }) => [
      [whole(n, a, b, c), whole(2, a, 3, 3), { padding: 1 }, { training: true, activation: 'silu' }],
      [whole(n, 2, b, c), whole(2, 1, 2, 2), { groups: 2 }, { training: true, residual: real(n, 2, b - 1, c - 1) }],
    ],
    ...dense,
    errors: {
      SHAPE: [
        [image, real(2, 3, 3, 3), {}, { training: true }],
        [image, filters, {}, { ...affine(4), training: true }],
      ],
      ARGUMENT: [
        [image, filters, { stride: 0 }, { training: true }],
        [image, filters, {}, {}],
      ],
    },
  },
  {
    op: 'nms',
    isSizedByData: always,
    cases: ({ n }) => [
      [boxes(15 * n), share(15 * n), { iouThreshold: 0.4 }],
      [boxes(15 * n), coarse(15 * n)],
      [boxes(30), real(30), { classes: indices(0, 3, [30]), scoreThreshold: -0.5 }],
      [boxes(30), real(30), { classes: indices(0, 3, [30], 'int64'), maxOutput: 4 }],
    ],
    result: 'int32',
    errors: {
      SHAPE: [
        [real(3, 5), real(3)],
        [boxes(3), real(2)],
        [boxes(3), real(3), { classes: indices(0, 2, [2]) }],
      ],
      DTYPE: [[mask(3, 4), real(3)]],
      ARGUMENT: [{ maxOutput: -1 }, { iouThreshold: NaN }].map((bad) => [boxes(3), real(3), bad]),
    },
  },
  {
    op: 'nmsPadded',
    cases: ({ n, a }) => [
      [boxes(n, 20), share(n, 20), { maxOutput: 25, classes: indices(0, 2, [n, 20]) }],
      [boxes(a, 10 * n), real(a, 10 * n), { maxOutput: 3, scoreThreshold: 0.5, iouThreshold: 0.3 }],
    ],
    result: 'int32',
    errors: {
      SHAPE: [
        [boxes(3), real(3), { maxOutput: 2 }],
        [boxes(2, 3), real(1, 3), { maxOutput: 2 }],
      ],
      ARGUMENT: [[boxes(2, 3), real(2, 3), {}]],
    },
  },
  {
    op: 'boxIou',
    cases: ({ n, a, b }) => [
      [boxes(n), boxes(b)],
      [boxes(n, a), boxes(n, 2)],
    ],
    result: 'float32',
    errors: { SHAPE: [[real(2, 3), boxes(2)]] },
  },
  {
    op: 'generalizedBoxIou',
    cases: ({ n, a, b }) => [
      [scatteredBoxes(n), scatteredBoxes(b)],
      [boxes(n, a), boxes(n, 2)],
    ],
    result: 'float32',
    errors: { SHAPE: [[real(2, 3), boxes(2)]] },
  },
  {
    op: 'boxConvert',
    cases: ({ n, a }) => boxFormats.flatMap((from) => boxFormats.map((to) => [real(n, a, 4), from, to])).slice(1),
    errors: { SHAPE: [[real(2, 3), 'xyxy', 'xywh']], ARGUMENT: [[boxes(2), 'xyxy', 'yxyx']] },
  },
  {
    op: 'einsum',
    cases: ({ n, a, b, c }) => [
      ['bqc,bchw->bqhw', [real(n, a, c), real(n, c, 2, b)]],
      ['...ij, ...jk', [real(n, 1, a, b), real(2, b, c)]],
      ['ij,kj->ki', [real(a, n), real(b, n)]],
      ['bi,bi->b', [real(n, b), real(n, b)]],
      ['i,j->ji', [real(a), real(b)]],
      ['ijk,jl->li', [real(a, b, 2), real(b, c)]],
      ['ij,jk->ik', [real(a, 1), real(b, c)]],
      ['ij,jk,kl->il', [real(a, b), real(b, c), real(c, 2)]],
      ['iji->ji', [real(a, b, a)]],
      ['ii', [real(b, b)]],
      ['ba', [real(n, b)]],
    ],
    ...dense,
    errors: {
      SHAPE: [
        ['ij,jk', [real(2, 3), real(2, 3)]],
        ['ijk', [real(2, 3)]],
        ['ii', [real(2, 3)]],
      ],
      DTYPE: [['i', [mask(2)]]],
      ARGUMENT: ['i,j', 'i->j', 'i->ii', '1', 'i->i->i', 3].map((equation) => [equation, [real(2)]]),
    },
  },
  {
    op: 'scaledDotProductAttention',
    cases: ({ n, a, b, c }) => [
      [real(n, 2, a, 8), real(n, 2, b, 8), real(n, 2, b, 8)],
      [real(n, a, c), real(n, b, c), real(n, b, 2), { scale: 0.3, isCausal: true }],
      [real(2, 2, b, c), real(2, 1, 2, c), real(2, c), { mask: mask(2, 1, b, 2) }],
      [real(2, a, c), real(2, b, c), real(2, b, c), { mask: real(a, b) }],
      [real(2, 1, 2, a, 2), real(2, 1, n, 2), real(2, 1, n, 2), { mask: mask(a, 1) }],
      [real(n, c), real(b, c), real(b, c), { mask: real(b).with({ constant: true }) }],
      [real(2, 129), real(a, 129), real(a, 2), { mask: mask(2, a) }],
    ],
    ...dense,
    roundsFactor: true,
    errors: {
      SHAPE: [
        [real(8), real(2, 8), real(2, 8)],
        [real(2, 8), real(2, 4), real(2, 8)],
        [real(2, 8), real(2, 8), real(3, 8)],
        [real(2, 2, 8), real(3, 2, 8), real(3, 2, 8)],
        [real(2, 8), real(3, 8), real(3, 8), { mask: mask(3, 2) }],
      ],
      DTYPE: [[real(2, 8), real(2, 8), real(2, 8), { mask: indices(0, 2, [2, 2]) }]],
      ARGUMENT: [{ dropout: 2 }, { scale: NaN }, { isCausal: 1 }].map((bad) => [
        real(2, 8),
        real(2, 8),
        real(2, 8),
        bad,
      ]),
    },
  },
  {
    op: 'layerNorm',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b + 2), b + 2, { weight: real(b + 2), bias: real(b + 2) }],
      [real(n, b, c), [b, c], { weight: real(b, c), eps: 0.01 }],
      [real(a, 40), [40], { bias: real(40) }],
      [real(b + 2), b + 2],
    ],
    sums: true,
    errors: {
      SHAPE: [
        [image, 4],
        [image, 5, { weight: real(4) }],
      ],
      ARGUMENT: [[image, 5, { eps: -1 }]],
    },
  },
  {
    op: 'groupNorm',
    cases: ({ n, a, b, c }) => [
      [real(n, 2 * a, b, 2), 2, { weight: real(2 * a), bias: real(2 * a) }],
      [real(n, 8), 1, { weight: real(8), eps: 0.01 }],
      [real(1, a, 2, 2, c), a],
    ],
    sums: true,
    errors: {
      SHAPE: [
        [real(4), 2],
        [image, 3],
        [image, 2, { bias: real(2) }],
      ],
      ARGUMENT: [[image, 0]],
    },
  },
  {
    op: 'instanceNorm',
    cases: ({ n, a, b }) => [[real(n, a, b, 2), { weight: real(a), bias: real(a) }], [real(n, a, b + 2)]],
    sums: true,
    errors: { SHAPE: [[real(2, 3)], [real(2, 3, 1, 1)]] },
  },
];
