// Work that between it reaches every CUDA kernel, for the kernel report and the test of seeds. test/ops checks results.
// Each case takes a maker of inputs and returns tensors. None reads a value, so all run in launch-only mode too.
import * as hc from 'halfcore';
import { noEpilogue } from '../../dist/launch/families.js';
import { launch } from '../../dist/launch/launch.js';
import { plansFor, withPlan } from '../../dist/native/diagnostics.js';
import { resultsOf, runFused, usualPrograms } from '../support/fused-programs.js';

const HALVES = ['float16', 'bfloat16'];
const FLOATS = [...HALVES, 'float32'];

/** Makes the same inputs on every run. */
export function inputsOn(device) {
  hc.manualSeed(7);
  const place = (values, dtype) => values.to(dtype).to(device);
  const uniform = (shape) => hc.rand(shape, { device: 'cpu' });
  const integers = (shape, dtype, low = -2, high = 2) =>
    place(
      uniform(shape)
        .mul(high - low + 1)
        .floor()
        .add(low),
      dtype,
    );
  const reals = (shape, dtype) => place(uniform(shape).mul(4).sub(2), dtype);
  const image = ([n, c, h, w], dtype) => integers([n, h, w, c], dtype).permute([0, 3, 1, 2]);
  return { device, integers, reals, image };
}

function withGradients(inputs, forward, upstream) {
  for (const input of inputs) input.requiresGrad = true;
  const result = forward(...inputs);
  result.backward(upstream([...result.shape], result.dtype));
  return [result, ...inputs.map((input) => input.grad)];
}

const cases = [];
const add = (name, run) => cases.push({ name, run });

/** The results of `work` under each plan that suits its first product and has a name that matches. */
const underPlans = (names, multiprocessors, work) =>
  plansFor(work, multiprocessors)
    .filter((name) => names.test(name))
    .flatMap((name) => withPlan({ name, multiprocessors }, work));
const UNSPLIT = /^(?!.*split)/;

for (const dtype of FLOATS) {
  add(`matmul on each tile in ${dtype}, in four layouts`, ({ integers }) => {
    const layouts = (rows, columns) => [
      integers([rows, columns], dtype),
      integers([columns, rows], dtype).transpose(0, 1),
    ];
    const rights = layouts(136, 264);
    return layouts(392, 136).flatMap((left) =>
      rights.flatMap((right) => underPlans(UNSPLIT, 2, () => left.matmul(right))),
    );
  });
  add(`matmul with a tail in ${dtype}`, ({ integers }) => {
    const [left, right] = [integers([264, 1096], dtype), integers([1096, 136], dtype)];
    return underPlans(/tail/, 14, () => left.matmul(right));
  });
  add(`three passes of windows on each mma tile in ${dtype}`, ({ image }) => {
    const forward = (x, weight) => hc.conv2d(x, weight, { padding: 1 });
    return underPlans(/^mma\.\w+$/, 2, () =>
      withGradients([image([2, 24, 9, 9], dtype), image([72, 24, 3, 3], dtype)], forward, image),
    );
  });
  add(`split matmul of odd rows with a bias in ${dtype}`, ({ integers }) => [
    hc.linear(integers([35, 6001], dtype), integers([21, 6001], dtype), { bias: integers([21], dtype) }),
  ]);
}
add('a batch of products, some with one matrix in common', ({ integers }) => {
  const [left, right] = [integers([3, 264, 136], 'float16'), integers([3, 136, 250], 'float16')];
  return [left.matmul(right), left.select(0, 0).matmul(right), left.slice(1, 0, 200).matmul(right.select(0, 1))];
});

