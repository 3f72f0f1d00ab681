import { mapLines, Nd } from '../../reference/array.ts';
import { Input, mask, type Row, real, rows, type Sizes, within } from './row.ts';

const image = real(1, 2, 4, 4);

const volume = real(1, 2, 3, 4, 4);

const planarPools = ({ n, a, b, c }: Sizes) => [
  [real(n, a, b + 1, c + 1), 3, { stride: 2, padding: 1 }],
  [real(n, 2, b, c), 2],
  [real(1, 9, 2, c), 2, { padding: 'valid' }],
  [real(1, 2, b + 2, c + 2), [3, 2], { stride: [2, 1], padding: [1, 0] }],
  [real(1, 2, b + 1, c + 1), 3, { stride: 2, padding: 1, ceilMode: true }],
  [real(1, 2, b, c), 2, { padding: 1, ceilMode: true }],
  [real(1, 2, b, c), 3, { stride: 2, padding: 'same' }],
  [real(1, 2, b, c), 2, { stride: 1, padding: [0, 1, 1, 0] }],
  [real(1, 1, b + 2, c + 2), 2, { stride: 3 }],
];

const volumePools = ({ n, a, b, c }: Sizes) => [
  [real(n, a, b, 2, c), 2],
  [real(1, 2, b + 1, 3, 3), 3, { stride: 2, padding: 1, ceilMode: true }],
  [real(1, 1, b + 1, 2, c), [3, 1, 2], { stride: 1, padding: [1, 0, 0] }],
];

function poolRows(axes: string, cases: (sizes: Sizes) => unknown[][], x: Input): Row[] {
  const errors = {
    SHAPE: [
      [real(4, 4), 2],
      [x, 5],
    ],
    ARGUMENT: [[x, 0], ...[{ stride: 0 }, { padding: -1 }, { padding: 'full' }].map((bad) => [x, 2, bad])],
  };
  const uncounted = (sizes: Sizes) =>
    cases(sizes)
      .filter(([, , options]) => options?.padding === 1)
      .map(([input, kernel, options]) => [input, kernel, { ...options, countIncludePad: false }]);
  return [
    { op: `maxPool${axes}`, cases, sums: true, errors },
    { op: `avgPool${axes}`, cases: (sizes) => [...cases(sizes), ...uncounted(sizes)], sums: true, errors },
  ];
}

const points = (...shape: number[]) => within(-1.6, 1.6, shape);

/** Some hang over an image of about 6 × 6. The coordinates are in 64ths, which every dtype scales exactly. */
export function rois(count: number, images: number, reach = 6): Input {
  const draw = (random) =>
    mapLines(new Nd([count, 5]), 1, () => {
      const [x, y, width, height] = [-1, -1, 0, 0].map((least) => Math.round(64 * random.uniform(least, reach)) / 64);
      return [random.integer(0, images - 1), x, y, x + width, y + height];
    });
  return new Input([count, 5], draw, { dtype: 'float32', constant: true });
}

export const imageRows: Row[] = [
  ...poolRows('2d', planarPools, image),
  ...poolRows('3d', volumePools, volume),
  ...rows('adaptiveAvgPool2d adaptiveMaxPool2d', {
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), [3, 2]],
      [real(n, a, b, c), 1],
      [real(1, 2, b, c), [b + 2, c]],
    ],
    sums: true,
    errors: { SHAPE: [[real(4), 1]], ARGUMENT: [[image, -1]] },
  }),
  {
    op: 'interpolate',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), { size: [7, 3], mode: 'bilinear' }],
      [real(n, 2, b, c), { scale: 2 }],
      ...[{ size: [7, 3] }, { scale: [0.5, 1.5] }, { size: 1 }].flatMap((target) =>
        [
          { mode: 'nearest' },
          ...['bilinear', 'bicubic'].flatMap((mode) => [
            { mode },
            { mode, alignCorners: true },
            { mode, antialias: true },
          ]),
        ].map((options) => [real(1, 2, b, c), { ...target, ...options }]),
      ),
      [real(n, 9, 9, 2), { size: [2, 5], mode: 'bicubic', antialias: true }],
      [real(n, 2, 5, 3), { size: [3, 7], mode: 'nearest-exact' }],
      [real(n, 2, 3, 2, c), { scale: 2 }],
      [real(n, 2, b, 2, 3), { size: [3, 4, 2], mode: 'trilinear' }],
      [real(1, 1, b, 2, 3), { scale: 2, mode: 'trilinear', alignCorners: true }],
    ],
    sums: true,
    errors: {
      SHAPE: [
        [real(4), { scale: 2 }],
        [volume, { scale: 2, mode: 'bilinear' }],
        [image, { scale: 2, mode: 'trilinear' }],
      ],
      DTYPE: [[mask(1, 1, 2, 2), { scale: 2, mode: 'bilinear' }]],
      ARGUMENT: [
        {},
        { size: 2, scale: 2 },
        { scale: -1 },
        { scale: 2, mode: 'cubic' },
        { scale: 2, antialias: true },
        { size: [2, 2, 2] },
      ].map((bad) => [image, bad]),
    },
  },
  {
    op: 'gridSample',
    cases: ({ n, a, b, c }) => [
      [real(n, a, b, c), points(n, 2, 3, 2)],
      ...['zeros', 'border', 'reflection'].flatMap((paddingMode) => [
        [real(1, 9, 2, 3), points(1, 1, 4, 2), { paddingMode, alignCorners: true }],
        [real(1, 2, b, c), real(1, 2, 4, 2), { paddingMode, mode: 'nearest' }],
        [real(1, 2, b, c), real(1, 2, 3, 2), { paddingMode, mode: 'bicubic' }],
        [real(2, 2, a, 2, 3), points(2, 2, 1, 3, 3), { paddingMode }],
      ]),
      [real(1, 2, b, c), points(1, n, 3, 2), { mode: 'bicubic', alignCorners: true }],
    ],
    result: 'first',
    sums: true,
    errors: {
      SHAPE: [real(2, 2, 2, 2), real(1, 2, 2, 3), real(1, 2, 2)].map((grid) => [image, grid]),
      ARGUMENT: [
        [image, real(1, 2, 2, 2), { paddingMode: 'wrap' }],
        [volume, real(1, 1, 1, 1, 3), { mode: 'bicubic' }],
      ],
    },
  },
  {
    op: 'affineGrid',
    cases: ({ n, a, b, c }) => [
      [real(n, 2, 3), [n, 1, b, c]],
      [real(2, 3, 4), [2, 1, a, 2, c], { alignCorners: true }],
    ],
    result: 'float32',
    errors: {
      SHAPE: [
        [real(1, 2, 3), [2, 1, 2, 2]],
        [real(1, 2, 3), [1, 2, 2]],
      ],
    },
  },
  {
    op: 'roiAlign',
    cases: ({ n, a, b, c }) => [
      [real(2, a, b, c), rois(2 * n, 2), [2, 3]],
      [real(1, 9, 3, 2), rois(n, 1), 2, { spatialScale: 0.5, samplingRatio: 2, aligned: true }],
      [real(2, 1, b + 2, c + 2), rois(4, 2), 1, { aligned: true }],
    ],
    result: 'first',
    sums: true,
    errors: {
      SHAPE: [
        [image, real(2, 4), 2],
        [real(0, 2, 4, 4), rois(1, 1), 2],
      ],
      ARGUMENT: [
        [image, rois(1, 1), 0],
        [image, rois(1, 1), 2, { samplingRatio: 0.5 }],
        [image, rois(40, 2), 2],
      ],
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
