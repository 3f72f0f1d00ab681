// Every op that takes a tensor first. Each is exported as a function, and is a method of Tensor.
export { dropout, gelu, leakyRelu, relu, sigmoid, silu, softplus, tanh } from './activations.js';
export { batchNorm, convBatchNorm } from './batch-norm.js';
export { add, clamp, div, floorDiv, maximum, minimum, mul, pow, remainder, sub, where } from './binary.js';
export { boxIou, nms, nmsPadded } from './boxes.js';
export { conv2d, convTranspose2d } from './conv.js';
export { assign, clone, contiguous, detach, to } from './convert.js';
export { onesLike, zerosLike } from './creation.js';
export { gather, indexSelect, maskedSelect, nonzero, oneHot, scatter, scatterAdd } from './indexing.js';
export { eq, ge, gt, isFinite, isNaN, le, logicalAnd, logicalNot, logicalOr, lt, ne } from './logic.js';
export { binaryCrossEntropyWithLogits, crossEntropy, mseLoss, sigmoidFocalLoss, smoothL1Loss } from './losses.js';
export { linear, matmul } from './matmul.js';
export { cumsum, sort, topk } from './order.js';
export { flip, pad, pixelShuffle, pixelUnshuffle, tile } from './rearrange.js';
export { all, any, argmax, argmin, logSumExp, max, mean, min, sum, variance } from './reductions.js';
export { adaptiveAvgPool2d, avgPool2d, interpolate, maxPool2d } from './resample.js';
export { logSoftmax, softmax } from './softmax.js';
export { abs, atan, ceil, cos, exp, floor, log, log1p, neg, round, rsqrt, sign, sin, sqrt, square } from './unary.js';
export {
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
  unsqueeze,
} from './views.js';
