import { type Row, real, rows } from './row.ts';

const image = real(1, 2, 4, 4);

export const imageRows: Row[] = [
  ...rows('maxPool2d avgPool2d', {
    cases: ({ n, a, b, c }) => [
      [real(n, a, b + 1, c + 1), 3, { stride: 2, padding: 1 }],
      [real(n, 2, b, c), 2],
      [real(1, 9, 2, c), 2, { padding: 'valid' }],
      [real(1, 2, b + 2, c + 2), [3, 2], { stride: [2, 1], padding: [1, 0] }],
      [real(1, 2, b + 1, c + 1), 3, { stride: 2, padding: 1, ceilMode: true }],
      [real(1, 2, b, c), 2, { padding: 1, ceilMode: true }],
      [real(1, 2, b, c), 3, { stride: 2, padding: 'same' }],
      [real(1, 2, b, c), 2, { stride: 1, padding: [0, 1, 1, 0] }],
      [real(1, 1, b + 2, c + 2), 2, { stride: 3 }],
    ],
    sums: true,
    errors: {
      SHAPE: [
        [real(4, 4), 2],
        [image, 5],
      ],
      ARGUMENT: [
        [image, 0],
        [image, 2, { stride: 0 }],
        [image, 2, { padding: -1 }],
        [image, 2, { padding: 'full' }],
      ],
    },
  }),
  {
    op: 'adaptiveAvgPool2d',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [3, 2]],
      [real(n, a, b, c), 1],
      [real(1, 2, b, c), [b + 2, c]],
    ],
    sums: true,
    errors: { SHAPE: [[real(4), 1]], ARGUMENT: [[image, -1]] },
  },
  {
    op: 'interpolate',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), { size: [7, 3], mode: 'bilinear' }],
      [real(n, 2, b, c), { scale: 2 }],
      ...[{ size: [7, 3] }, { scale: [1.5, 0.5] }, { size: 1 }].flatMap((target) => [
        [real(1, 2, b, c), { ...target, mode: 'nearest' }],
        [real(1, 2, b, c), { ...target, mode: 'bilinear' }],
        [real(1, 2, b, c), { ...target, mode: 'bilinear', alignCorners: true }],
      ]),
    ],
    sums: true,
    errors: {
      SHAPE: [[real(4), { scale: 2 }]],
      ARGUMENT: [{}, { size: 2, scale: 2 }, { scale: -1 }, { scale: 2, mode: 'cubic' }].map((bad) => [image, bad]),
    },
  },
  {
    op: 'pixelShuffle',
    cases: ({ n, a, c }) => [
      [real(n, 8, a, c), 2],
      [real(1, 9, 2, a), 3],
    ],
    errors: { SHAPE: [[image, 2]], ARGUMENT: [[image, 0]] },
  },
  {
    op: 'pixelUnshuffle',
    cases: ({ n, a, c }) => [
      [real(n, 2, 2 * a, 2 * c), 2],
      [real(1, 1, 3, 3 * a), 3],
    ],
    errors: { SHAPE: [[image, 3]], ARGUMENT: [[image, 0]] },
  },
];
