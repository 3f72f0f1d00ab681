// Every op that takes a tensor first. Each is exported as a function, and is a method of Tensor.
export {
  dropout,
  elu,
  gelu,
  hardsigmoid,
  hardswish,
  leakyRelu,
  mish,
  relu,
  relu6,
  sigmoid,
  silu,
  softplus,
  tanh,
} from './activations.js';
export { index, indexPut } from './advanced-indexing.js';
export { scaledDotProductAttention } from './attention.js';
export { batchNorm, convBatchNorm } from './batch-norm.js';
export {
  add,
  atan2,
  clamp,
  div,
  floorDiv,
  maskedFill,
  maximum,
  minimum,
  mul,
  pow,
  remainder,
  sub,
  where,
} from './binary.js';
export {
  boxConvert,
  completeBoxIouLoss,
  distanceBoxIouLoss,
  generalizedBoxIou,
  generalizedBoxIouLoss,
} from './box-geometry.js';
export { boxIou, nms, nmsPadded } from './boxes.js';
export { conv1d, conv2d, conv3d, convTranspose2d, convTranspose3d } from './conv.js';
export { assign, clone, contiguous, detach, to } from './convert.js';
export { bincount, repeatInterleave } from './counting.js';
export { bernoulli, onesLike, zerosLike } from './creation.js';
export { crossEntropy } from './cross-entropy.js';
export { embedding, gather, indexSelect, maskedSelect, nonzero, oneHot, scatter, scatterAdd } from './indexing.js';
export { interpolate } from './interpolate.js';
export { allclose, eq, ge, gt, isFinite, isNaN, le, logicalAnd, logicalNot, logicalOr, lt, ne } from './logic.js';
export { binaryCrossEntropyWithLogits, klDiv, l1Loss, mseLoss, sigmoidFocalLoss, smoothL1Loss } from './losses.js';
export { cdist, norm, normalize, prod, std } from './magnitudes.js';
export { linear, matmul } from './matmul.js';
export { cumsum, sort, topk } from './order.js';
export { pad } from './padding.js';
export { adaptiveAvgPool2d, adaptiveMaxPool2d, avgPool2d, avgPool3d, maxPool2d, maxPool3d } from './pooling.js';
export { flip, pixelShuffle, pixelUnshuffle, roll, tile, tril, triu } from './rearrange.js';
export { all, any, argmax, argmin, logSumExp, max, mean, min, sum, variance } from './reductions.js';
export { groupNorm, instanceNorm, layerNorm } from './sample-norms.js';
export { affineGrid, gridSample, roiAlign } from './sampling.js';
export { logSoftmax, softmax } from './softmax.js';
export {
  abs,
  atan,
  ceil,
  cos,
  erf,
  exp,
  floor,
  log,
  log1p,
  neg,
  round,
  rsqrt,
  sign,
  sin,
  sqrt,
  square,
} from './unary.js';
export {
  chunk,
  expand,
  flatten,
  meshgrid,
  permute,
  reshape,
  select,
  slice,
  split,
  squeeze,
  transpose,
  unbind,
  unsqueeze,
} from './views.js';