const CONVOLUTIONS = [
  { x: [3, 40, 13, 11], w: [56, 40, 3, 3], padding: 1, dtypes: FLOATS },
  { x: [5, 112, 13, 15], w: [120, 112, 3, 3], stride: 2, padding: 1, dtypes: HALVES },
  { x: [4, 72, 15, 16], w: [248, 72, 2, 3], dilation: [3, 1], dtypes: HALVES },
  { x: [3, 136, 7, 9], w: [43, 136, 3, 2], stride: [1, 2], dilation: [1, 3], padding: [0, 2, 3, 1] },
  { x: [6, 40, 24, 25], w: [48, 40, 1, 2] },
  { x: [4, 64, 14, 14], w: [256, 64, 1, 1] },
  { x: [2, 24, 9, 9], w: [48, 12, 1, 1], groups: 2 },
  { x: [2, 3, 30, 29], w: [64, 3, 7, 7], stride: 2, padding: 3 },
  { x: [2, 2, 9, 17], w: [8, 2, 2, 5], stride: [1, 3], dilation: 2, padding: 2, dtypes: FLOATS },
  { x: [2, 7, 9, 10], w: [7, 1, 3, 3], groups: 7 },
  { x: [2, 16, 9, 10], w: [16, 1, 2, 3], groups: 16, dilation: 2, dtypes: FLOATS },
  ...[4, 8, 16].map((size) => ({
    x: [2, 80, 9, 10],
    w: [80, size, 3, 3],
    groups: 80 / size,
    padding: 1,
    dtypes: HALVES,
  })),
  ...[3, 5].map((size) => ({ x: [2, 16, 5, 9], w: [16, 1, 1, size], groups: 16, dtypes: HALVES })),
  ...[3, 5].flatMap((size) =>
    [1, 2].map((stride) => ({
      x: [2, 16, 11, 14],
      w: [16, 1, size, size],
      groups: 16,
      stride,
      padding: 1,
      dtypes: FLOATS,
    })),
  ),
];
for (const { x, w, dtypes = ['float16'], ...options } of CONVOLUTIONS) {
  const shapes = `${x.join('x')} by ${w.join('x')}, ${JSON.stringify(options)}`;
  for (const dtype of dtypes) {
    add(`three passes of ${shapes} in ${dtype}`, ({ image, integers }) => {
      const [weight, bias] = [image(w, dtype), integers([w[0]], dtype)].map((values) => hc.nn.parameter(values));
      const forward = (input) => hc.conv2d(input, weight, { ...options, bias, activation: 'relu' });
      return [...withGradients([image(x, dtype)], forward, image), weight.grad, bias.grad];
    });
  }
  add(`statistics in the epilogue of ${shapes}`, ({ image, device }) => {
    const [runningMean, runningVar] = [hc.zeros([w[0]], { device }), hc.ones([w[0]], { device })];
    const norm = { runningMean, runningVar, training: true, momentum: 1 };
    const result = hc.convBatchNorm(image(x, 'float16'), image(w, 'float16'), options, norm);
    return [result, runningMean, runningVar];
  });
}
/** Runs a convolution's pass with each stage of an epilogue, whose norm comes from a launch for the statistics alone. */
function withEpilogue({ reals, device }, dtype, { pass, channels, groups = 1, kernel = 3, stride = 1 }) {
  const axis = { input: 12, output: 12 / stride, kernel, stride, padBefore: kernel >> 1, dilation: 1 };
  const [inputRows, outputRows] = [axis.input, axis.output].map((side) => 2 * side * side);
  const [sourceRows, rows] = pass === 'data' ? [outputRows, inputRows] : [inputRows, outputRows];
  const [weight, normBias, fixedMean, normMean, invStd, normScale] = Array.from({ length: 6 }, () =>
    reals([channels], 'float32'),
  );
  const { activation } = noEpilogue;
  launch(
    'normForward',
    { statistics: 'running', rows, channels, parts: 0, momentum: 0, eps: 0.5, activation, roundsSteps: false },
    { weight, fixedMean, fixedVar: weight.abs(), mean: normMean, invStd, scale: normScale },
  );
  const [a, b] = [reals([sourceRows, channels], dtype), reals([channels, kernel, kernel, channels / groups], dtype)];
  const [out, residual, gate] = [0, 1, 2].map(() => reals([rows, channels], dtype));
  const mask = channels % 8 === 0 ? hc.zeros([rows, channels / 8], { dtype: 'uint8', device }) : undefined;
  const geometry = { batch: 2, inChannels: channels, outChannels: channels, groups, height: axis, width: axis };
  const epilogue = { roundsNorm: true, roundsSum: false, activation: { kind: 'relu', slope: 0 } };
  launch(
    'conv',
    { pass, ...geometry, activation, epilogue },
    { a, b, out, normMean, normScale, normBias, residual, gate, mask },
  );
  return mask ? [out, mask] : [out];
}
for (const dtype of ['float16', 'float32']) {
  add(`epilogues in ${dtype}`, (inputs) =>
    [
      { pass: 'forward', channels: 21 },
      { pass: 'forward', channels: 24, groups: 24 },
      { pass: 'data', channels: 40, kernel: 1, stride: 2 },
    ].flatMap((convolution) => withEpilogue(inputs, dtype, convolution)),
  );
  add(`an epilogue on narrow tiles in ${dtype}, split and whole`, (inputs) =>
    underPlans(/128x64(\.split)?$/, 14, () => withEpilogue(inputs, dtype, { pass: 'forward', channels: 72 })),
  );
}
add('batch norm of more channels than a block takes, in few rows and in many', ({ reals }) =>
  [30, 600].flatMap((rows) => {
    const forward = (x, residual) => hc.batchNorm(x, { training: true, activation: 'relu', residual });
    return withGradients([reals([rows, 296], 'float16'), reals([rows, 296], 'float16')], forward, reals);
  }),
);
add('statistics from more tiles than one block can merge', ({ image, device }) => {
  const [runningMean, runningVar] = [hc.zeros([8], { device }), hc.ones([8], { device })];
  const norm = { runningMean, runningVar, training: true, momentum: 1 };
  hc.convBatchNorm(image([1, 8, 258, 257], 'float16').abs(), image([8, 8, 1, 1], 'float16'), {}, norm);
  return [runningMean, runningVar];
});

