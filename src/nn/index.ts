export { BatchNorm1d, BatchNorm2d, type BatchNormLayerOptions } from './batch-norm.js';
export { foldBatchNorm, freezeBatchNorm, updateBatchNorm } from './batch-norm-tools.js';
export * as init from './init.js';
export { buffer, parameter } from './members.js';
export { type ForwardHook, type Layer, Module } from './module.js';
export { GroupNorm, LayerNorm } from './norm-layers.js';
export { Sequential } from './sequential.js';
export type { LoadResult, StateDict } from './state.js';
export {
  AdaptiveAvgPool2d,
  AvgPool2d,
  Dropout,
  Dropout2d,
  Flatten,
  Identity,
  LeakyReLU,
  MaxPool2d,
  ReLU,
  SiLU,
  Upsample,
} from './stateless-layers.js';
export {
  Conv2d,
  type Conv2dLayerOptions,
  ConvTranspose2d,
  type ConvTranspose2dLayerOptions,
  Linear,
} from './weighted-layers.js';
