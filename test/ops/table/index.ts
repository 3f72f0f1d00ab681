import { elementwiseRows } from './elementwise.ts';
import { imageRows } from './images.ts';
import { indexingRows } from './indexing.ts';
import { kernelRows } from './kernels.ts';
import { lossRows } from './losses.ts';
import { reductionRows } from './reductions.ts';
import { shapeRows } from './shape.ts';

export const table = [elementwiseRows, reductionRows, shapeRows, indexingRows, imageRows, lossRows, kernelRows].flat();
