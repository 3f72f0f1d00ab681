// Every kernel family, described once. The types and the encoder of its launches follow from this, and so do
// native/core/families.h, with its decoder and the backends' lists: `npm run families` rewrites that file.
import { family, type OperandsOf, type ScalarsOf } from './description.js';
import type { Storage } from './storage.js';

const read = { access: 'read' } as const;
const write = { access: 'write' } as const;
const update = { access: 'update' } as const;
const accumulate = { access: 'accumulate' } as const;
const optional = <const O extends object>(operand: O) => ({ ...operand, optional: true }) as const;
const strided = <const O extends object>(operand: O) => ({ ...operand, strided: true }) as const;
const orNumber = <const O extends object>(operand: O) => ({ ...operand, orNumber: true }) as const;

const launchSize = { x: 'size32', y: 'size32', z: 'size32' } as const;
const lines = { outer: 'size', length: 'size', inner: 'size' } as const;
const activation = { kind: ['none', 'relu', 'leakyRelu', 'silu'], slope: 'float' } as const;
const normActivation = { kind: [...activation.kind, 'relu6', 'hardswish', 'mish', 'gelu'], slope: 'float' } as const;
const indexing = { extents: 'extents', dim: 'count32', tableSize: 'count', allowPadding: 'flag' } as const;
const convAxis = {
  input: 'size32',
  output: 'size32',
  kernel: 'size32',
  stride: 'size32',
  padBefore: 'count32',
  dilation: 'size32',
} as const;
const resampleAxis = {
  input: 'size32',
  output: 'size32',
  kernel: 'size32',
  stride: 'size32',
  padBefore: 'count32',
  padAfter: 'count32',
  scale: 'float',
  alignCorners: 'flag',
  countsPadding: 'flag',
} as const;
const attention = {
  batch: 'size32',
  heads: 'size32',
  queries: 'size32',
  keys: 'size32',
  keySize: 'size32',
  valueSize: 'size32',
  scale: 'float',
  isCausal: 'flag',
  dropout: 'float',
} as const;
const attentionInputs = {
  query: strided(read),
  key: strided(read),
  value: strided(read),
  mask: optional(strided(read)),
  seed: optional(read),
};
const scoresOf = ({ batch, heads, queries, keys }: ScalarsOf<typeof attention>) => batch * heads * queries * keys;
const groupedImages = { batch: 'size32', pixels: 'size', channels: 'size32', groups: 'size32' } as const;
const normOperands = { x: read, weight: optional(read), bias: optional(read), y: write, mean: write, invStd: write };
const normGradientOperands = {
  x: read,
  gradient: read,
  weight: optional(read),
  mean: read,
  invStd: read,
  gradX: write,
  gradWeight: optional(write),
  gradBias: optional(write),
};
const coefficients = { alpha: 'float', beta: 'float' } as const;
const mapInput = orNumber(strided(read));
const epilogue = { roundsNorm: 'flag', roundsSum: 'flag', activation } as const;
const epilogueOperands = {
  normMean: optional(read),
  normScale: optional(read),
  normBias: optional(read),
  residual: optional(read),
  gate: optional(read),
  mask: optional(write),
  gateMask: optional(read),
  gradientScale: optional(read),
  unscaled: optional(write),
};

/** For a product that only stores its result. */
export const noEpilogue = { roundsNorm: false, roundsSum: false, activation: { kind: 'none', slope: 0 } } as const;

