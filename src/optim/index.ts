export { Adam, type AdamOptions, AdamW, SGD, type SGDOptions } from './algorithms.js';
export { clipGradNorm } from './clip.js';
export { OneCycleLR, type OneCycleOptions } from './one-cycle.js';
export {
  Optimizer,
  type OptimizerState,
  type ParameterGroup,
  type ParameterList,
  type UpdateOptions,
} from './optimizer.js';
export type { SavedParameterState } from './parameter-state.js';
export type { Curve, Schedule, ScheduleState } from './schedule.js';
export {
  CosineAnnealingLR,
  LambdaLR,
  LinearLR,
  MultiStepLR,
  type PlateauOptions,
  type PlateauState,
  ReduceLROnPlateau,
  StepLR,
  type WarmupOption,
} from './schedules.js';
export { WeightAverage, type WeightAverageState } from './weight-average.js';
