export { Adam, type AdamOptions, AdamW, SGD, type SGDOptions } from './algorithms.js';
export { clipGradNorm } from './clip.js';
export type { Optimizer, OptimizerState, ParameterGroup } from './optimizer.js';
export { CosineAnnealingLR, LinearLR, type PlateauOptions, ReduceLROnPlateau, StepLR } from './schedules.js';
export { WeightAverage } from './weight-average.js';
