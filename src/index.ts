import './ops/methods.js';

export * as amp from './amp/index.js';
export { type BackwardOptions, grad } from './autograd/backward.js';
export { checkpoint } from './autograd/checkpoint.js';
export { type CustomGradient, type CustomResult, type CustomResults, customOp } from './autograd/custom-op.js';
export { noGrad } from './autograd/mode.js';
export { type Compiled, type CompileStats, compile } from './compile/compile.js';
export { assertClose } from './core/assert-close.js';
export type { Nameable } from './core/checks.js';
export { type Device, defaultDevice, devices, setDefaultDevice } from './core/device.js';
export type { DType, FloatType, HalfType, IndexType, NumericType, Promoted, Widened } from './core/dtype.js';
export { type ErrorCode, HalfcoreError } from './core/errors.js';
export { manualSeed } from './core/random.js';
export type { DataOf, ElementOf, Nested } from './core/reading.js';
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
export { type AnyTensor, Tensor } from './core/tensor.js';
export * as dist from './dist/index.js';
export * as io from './io/index.js';
export * as nn from './nn/index.js';
export type { Activation, DropoutOptions, EluOptions, GeluOptions, LeakyReluOptions } from './ops/activations.js';
export type { IndexPutOptions, Indices } from './ops/advanced-indexing.js';
export type { AttentionOptions } from './ops/attention.js';
export type { BatchNormOptions } from './ops/batch-norm.js';
export type { Arithmetic, ClampOptions, FloatArithmetic } from './ops/binary.js';
export type { BoxFormat, BoxLossOptions } from './ops/box-geometry.js';
export type { NmsOptions, PaddedDetections } from './ops/boxes.js';
export type {
  Conv1dOptions,
  Conv2dOptions,
  Conv3dOptions,
  ConvOptions,
  ConvTranspose2dOptions,
  ConvTranspose3dOptions,
  ConvTransposeOptions,
  WindowOptions,
} from './ops/conv.js';
export type { BincountOptions, BinnedType } from './ops/counting.js';
export {
  arange,
  type CreateOptions,
  eye,
  type FloatData,
  full,
  linspace,
  type NestedData,
  ones,
  rand,
  randint,
  randn,
  randperm,
  type TensorData,
  type TensorOptions,
  tensor,
  zeros,
} from './ops/creation.js';
export type { CrossEntropyOptions } from './ops/cross-entropy.js';
export { einsum } from './ops/einsum.js';
export * from './ops/index.js';
export type { FillOptions } from './ops/indexing.js';
export type { InterpolateOptions } from './ops/interpolate.js';
export {
  type CpuKernelArguments,
  type Kernel,
  type KernelArray,
  type KernelDefinition,
  type KernelOptions,
  type KernelOutput,
  kernel,
} from './ops/kernel.js';
export type { CloseOptions, Comparison, Predicate } from './ops/logic.js';
export type {
  BinaryCrossEntropyOptions,
  FocalLossOptions,
  KlDivOptions,
  LossOptions,
  SmoothL1Options,
} from './ops/losses.js';
export type { NormalizeOptions, NormOptions, PowerOption } from './ops/magnitudes.js';
export type { Operand } from './ops/operands.js';
export type { Sorted, SortOptions, TopkOptions } from './ops/order.js';
export type { PadOptions } from './ops/padding.js';
export type { AvgPool3dOptions, AvgPoolOptions, Pool3dOptions, PoolOptions } from './ops/pooling.js';
export { cat, type Joined, stack } from './ops/rearrange.js';
export type { ExtremumOptions, ReduceOptions, VarianceOptions } from './ops/reductions.js';
export type { SampleNormOptions } from './ops/sample-norms.js';
export type { GridSampleOptions, RoiAlignOptions } from './ops/sampling.js';
export type { ExactFunction, FloatFunction } from './ops/unary.js';
export type { Parts } from './ops/views.js';
export type { AxisCount, Padding, Padding1d, Padding3d, Size1d, Size2d, Size3d } from './ops/window.js';
export * as optim from './optim/index.js';
export { profile } from './perf/profile.js';
export type { Profile, ProfiledLaunch } from './perf/report.js';
export { type TuneOptions, tune } from './perf/tune.js';
