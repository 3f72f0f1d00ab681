import { boxes, indices, positive, type Row, real, type Sizes, scatteredBoxes, share } from './row.ts';

const matrix = real(2, 3);
const labels = indices(0, 3, [2]);
const classWeights = (count: number) => positive(count).with({ constant: true });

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

function withMore(row: Row, cases: Row['cases'], errors: Row['errors'] = {}): Row {
  const joined = Object.entries(row.errors).map(([code, lists]) => [code, [...lists, ...(errors[code] ?? [])]]);
  return { ...row, cases: (sizes) => [...row.cases(sizes), ...cases(sizes)], errors: Object.fromEntries(joined) };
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
      [real(2 * n, b), indices(-1, b, [2 * n], 'int64'), { weight: classWeights(b), ignoreIndex: -1 }],
      [real(n, 37, c), indices(0, 37, [n, c], 'uint8'), { weight: classWeights(37), labelSmoothing: 0.1 }],
      [real(n, a, b), share(n, a, b), { weight: classWeights(a) }],
      [real(n, b), share(n, b)],
      [real(n, a, b), share(n, a, b), { reduction: 'none', labelSmoothing: 0.1 }],
    ],
    errors: {
      SHAPE: [
        [matrix, indices(0, 3, [3])],
        [matrix, labels, { weight: classWeights(2) }],
      ],
      ARGUMENT: [
        [matrix, labels, { reduction: 'average' }],
        [matrix, labels, { labelSmoothing: 1.5 }],
        [matrix, indices(3, 4, [2])],
        [matrix, indices(-1, 0, [2])],
      ],
    },
  },
  withMore(
    pointwise('binaryCrossEntropyWithLogits', share, []),
    ({ n, a, b }) => [
      [real(n, a, b), share(n, a, b), { weight: classWeights(b), posWeight: positive(a, 1).with({ constant: true }) }],
      [real(n, b), share(n, b), { weight: classWeights(b), reduction: 'none' }],
    ],
    { SHAPE: [{ weight: real(2) }, { posWeight: real(1, 2, 3) }].map((bad) => [matrix, matrix, bad]) },
  ),
  withMore(
    pointwise('sigmoidFocalLoss', share, [{ alpha: 0.6, gamma: 0.5 }, { alpha: -1 }, { gamma: 0 }]),
    ({ n, a, b }) => [[real(n, a, b), indices(-1, b, [n, a]), { reduction: 'none' }]],
    { SHAPE: [[matrix, indices(0, 3, [3])]], ARGUMENT: [3, -2].map((bad) => [matrix, indices(bad, bad + 1, [2])]) },
  ),
  pointwise('l1Loss', real, []),
  withMore(pointwise('klDiv', positive, [{ logTarget: true }]), ({ n, b }) => [
    [real(n, b), positive(n, b), { reduction: 'batchmean' }],
  ]),
  ...['generalizedBoxIouLoss', 'distanceBoxIouLoss', 'completeBoxIouLoss'].map((op) => ({
    op,
    cases: ({ n, a }: Sizes) => [
      [boxes(n, a), boxes(n, a)],
      // torchvision's complete loss gives `eps` to only one of its divisors.
      [scatteredBoxes(9), scatteredBoxes(9), { reduction: 'none', eps: op.startsWith('complete') ? 1e-7 : 0.01 }],
      [boxes(), boxes(), { reduction: 'sum' }],
    ],
    errors: {
      SHAPE: [
        [matrix, matrix],
        [boxes(2), boxes(3)],
      ],
      ARGUMENT: [[boxes(2), boxes(2), { eps: -1 }]],
    },
  })),
  pointwise('smoothL1Loss', real, [{ beta: 0.3 }, { beta: 0 }], [{ beta: -1 }]),
  pointwise('mseLoss', real, []),
];

export const lossRows: Row[] = table.map((row) => ({ ...row, result: 'float32', sums: true }));
