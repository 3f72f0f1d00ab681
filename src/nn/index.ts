export {
  ELU,
  GELU,
  Hardsigmoid,
  Hardswish,
  LeakyReLU,
  Mish,
  ReLU,
  ReLU6,
  Sigmoid,
  SiLU,
  Softmax,
  Softplus,
  Tanh,
} from './activation-layers.js';
export { type AttentionMasks, MultiheadAttention, type MultiheadAttentionOptions } from './attention.js';
export { type BatchNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d, type BatchNormLayerOptions } from './batch-norm.js';
export { foldBatchNorm, freezeBatchNorm, updateBatchNorm } from './batch-norm-tools.js';
export {
  Conv1d,
  type Conv1dLayerOptions,
  Conv2d,
  type Conv2dLayerOptions,
  Conv3d,
  type Conv3dLayerOptions,
  ConvTranspose2d,
  type ConvTranspose2dLayerOptions,
  ConvTranspose3d,
  type ConvTranspose3dLayerOptions,
} from './conv-layers.js';
export * as init from './init.js';
export { buffer, parameter } from './members.js';
export { type ForwardHook, type Layer, Module } from './module.js';
export {
  GroupNorm,
  type InstanceNorm,
  InstanceNorm1d,
  InstanceNorm2d,
  InstanceNorm3d,
  type InstanceNormOptions,
  LayerNorm,
} from './norm-layers.js';
export { Sequential } from './sequential.js';
export type { LoadResult, StateDict } from './state.js';
export {
  AdaptiveAvgPool2d,
  AdaptiveMaxPool2d,
  AvgPool2d,
  AvgPool3d,
  Dropout,
  Dropout2d,
  Dropout3d,
  DropPath,
  Flatten,
  Identity,
  MaxPool2d,
  MaxPool3d,
  Upsample,
} from './stateless-layers.js';
export { type BiasOption, Embedding, Linear } from './weighted-layers.js';
