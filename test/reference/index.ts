import { activations } from './activations.ts';
import { scaledDotProductAttention } from './attention.ts';
import { boxGeometry, nms, nmsPadded } from './boxes.ts';
import { conv2d, convTranspose2d } from './conv.ts';
import { einsum } from './einsum.ts';
import { elementwise } from './elementwise.ts';
import { images } from './images.ts';
import { indexing } from './indexing.ts';
import { losses } from './losses.ts';
import { linear, matmul } from './matmul.ts';
import { batchNorm, sampleNorms } from './norm.ts';
import { reductions } from './reductions.ts';
import { sampling } from './sampling.ts';
import { shapes } from './shape.ts';

/** Every op in float64, under the library's name and with its arguments. */
export const reference = {
  ...elementwise,
  ...activations,
  ...reductions,
  ...shapes,
  ...indexing,
  ...images,
  ...losses,
  ...boxGeometry,
  ...sampling,
  ...sampleNorms,
  scaledDotProductAttention,
  einsum,
  matmul,
  linear,
  conv1d: conv2d,
  conv2d,
  conv3d: conv2d,
  convTranspose2d,
  convTranspose3d: convTranspose2d,
  batchNorm,
  convBatchNorm: (x, weight, convOptions, normOptions) => batchNorm(conv2d(x, weight, convOptions), normOptions),
  nms,
  nmsPadded,
};
