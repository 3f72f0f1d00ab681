// Small runs of every kernel family, whose results two devices can compare.
import * as hc from '../index.js';
import { noEpilogue } from '../launch/families.js';
import type { Formula } from '../launch/formulas.js';
import { launch, withStrides } from '../launch/launch.js';
import { compareCompiledStep } from './compiled-step.js';

/**
 * The same numbers in every process and dtype: multiples of 1/32 in [-2, 2), which 16 bits hold exactly. Float32 holds
 * any sum of up to 4,096 of their products, so tensor cores have nothing to truncate in a probe with none longer.
 */
class Inputs {
  readonly leaves: hc.Tensor[] = [];
  #state = 1;

  constructor(readonly dtype: hc.FloatType) {}

  #draw(shape: number[], below: number): Int32Array {
    return Int32Array.from({ length: shape.reduce((a, b) => a * b, 1) }, () => {
      this.#state = (this.#state * 48271) % 2147483647;
      return this.#state % below;
    });
  }

  indices(below: number, ...shape: number[]): hc.Tensor<'int32'> {
    return hc.tensor(this.#draw(shape, below), { shape });
  }

  constant(...shape: number[]): hc.Tensor {
    const values = Float32Array.from(this.#draw(shape, 128), (step) => step / 32 - 2);
    return hc.tensor(values, { shape, dtype: this.dtype });
  }

  /** Its gradient is compared too. */
  variable(...shape: number[]): hc.Tensor {
    const leaf = this.constant(...shape);
    leaf.requiresGrad = true;
    this.leaves.push(leaf);
    return leaf;
  }

  boxes(count: number): hc.Tensor {
    const corners = this.indices(200, count, 2);
    return hc.cat([corners, corners.add(this.indices(40, count, 2)).add(8)], 1).to(this.dtype);
  }
}

export interface Probe {
  readonly name: string;
  /** It has no results for the CPU to check, and throws if it finds a fault. */
  readonly checksItself?: boolean;
  run(inputs: Inputs): hc.Tensor<hc.DType>[];
}

function trainedParameter(inputs: Inputs): hc.Tensor[] {
  const parameter = hc.nn.parameter(inputs.constant(1000));
  const optimizer = new hc.optim.AdamW([parameter], { lr: 0.1 });
  const scaler = new hc.amp.GradScaler({ initScale: 8 });
  scaler.scale(parameter.mul(inputs.constant(1000)).sum()).backward();
  scaler.unscale(optimizer);
  const norm = hc.optim.clipGradNorm([parameter], 1);
  scaler.step(optimizer);
  return [parameter.detach(), norm];
}

function normalised(inputs: Inputs): hc.Tensor[] {
  const [runningMean, runningVar] = [hc.zeros([40]), hc.ones([40])];
  const output = hc.batchNorm(inputs.variable(5, 40, 9, 11), {
    weight: inputs.variable(40),
    bias: inputs.variable(40),
    residual: inputs.variable(5, 40, 9, 11),
    activation: 'relu',
    training: true,
    runningMean,
    runningVar,
  });
  return [output, runningMean, runningVar];
}

/** Only a compiled step launches this family. */
function mappedTogether(inputs: Inputs): hc.Tensor[] {
  const sources = [5000, 77, 1].map((count) => inputs.constant(count));
  const casts = sources.map((a) => ({ out: hc.zeros(a.shape), a }));
  const sums = sources.map((a) => ({
    out: hc.zeros(a.shape, { dtype: inputs.dtype }),
    a,
    b: inputs.constant(a.numel),
  }));
  launch('mapEach', { kind: 'copy', integer: false }, { tensors: casts });
  launch('mapEach', { kind: 'add', integer: false }, { tensors: sums });
  return [...casts, ...sums].map(({ out }) => out);
}

/** A gated SiLU and its sum as one fused program, which must give the very bits of the ops that it stands for. */
function fusedGate(inputs: Inputs, rows: number, channels: number, dim: number): hc.Tensor[] {
  const extents = [rows, channels];
  const [x, bias] = [inputs.constant(...extents), inputs.constant(channels)];
  const gate = inputs.constant(...extents).abs(); // Terms that cancel would leave little but their rounding.
  const gated = x.add(bias).silu().mul(gate);
  const sums = gated.sum({ dim });
  const instruction = (formula: Formula, a: number, b = 0, isStored = false) => {
    return { formula, integer: false, coefficients: { alpha: 0, beta: 0 }, a, b, c: 0, dtype: x.dtypeCode, isStored };
  };
  const fuse = (out: hc.Tensor, sums?: hc.Tensor): void =>
    launch(
      'fused',
      {
        extents,
        instructions: [instruction('add', 0, 1), instruction('silu', 3), instruction('mul', 4, 2, true)],
        sum: { firstLengthDim: dim, firstInnerDim: dim + 1, scale: 1 },
      },
      { inputs: [x, withStrides(bias, [0, 1]), gate].map((value) => ({ value })), outputs: [{ value: out }], sums },
    );

  const [alone, beside, fusedSums] = [hc.zerosLike(gated), hc.zerosLike(gated), hc.zerosLike(sums)];
  fuse(alone);
  fuse(beside, fusedSums);
  for (const [fused, separate] of [
    [alone, gated],
    [beside, gated],
    [fusedSums, sums],
  ] as const) {
    const [got, wanted] = [fused.data(), separate.data()];
    const at = got.findIndex((value, position) => !Object.is(value, wanted[position]));
    if (at >= 0) throw new Error(`element ${at} is ${got[at]} when fused, and ${wanted[at]} when not`);
  }
  return [alone, fusedSums];
}

/** Two of each kind of convolution, so that a GPU's graph runs their helper kernels together. */
function replayedConvolutions(inputs: Inputs): hc.Tensor[] {
  const kinds = [
    { channels: 2, groups: 1, kernel: 3, side: 6 },
    { channels: 10, groups: 1, kernel: 3, side: 6 },
    { channels: 8, groups: 8, kernel: 3, side: 10 },
    { channels: 8, groups: 1, kernel: 1, side: 32 },
  ];
  const layers = [...kinds, ...kinds].map(({ channels, groups, kernel, side }) => ({
    x: inputs.variable(1, channels, side, side),
    weight: hc.nn.parameter(inputs.constant(8, channels / groups, kernel, kernel).to('float32')),
    upstream: inputs.constant(1, 8, side - kernel + 1, side - kernel + 1),
    groups,
  }));
  const step = hc.compile(() => {
    const outputs = layers.map(({ x, weight, upstream, groups }) => {
      [x.grad, weight.grad] = [null, null];
      const output = hc.amp.autocast(inputs.dtype !== 'float32' && inputs.dtype, () =>
        hc.conv2d(x, weight, { groups }),
      );
      output.backward(upstream);
      return output.detach();
    });
    return [...outputs, ...layers.flatMap(({ weight }) => weight.grad ?? [])];
  });
  try {
    // Two calls are recorded, and the third is a replay.
    step();
    step();
    return step();
  } finally {
    step.dispose();
  }
}

/** Only a compiled step gives a product an epilogue. An odd width takes it in a kernel of its own. */
function withEpilogues(inputs: Inputs): hc.Tensor<hc.DType>[] {
  const [m, k] = [150, 640];
  return [72, 37].flatMap((n) => {
    // Small whole numbers, so that the product is not rounded before the norm.
    const [a, b] = [inputs.constant(1, m, k).sign(), inputs.constant(1, k, n).sign()];
    const vector = () => inputs.constant(n).to('float32');
    const [normMean, normScale, normBias] = [vector(), vector(), vector()];
    const [residual, gate, out] = [inputs.constant(m, n), inputs.constant(m, n), inputs.constant(m, n)];
    const mask = n % 8 === 0 ? hc.zeros([m, n / 8], { dtype: 'uint8' }) : undefined;
    launch(
      'matmul',
      { batch: 1, m, n, k, epilogue: { ...noEpilogue, activation: { kind: 'silu', slope: 0 } } },
      { a, b, out, normMean, normScale, normBias, residual, gate, mask },
    );
    return mask ? [out, mask.to('int32')] : [out];
  });
}

/** A compiled step launches these when another kernel applies the norm. */
function statisticsAlone(inputs: Inputs): hc.Tensor[] {
  const [rows, channels] = [700, 40];
  const [mean, invStd, scale] = [hc.zeros([channels]), hc.zeros([channels]), hc.zeros([channels])];
  launch(
    'normForward',
    {
      statistics: 'batch',
      rows,
      channels,
      parts: 0,
      momentum: 0,
      eps: 1e-5,
      activation: noEpilogue.activation,
      roundsSteps: false,
    },
    { x: inputs.constant(rows, channels), weight: inputs.constant(channels).to('float32'), mean, invStd, scale },
  );
  return [mean, invStd, scale];
}

const RUNS: Record<string, Probe['run']> = {
  matmul: (inputs) => [
    hc.matmul(inputs.variable(264, 200), inputs.variable(200, 136)),
    hc.linear(inputs.variable(3, 37, 45), inputs.variable(19, 45), { bias: inputs.variable(19) }),
  ],
  'conv dense': (inputs) => [
    hc.conv2d(inputs.variable(2, 64, 13, 11), inputs.variable(72, 64, 3, 3), { padding: 1, activation: 'relu' }),
    hc.conv2d(inputs.variable(2, 3, 23, 20), inputs.variable(17, 3, 7, 7), { stride: 2, bias: inputs.variable(17) }),
    ...[4, 8, 16].map((size) =>
      hc.conv2d(inputs.variable(1, 32, 7, 6), inputs.variable(32, size, 3, 3), { groups: 32 / size }),
    ),
  ],
  'conv depthwise': (inputs) => [
    hc.conv2d(inputs.variable(2, 40, 14, 15), inputs.variable(40, 1, 3, 3), { padding: 1, groups: 40 }),
    hc.conv2d(inputs.variable(2, 16, 9, 10), inputs.variable(16, 1, 5, 5), { padding: 2, groups: 16 }),
    hc.conv2d(inputs.variable(2, 16, 9, 10), inputs.variable(16, 1, 3, 3), { stride: 2, groups: 16 }),
  ],
  'conv with norm': (inputs) => {
    // Small whole numbers, so that the convolution's result is not rounded before the norm.
    const [x, weight] = [inputs.constant(3, 32, 9, 10).sign(), inputs.constant(40, 32, 3, 3).sign()];
    return [hc.convBatchNorm(x, weight, { padding: 1 }, { training: true, activation: 'silu' })];
  },
  'product epilogue': withEpilogues,
  'batch norm': normalised,
  'norm statistics': statisticsAlone,
  'conv volumes': (inputs) => [
    hc.conv3d(inputs.variable(1, 16, 4, 5, 6), inputs.variable(24, 16, 3, 3, 3), { padding: 1 }),
  ],
  'norm activations': (inputs) => [inputs.variable(300, 40).batchNorm({ training: true, activation: 'mish' })],
  'sample norms': (inputs) => [
    inputs.variable(40, 776).layerNorm(776, { weight: inputs.variable(776), bias: inputs.variable(776) }),
    inputs.variable(2, 24, 300).groupNorm(4, { weight: inputs.variable(24), bias: inputs.variable(24) }),
  ],
  // Small scores keep the weights even, so that rounding one of them to 16 bits moves no sum much.
  attention: (inputs) =>
    [32, 64, 128].map((size) =>
      hc.scaledDotProductAttention(inputs.variable(70, size), inputs.variable(90, size), inputs.variable(90, size), {
        scale: 1 / size,
      }),
    ),
  nms: (inputs) => [hc.nms(inputs.boxes(1500), inputs.constant(1500), { classes: inputs.indices(3, 1500) })],
  'box overlap': (inputs) => [hc.boxIou(inputs.boxes(50), inputs.boxes(70))],
  elementwise: (inputs) => [
    inputs.variable(33, 65).mul(inputs.variable(33, 65)),
    inputs.variable(999).gelu(),
    inputs.variable(7, 50).transpose(0, 1).exp(),
  ],
  // Sums that are folded, ended by their last block, staged, and taken an element at a time.
  'fused maps': (inputs) => [
    ...fusedGate(inputs, 768, 90, 0),
    ...fusedGate(inputs, 1024, 40, 0),
    ...fusedGate(inputs, 33, 90, 1),
    ...fusedGate(inputs, 33, 19, 0),
  ],
  'batched maps': mappedTogether,
  random: ({ dtype }) => [hc.rand([1000], { dtype }), hc.randn([1000], { dtype }), hc.randperm(100)],
  reduction: (inputs) => [
    inputs.variable(70, 300).sum({ dim: 0 }),
    inputs.variable(70, 300).variance({ dim: 1 }),
    inputs.constant(70, 300).argmax({ dim: 1 }),
  ],
  softmax: (inputs) => [
    inputs.variable(20, 333).logSoftmax(1),
    inputs.variable(20, 96).softmax(1),
    inputs.variable(30, 20).softmax(0),
    hc.crossEntropy(inputs.variable(20, 10), inputs.indices(10, 20)),
  ],
  compact: (inputs) => [inputs.variable(5, 700).gt(0.5).nonzero()],
  scan: (inputs) => [inputs.variable(5, 700).cumsum(1)],
  sort: (inputs) => Object.values(inputs.variable(4, 900).sort({ dim: 1 })),
  indexing: (inputs) => [
    inputs.variable(30, 40).gather(1, inputs.indices(40, 30, 60)),
    inputs.variable(30, 40).scatterAdd(1, inputs.indices(40, 30, 60), inputs.variable(30, 60)),
    inputs.variable(30, 40).indexSelect(0, inputs.indices(3, 20)),
    inputs.constant(2).to('float32').scatterAdd(0, inputs.indices(2, 900), inputs.constant(900).sign().to('float32')),
  ],
  resampling: (inputs) => [
    inputs.variable(2, 12, 15, 16).maxPool2d(3, { stride: 2, padding: 1 }),
    inputs.variable(2, 16, 15, 16).maxPool2d(3, { stride: 2, padding: 1 }),
    inputs.variable(2, 16, 15, 16).avgPool2d(2),
    inputs.variable(2, 12, 7, 9).interpolate({ scale: 2, mode: 'bilinear' }),
    inputs.variable(2, 12, 15, 16).interpolate({ size: 6, mode: 'bicubic', antialias: true }),
  ],
  sampling: (inputs) => [
    inputs.variable(2, 12, 8, 8).gridSample(inputs.variable(2, 9, 10, 2)),
    inputs
      .variable(1, 12, 16, 16)
      .roiAlign(inputs.boxes(20).pad([[1, 0]]), 4, { spatialScale: 1 / 16, samplingRatio: 2 }),
  ],
  optimizer: trainedParameter,
  'graph replay': replayedConvolutions,
};

const COMPILED_STEP: Probe = {
  name: 'compiled step',
  checksItself: true,
  run({ dtype }) {
    compareCompiledStep(dtype);
    return [];
  },
};

export const PROBES: readonly Probe[] = [...Object.entries(RUNS).map(([name, run]) => ({ name, run })), COMPILED_STEP];

export type Results = (Float32Array | Int32Array)[];

/** The probe's outputs on the default device, and then its variables' gradients. */
export function runProbe(probe: Probe, dtype: hc.FloatType): Results {
  return hc.scope(() => {
    hc.manualSeed(0);
    const inputs = new Inputs(dtype);
    const outputs = probe.run(inputs);
    for (const output of outputs) {
      if (output.requiresGrad)
        output.as('float').backward(inputs.constant(...output.shape).to(output.as('float').dtype));
    }
    const gradients = inputs.leaves.flatMap(({ grad }) => grad ?? []);
    return [...outputs, ...gradients].map((t) => (t.dtype === 'int32' ? t.as('int32').data() : t.as('float').data()));
  });
}