for (const dtype of FLOATS) {
  for (const [activation, training] of [
    ['relu', true],
    ['silu', true],
    ['hardswish', true],
    [undefined, false],
  ]) {
    add(`batch norm with ${activation ?? 'running statistics'} in ${dtype}`, ({ reals, integers }) => {
      const [weight, runningMean] = [hc.nn.parameter(reals([40], 'float32')), reals([40], 'float32')];
      const options = { weight, runningMean, runningVar: integers([40], 'float32', 1, 3), training, activation };
      const forward = (x, residual) => hc.batchNorm(x, { ...options, residual });
      return [...withGradients([reals([700, 40], dtype), reals([700, 40], dtype)], forward, reals), weight.grad];
    });
  }

  add(`reductions and scans in ${dtype}`, ({ integers }) =>
    [
      [3, 40000],
      [1500, 12],
      [5, 2301],
    ].flatMap((shape) => {
      const x = integers(shape, dtype);
      const dim = shape[0] > shape[1] ? 0 : 1;
      return [x.sum({ dim }), x.argmax({ dim }), x.cumsum(dim)];
    }),
  );
}

add('reductions and scans of integers', ({ integers }) => {
  const x = integers([2, 9000], 'int32', -1000, 1000);
  return [x.sum({ dim: 1 }), x.max({ dim: 1 }), x.cumsum(1), x.mul(x)];
});

add('elementwise work on packs, single elements and turned copies', ({ integers }) => {
  const [half, single] = [integers([40, 72], 'float16'), integers([40, 72], 'float32')];
  return [half.maximum(1), half.gt(0), half.mul(single), half.slice(1, 1, 70).neg(), half.transpose(0, 1).contiguous()];
});

