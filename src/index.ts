import './ops/methods.js';

export * as amp from './amp/index.js';
export { type BackwardOptions, grad } from './autograd/backward.js';
export { checkpoint } from './autograd/checkpoint.js';
export { type CustomGradient, type CustomResult, type CustomResults, customOp } from './autograd/custom-op.js';
export { noGrad } from './autograd/mode.js';
export { type Compiled, type CompileStats, compile } from './compile/compile.js';
export { assertClose } from './core/assert-close.js';
export { type Device, defaultDevice, devices, setDefaultDevice } from './core/device.js';
export type { DType, FloatType } from './core/dtype.js';
export { type ErrorCode, HalfcoreError } from './core/errors.js';
export { manualSeed } from './core/random.js';
export {
  emptyCache,
  type MemoryStats,
  memoryStats,
  resetPeakMemory,
  setMemoryLimit,
  setNumThreads,
  synchronize,
} from './core/runtime.js';
export { dispose, keep, scope } from './core/scope.js';
export { Tensor } from './core/tensor.js';
export * as dist from './dist/index.js';
export * as io from './io/index.js';
export * as nn from './nn/index.js';
export type { Activation } from './ops/activations.js';
export type { Indices } from './ops/advanced-indexing.js';
export type { AttentionOptions } from './ops/attention.js';
export type { BatchNormOptions } from './ops/batch-norm.js';
export type { BoxFormat } from './ops/box-geometry.js';
export type { NmsOptions, PaddedDetections } from './ops/boxes.js';
export type {
  Conv1dOptions,
  Conv2dOptions,
  Conv3dOptions,
  ConvTranspose2dOptions,
  ConvTranspose3dOptions,
} from './ops/conv.js';
export {
  arange,
  type CreateOptions,
  eye,
  full,
  linspace,
  ones,
  rand,
  randint,
  randn,
  randperm,
  type TensorOptions,
  tensor,
  zeros,
} from './ops/creation.js';
export { einsum } from './ops/einsum.js';
export * from './ops/index.js';
export type { InterpolateOptions } from './ops/interpolate.js';
export type { LossOptions } from './ops/losses.js';
export type { AvgPoolOptions, PoolOptions } from './ops/pooling.js';
export { cat, stack } from './ops/rearrange.js';
export type { ReduceOptions } from './ops/reductions.js';
export type { SampleNormOptions } from './ops/sample-norms.js';
export type { GridSampleOptions, RoiAlignOptions } from './ops/sampling.js';
export type { Padding, Padding3d, Size2d, Size3d } from './ops/window.js';
export * as optim from './optim/index.js';
export { profile } from './perf/profile.js';
export type { Profile, ProfiledLaunch } from './perf/report.js';
export { type TuneOptions, tune } from './perf/tune.js';
