/** The rows of native/math/elementwise.h, in any order. */
// biome-ignore format: a word list
export const formulas = [
  'copy', 'add', 'sub', 'mul', 'div', 'floorDiv', 'remainder', 'pow', 'minimum', 'maximum', 'clamp', 'where',
  'mulAdd', 'fma', 'subMul', 'lerp', 'maskedScale', 'neg', 'abs', 'sign', 'square', 'sqrt', 'rsqrt', 'exp', 'log',
  'log1p', 'sin', 'cos', 'atan', 'floor', 'ceil', 'round', 'eq', 'ne', 'lt', 'le', 'logicalAnd', 'logicalOr',
  'isFinite', 'relu', 'leakyRelu', 'sigmoid', 'tanh', 'silu', 'gelu', 'softplus', 'binaryCrossEntropy', 'focalLoss',
  'smoothL1', 'squaredError', 'divisorGradient', 'modulusGradient', 'baseGradient', 'exponentGradient',
  'greaterGradient', 'clampGradient', 'absGradient', 'squareGradient', 'sqrtGradient', 'rsqrtGradient', 'expGradient',
  'log1pGradient', 'sinGradient', 'cosGradient', 'atanGradient', 'reluGradient', 'leakyReluGradient',
  'sigmoidGradient', 'tanhGradient', 'siluGradient', 'geluGradient', 'softplusGradient', 'binaryCrossEntropyGradient',
  'focalLossGradient', 'focalTargetGradient', 'smoothL1Gradient', 'squaredErrorGradient', 'erf', 'erfGradient',
  'atan2', 'atan2Gradient', 'relu6', 'relu6Gradient', 'hardsigmoid', 'hardsigmoidGradient', 'hardswish',
  'hardswishGradient', 'mish', 'mishGradient', 'elu', 'eluGradient', 'tanhGelu', 'tanhGeluGradient',
] as const;

export type Formula = (typeof formulas)[number];