export const families = {
  map: family({
    header: 'map',
    scalars: { formula: 'formula', integer: 'flag', coefficients, extents: 'extents' },
    operands: { out: strided(write), a: mapInput, b: optional(mapInput), c: optional(mapInput) },
  }),

  mapEach: family({
    header: 'map',
    scalars: { kind: ['copy', 'add'], integer: 'flag' },
    operands: { tensors: { each: { out: write, a: read, b: optional(orNumber(read)) } } },
  }),

  fused: family({
    header: 'fused',
    scalars: {
      extents: 'extents',
      instructions: {
        each: {
          formula: 'formula',
          integer: 'flag',
          coefficients,
          a: 'count32',
          b: 'count32',
          c: 'count32',
          dtype: 'dtype',
          isStored: 'flag',
        },
      },
      sum: { firstLengthDim: 'count32', firstInnerDim: 'count32', scale: 'float' },
    },
    operands: {
      inputs: { each: { value: mapInput } },
      outputs: { each: { value: strided(write) } },
      sums: optional(write),
    },
  }),

  generate: family({
    header: 'generate',
    scalars: {
      kind: ['sequence', 'uniform', 'normal', 'bernoulli', 'bits'],
      count: 'size',
      seed: 'bits64',
      counter: 'count',
      start: 'double',
      step: 'double',
      probability: 'float',
    },
    operands: { stream: optional(read), out: write },
  }),

  reduce: family({
    header: 'lines',
    scalars: { kind: ['sum', 'sumSquares', 'sumExp', 'max', 'min', 'argMax', 'argMin'], lines, scale: 'float' },
    operands: { x: read, center: optional(read), out: write },
  }),

  softmax: family({
    header: 'lines',
    scalars: { kind: ['softmax', 'logSoftmax', 'crossEntropy'], lines, ignoreIndex: 'integer', smoothing: 'float' },
    operands: { x: read, gradient: optional(read), labels: optional(read), weights: optional(read), out: write },
  }),

  scan: family({ header: 'lines', scalars: { lines }, operands: { x: read, out: write } }),

  compact: family({
    header: 'lines',
    scalars: { length: 'size32', count: 'size32' },
    operands: { mask: read, positions: write },
  }),

  sort: family({
    header: 'lines',
    scalars: { rows: 'size32', length: 'size32', descending: 'flag' },
    operands: { x: read, order: write },
  }),

  gather: family({
    header: 'indexing',
    scalars: { indexing },
    operands: { table: strided(read), index: strided(read), fill: orNumber(read), values: strided(write) },
  }),

  scatter: family({
    header: 'indexing',
    scalars: { indexing, add: 'flag' },
    operands: { values: strided(read), index: strided(read), table: strided(update) },
  }),

  resample: family({
    header: 'resample',
    scalars: {
      kind: ['max', 'adaptiveMax', 'average', 'adaptive', 'nearest', 'nearestExact', 'bilinear'],
      backward: 'flag',
      batch: 'size32',
      channels: 'size32',
      height: resampleAxis,
      width: resampleAxis,
    },
    operands: { source: read, savedWinners: optional(read), out: write, winners: optional(write) },
  }),

  filterLines: family({
    header: 'resample',
    scalars: { lines, outputs: 'size32', taps: 'size32' },
    operands: { x: read, starts: read, weights: read, out: write },
  }),

  gridSample: family({
    header: 'sampling',
    scalars: {
      mode: ['nearest', 'bilinear', 'bicubic'],
      padding: ['zeros', 'border', 'reflection'],
      alignCorners: 'flag',
      batch: 'size32',
      channels: 'size32',
      points: 'size32',
      axes: 'size32',
      depth: 'size32',
      height: 'size32',
      width: 'size32',
    },
    operands: {
      x: optional(read),
      grid: read,
      gradient: optional(read),
      y: optional(write),
      gradX: optional(write),
      gradGrid: optional(write),
    },
  }),

  roiAlign: family({
    header: 'sampling',
    scalars: {
      backward: 'flag',
      batch: 'size32',
      channels: 'size32',
      height: 'size32',
      width: 'size32',
      boxes: 'size32',
      binsDown: 'size32',
      binsAcross: 'size32',
      spatialScale: 'float',
      samplingRatio: 'count32',
      aligned: 'flag',
    },
    operands: { source: read, rois: read, out: write },
  }),

  attention: family({
    header: 'attention',
    scalars: { problem: attention },
    operands: { ...attentionInputs, out: strided(write), normalisers: optional(write) },
    flops: ({ problem }) => 2 * scoresOf(problem) * (problem.keySize + problem.valueSize),
  }),

  attentionBackward: family({
    header: 'attention',
    scalars: { problem: attention },
    operands: {
      ...attentionInputs,
      out: strided(read),
      gradient: strided(read),
      normalisers: read,
      gradQuery: strided(write),
      gradKey: strided(write),
      gradValue: strided(write),
      gradScores: optional(write),
    },
    flops: ({ problem }) => 2 * scoresOf(problem) * (3 * problem.keySize + 2 * problem.valueSize),
  }),

  matmul: family({
    header: 'matmul',
    scalars: { batch: 'size32', m: 'size32', n: 'size32', k: 'size32', epilogue },
    operands: { a: strided(read), b: strided(read), bias: optional(read), out: write, ...epilogueOperands },
    flops: ({ batch, m, n, k }) => 2 * batch * m * n * k,
  }),

  conv: family({
    header: 'conv',
    scalars: {
      pass: ['forward', 'data', 'weight'],
      batch: 'size32',
      inChannels: 'size32',
      outChannels: 'size32',
      groups: 'size32',
      height: convAxis,
      width: convAxis,
      activation,
      epilogue,
    },
    // a, b and out are x, w and y going forward; y, w and x for the data gradient; x, y and w for the weight's.
    operands: { a: read, b: read, bias: optional(read), out: write, moments: optional(write), ...epilogueOperands },
    flops: ({ batch, inChannels, outChannels, groups, height, width }) =>
      2 * batch * height.output * width.output * outChannels * (inChannels / groups) * height.kernel * width.kernel,
  }),

  normMoments: family({
    header: 'norm',
    scalars: { rows: 'size', channels: 'size32' },
    operands: { x: read, moments: write },
  }),

  normForward: family({
    header: 'norm',
    scalars: {
      statistics: ['running', 'batch', 'given'],
      rows: 'size',
      channels: 'size32',
      parts: 'count',
      momentum: 'float',
      eps: 'float',
      activation: normActivation,
      roundsSteps: 'flag',
    },
    operands: {
      x: optional(read),
      residual: optional(read),
      weight: optional(read),
      bias: optional(read),
      moments: optional(read),
      // The running statistics come as the first pair to be used, and as the second to be updated.
      fixedMean: optional(read),
      fixedVar: optional(read),
      runningMean: optional(accumulate),
      runningVar: optional(accumulate),
      y: optional(write),
      mean: write,
      invStd: write,
      scale: optional(write),
      mask: optional(write),
    },
  }),

  normBackward: family({
    header: 'norm',
    scalars: { rows: 'size', channels: 'size32', training: 'flag', activation: normActivation, roundsSteps: 'flag' },
    operands: {
      x: optional(read),
      gradient: read,
      residual: optional(read),
      mask: optional(read),
      weight: optional(read),
      bias: optional(read),
      mean: read,
      invStd: read,
      // The two sums come as the first pair to be used, and as the second to be computed.
      givenGradWeight: optional(read),
      givenGradBias: optional(read),
      gradWeight: optional(write),
      gradBias: optional(write),
      gradX: optional(write),
      gradResidual: optional(write),
    },
  }),

  layerNorm: family({
    header: 'sample_norm',
    scalars: { rows: 'size', length: 'size32', eps: 'float' },
    operands: normOperands,
  }),

  layerNormBackward: family({
    header: 'sample_norm',
    scalars: { rows: 'size', length: 'size32' },
    operands: normGradientOperands,
  }),

  groupNorm: family({
    header: 'sample_norm',
    scalars: { images: groupedImages, eps: 'float' },
    operands: normOperands,
  }),

  groupNormBackward: family({
    header: 'sample_norm',
    scalars: { images: groupedImages },
    operands: normGradientOperands,
  }),

  nms: family({
    header: 'boxes',
    scalars: {
      batch: 'size32',
      count: 'size32',
      maxOutput: 'size32',
      iouThreshold: 'float',
      hasScoreThreshold: 'flag',
      scoreThreshold: 'float',
    },
    operands: { boxes: read, scores: read, classes: optional(read), indices: write, counts: write },
  }),

  boxIou: family({
    header: 'boxes',
    scalars: { batch: 'size32', n: 'size32', m: 'size32' },
    operands: { a: read, b: read, out: write },
  }),

  update: family({
    header: 'update',
    scalars: {
      rule: {
        kind: ['sgd', 'adam', 'adamW'],
        lr: 'float',
        weightDecay: 'float',
        momentum: 'float',
        dampening: 'float',
        nesterov: 'flag',
        oneMinusBeta1: 'float',
        oneMinusBeta2: 'float',
        eps: 'float',
      },
    },
    operands: {
      firstOverflow: optional(read),
      rate: optional(read),
      momentum: optional(read),
      tensors: {
        each: {
          value: update,
          rounded: optional(update),
          gradient: read,
          first: optional(update),
          second: optional(update),
          steps: update,
        },
      },
    },
  }),

  rescale: family({
    header: 'update',
    scalars: {},
    operands: { tensors: { each: { value: update } }, factor: read, firstOverflow: optional(update) },
  }),

  totalNorm: family({ header: 'update', scalars: {}, operands: { tensors: { each: { value: read } }, out: write } }),

  userKernel: family({
    header: 'user_kernel',
    scalars: {
      kernel: 'count32',
      ints: { each: { value: 'integer' } },
      floats: { each: { value: 'float' } },
      grid: launchSize,
      block: launchSize,
      sharedBytes: 'count32',
    },
    operands: { inputs: { each: { value: read } }, outputs: { each: { value: update } } },
  }),
};

export type Family = keyof typeof families;
export type FamilyScalars<F extends Family> = ScalarsOf<(typeof families)[F]['scalars']>;
export type FamilyOperands<F extends Family, S = Storage> = OperandsOf<(typeof families)[F]['operands'], S>;