for (const dtype of FLOATS) {
  add(`dense maps and casts of ${dtype}`, ({ integers, device }) => {
    const [a, b] = [integers([9, 1000], dtype), integers([9, 1000], dtype)];
    const usual = [a.add(b), hc.sub(1, a), a.mul(3), a.to('float32').to(dtype), hc.full([4104], 7, { dtype, device })];
    const activations = [(x) => x.relu(), (x) => x.leakyRelu({ slope: 0.25 })];
    return [...usual, ...activations.flatMap((activation) => withGradients([a.clone()], activation, integers))];
  });
  add(`dense SiLU of ${dtype}`, ({ reals }) => withGradients([reals([9, 1000], dtype)], hc.silu, reals));
}

add('casts of many tensors in one launch', ({ reals, device }) => {
  const tensors = FLOATS.flatMap((dtype) =>
    [5, 4099].map((count) => ({ out: hc.zeros([count], { dtype, device }), a: reals([count], 'float16') })),
  );
  launch('mapEach', { kind: 'copy', integer: false }, { tensors });
  return tensors.map(({ out }) => out);
});

// The last is large enough for its sums to be folded, or cut into chunks.
for (const [extents, names] of [
  [[2, 4, 4, 64], /./],
  [[1, 3, 3, 90], /./],
  [[2, 16, 24, 90], /(bias|weight)'s gradient/],
]) {
  add(`fused programs over ${extents.join('x')}`, ({ integers, reals }) => {
    const make = (shape, dtype) => (FLOATS.includes(dtype) ? reals(shape, dtype) : integers(shape, dtype, 0, 1));
    return usualPrograms(extents, 'float16', make).flatMap(({ name, build }) => {
      if (!names.test(name)) return [];
      const program = build();
      runFused(program);
      return resultsOf(program);
    });
  });
}

add("a graph that batches each of the products' helpers", ({ image }) => {
  const weights = [
    [6, 2, 3, 3],
    [10, 6, 3, 3],
    [10, 1, 3, 3],
    [8, 10, 1, 1],
    [8, 1, 3, 3],
    [8, 8, 1, 1],
  ].map((shape) => hc.nn.parameter(image(shape, 'float32')));
  const layer = (x, weight) => hc.conv2d(x, weight, { groups: weight.size(1) === 1 ? x.size(1) : 1 });
  const step = hc.compile((x) => {
    for (const weight of weights) weight.grad = null;
    const loss = hc.amp.autocast('float16', () => weights.reduce(layer, x).mean());
    loss.backward();
    return loss.detach();
  });
  const x = image([2, 2, 30, 30], 'float16');
  while (step.stats.replays === 0) step(x);
  step.dispose();
  return weights.map(({ grad }) => grad);
});

add('random numbers', ({ device }) => [hc.randn([1001], { device })]);

add('softmax and cross entropy', ({ reals, integers }) => [
  ...withGradients([reals([9, 700], 'float16')], (x) => x.logSoftmax(1), reals),
  ...withGradients([reals([9, 700], 'float16')], (x) => hc.crossEntropy(x, integers([9], 'int32', 0, 699)), reals),
]);

add('softmax, cross entropy and maxima of rows that fit in registers, or do not', ({ reals, integers }) =>
  [24, 21, 40_000].flatMap((length) => [
    ...withGradients([reals([9, length], 'float16')], (x) => x.softmax(1), reals),
    ...withGradients([reals([9, length], 'float16')], (x) => hc.crossEntropy(x, integers([9], 'int32', 0, 20)), reals),
    reals([9, length], 'float16').argmax({ dim: 1 }),
    reals([9, length], 'float16').argmax({ dim: 0 }),
  ]),
);

add('the places of what is not zero', ({ integers, device }) => {
  const [mask, positions] = [integers([5000], 'uint8', 1, 9).to('bool'), hc.zeros([5000], { dtype: 'int32', device })];
  launch('compact', { length: 5000, count: 5000 }, { mask, positions });
  return [positions];
});

add('indexing of whole vectors, and many sums into few places', ({ integers }) =>
  [
    ['float32', 8],
    ['float32', 1],
    ['int32', 1],
  ].flatMap(([dtype, width]) => {
    const [table, source] = [integers([2, width], dtype), integers([600, width], dtype)];
    const index = integers([600, 1], 'int32', 0, 1).expand([600, width]);
    return [table.gather(0, index), table.scatter(0, index, source), table.scatterAdd(0, index, source)];
  }),
);

add('a short sort and a long one', ({ integers }) =>
  [50, 3000].map((length) => integers([3, length], 'float16', -99, 99).sort({ dim: 1 }).indices),
);

for (const dtype of ['uint8', 'float16', 'float32', 'int32', 'int64']) {
  add(`indexing of ${dtype}`, ({ integers }) => {
    const [table, source] = [integers([20, 9], dtype, 0, 9), integers([50, 9], dtype, 0, 9)];
    const index = integers([50, 9], 'int32', 0, 19);
    const sums = dtype.endsWith('32') ? [table.scatterAdd(0, index, source)] : [];
    return [table.gather(0, index), table.scatter(0, index, source), ...sums];
  });
}

for (const channels of [16, 12, 3]) {
  add(`pooling of ${channels} channels`, ({ image }) =>
    [hc.maxPool2d, hc.avgPool2d].flatMap((pool) =>
      [
        [2, 2],
        [3, 2],
        [3, 1],
      ].flatMap(([side, stride]) =>
        withGradients([image([2, channels, 9, 10], 'float16')], (x) => pool(x, side, { stride, padding: 1 }), image),
      ),
    ),
  );
}

for (const dtype of FLOATS) {
  add(`attention on each kernel in ${dtype}`, ({ reals }) =>
    (dtype === 'float32' ? [32] : [32, 64, 128]).flatMap((size) => {
      const inputs = [70, 90, 90].map((tokens) => reals([1, tokens, size], dtype));
      return withGradients(inputs, (...all) => hc.scaledDotProductAttention(...all), reals);
    }),
  );
}

add('layer and group norm', ({ reals }) => [
  ...withGradients(
    [reals([40, 776], 'float16'), reals([776], 'float16')],
    (x, weight) => x.layerNorm(776, { weight }),
    reals,
  ),
  ...withGradients(
    [reals([2, 24, 300], 'float16'), reals([24], 'float16')],
    (x, weight) => x.groupNorm(4, { weight }),
    reals,
  ),
]);

add('sampling and filtered resizing', ({ image, reals, integers }) => {
  const x = () => image([2, 12, 9, 10], 'float16');
  const rois = hc.cat(
    [
      integers([20, 1], 'int32', 0, 1).to('float32'),
      integers([20, 2], 'float32', 0, 1),
      integers([20, 2], 'float32', 2, 11),
    ],
    1,
  );
  return [
    ...withGradients([x(), reals([2, 8, 9, 2], 'float32')], hc.gridSample, image),
    ...withGradients([x()], (input) => input.roiAlign(rois, 3), image),
    ...withGradients([x()], (input) => input.interpolate({ scale: 2, mode: 'bicubic' }), image),
  ];
});

add('boxes', ({ integers }) => {
  const corners = integers([2, 1300, 2], 'float16', 0, 200);
  const boxes = hc.cat([corners, corners.add(integers([2, 1300, 2], 'float16', 10, 30))], 2);
  const { indices, counts } = hc.nmsPadded(boxes, integers([2, 1300], 'float16', 0, 500), { maxOutput: 1200 });
  return [indices, counts, hc.boxIou(boxes.slice(1, 0, 9), boxes.slice(1, 0, 300))];
});

add('an optimizer step over more tensors than one launch takes', ({ reals }) => {
  const parameters = Array.from({ length: 500 }, (_, i) =>
    hc.nn.parameter(reals([i === 496 ? 9001 : 1 + (i % 9)], 'float32')),
  );
  for (const parameter of parameters) parameter.grad = reals([...parameter.shape], 'float32');
  const norm = hc.optim.clipGradNorm(parameters, 1);
  new hc.optim.AdamW(parameters, { lr: 0.1 }).step();
  return [norm, ...parameters];
});

export const CASES = cases;
