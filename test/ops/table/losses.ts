import { indices, type Row, real, type Sizes, share } from './row.ts';

const matrix = real(2, 3);
const labels = indices(0, 3, [2]);

function pointwise(op: string, target: typeof real, settings: object[], badSettings: object[] = []): Row {
  return {
    op,
    cases: ({ n, a, b }: Sizes) => [
      [real(n, a, b), target(n, a, b)],
      [real(n, 19), target(n, 19), { reduction: 'sum' }],
      [real(n, b), target(n, b), { reduction: 'none' }],
      [real(), target(), { reduction: 'mean' }],
      ...settings.map((options) => [real(a, b), target(a, b), { ...options, reduction: 'none' }]),
    ],
    errors: {
      SHAPE: [[matrix, target(2, 4)]],
      ARGUMENT: [{ reduction: 'average' }, ...badSettings].map((options) => [matrix, target(2, 3), options]),
    },
  };
}

const table: Row[] = [
  {
    op: 'crossEntropy',
    cases: ({ n, a, b, c }) => [
      [real(2 * n, b), indices(0, b, [2 * n])],
      [real(n, 37), indices(0, 37, [n], 'int64'), { reduction: 'sum', labelSmoothing: 0.1 }],
      [real(n, a, b, c), indices(0, a, [n, b, c]), { reduction: 'none', ignoreIndex: 1 }],
      [real(9, a), indices(-1, a, [9]), { ignoreIndex: -1, labelSmoothing: 0.2 }],
      [real(a, b), indices(-100, -99, [a])],
      [real(n, b), share(n, b)],
      [real(n, a, b), share(n, a, b), { reduction: 'none', labelSmoothing: 0.1 }],
    ],
    errors: {
      SHAPE: [[matrix, indices(0, 3, [3])]],
      ARGUMENT: [
        [matrix, labels, { reduction: 'average' }],
        [matrix, labels, { labelSmoothing: 1.5 }],
        [matrix, indices(3, 4, [2])],
        [matrix, indices(-1, 0, [2])],
      ],
    },
  },
  pointwise('binaryCrossEntropyWithLogits', share, []),
  pointwise('sigmoidFocalLoss', share, [{ alpha: 0.6, gamma: 0.5 }, { alpha: -1 }, { gamma: 0 }]),
  pointwise('smoothL1Loss', real, [{ beta: 0.3 }, { beta: 0 }], [{ beta: -1 }]),
  pointwise('mseLoss', real, []),
];

export const lossRows: Row[] = table.map((row) => ({ ...row, result: 'float32', sums: true }));
