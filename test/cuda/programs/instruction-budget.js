// Kernels that memory should bound, in float16. A section's facts hold the count of its results.
import * as hc from 'halfcore';
import { section } from './section.js';

const dtype = 'float16';
const wanted = new RegExp(process.argv[2] ?? '');
const reals = (...shape) => hc.randn(shape, { device: 'cpu' }).to(dtype).to(hc.defaultDevice());
const image = (n, c, side) => reals(n, side, side, c).permute([0, 3, 1, 2]);

/** `make` gives the input, and then whatever else `forward` takes. */
function measure(name, make, forward, { backward = true } = {}) {
  if (!wanted.test(name)) return;
  hc.scope(() => {
    const [x, ...rest] = make();
    x.requiresGrad = backward;
    const result = forward(x, ...rest);
    const facts = { inputs: x.numel, outputs: result.numel };
    section(`${name}, forward`, () => forward(x, ...rest), facts);
    if (!backward) return;
    const gradient = result.detach().clone();
    section(`${name}, backward`, () => result.backward(gradient), facts);
  });
}

const once = { backward: false };
for (const channels of [96, 90, 21]) {
  // Just over 2^20 elements, from which maps and sums get generated kernels.
  const batch = Math.ceil(2 ** 8 / channels);
  const maps = () => [image(batch, channels, 64)];
  const withVector = () => [...maps(), reals(channels, 1, 1)];
  measure(`sigmoid of ${channels} channels`, maps, (x) => x.sigmoid());
  measure(`bias on ${channels} channels`, withVector, (x, bias) => x.add(bias), once);
  measure(
    `gate on ${channels} channels`,
    () => [...maps(), reals(batch, channels, 1, 1)],
    (x, gate) => x.mul(gate),
    once,
  );
  measure(`sum over pixels of ${channels} channels`, maps, (x) => x.sum({ dim: [0, 2, 3] }), once);
  measure(`sum over ${channels} channels`, maps, (x) => x.sum({ dim: 1 }), once);
  measure(`max over ${channels} channels`, maps, (x) => x.max({ dim: 1 }), once);
  measure(`softmax over ${channels} channels`, maps, (x) => x.softmax(1));
  const labelled = () => [...maps(), hc.randint(0, channels, [batch, 64, 64])];
  measure(`cross entropy over ${channels} channels`, labelled, (x, labels) =>
    x.crossEntropy(labels, { reduction: 'none' }),
  );
}
measure(
  'softmax over 1024',
  () => [reals(256, 1024)],
  (x) => x.softmax(1),
);
measure(
  'softmax over 197',
  () => [reals(1024, 197)],
  (x) => x.softmax(1),
);
measure(
  'max pool',
  () => [image(2, 64, 64)],
  (x) => x.maxPool2d(3, { stride: 2, padding: 1 }),
);
measure(
  'average pool',
  () => [image(2, 64, 64)],
  (x) => x.avgPool2d(2),
);
measure(
  'nearest',
  () => [image(2, 64, 32)],
  (x) => x.interpolate({ scale: 2 }),
);
for (const side of [3, 5]) {
  const make = () => [image(2, 96, 64), hc.nn.parameter(image(96, 1, side))];
  measure(`depthwise ${side}×${side}`, make, (x, weight) => x.conv2d(weight, { padding: 'same', groups: 96 }));
}
const classified = () => [reals(3, 4096, 90), hc.randint(-1, 90, [3, 4096])];
measure('focal loss', classified, (x, labels) => x.sigmoidFocalLoss(labels, { reduction: 'none' }));
measure('focal loss at 1.5', classified, (x, labels) => x.sigmoidFocalLoss(labels, { gamma: 1.5, reduction: 'none' }));
measure(
  'indexSelect',
  () => [reals(2048, 256), hc.randint(0, 2048, [2048])],
  (x, rows) => x.indexSelect(0, rows),
);
const norm = new hc.nn.BatchNorm2d(96).eval();
measure(
  'eval-mode norm',
  () => [image(2, 96, 64)],
  (x) => hc.noGrad(() => norm.forward(x)),
  once,
);
const filtered = new hc.nn.Sequential(
  new hc.nn.Conv2d(96, 96, 3, { padding: 1, groups: 96, bias: false }),
  new hc.nn.BatchNorm2d(96),
);
measure(
  'a norm after a depthwise filter',
  () => [image(2, 96, 64)],
  (x) => hc.amp.autocast(dtype, () => filtered.forward(x)),
  once,
);
for (const size of [4, 8, 16, 32]) {
  const make = () => [image(2, 128, 56), hc.nn.parameter(image(128, size, 3))];
  measure(`groups of ${size}`, make, (x, weight) => x.conv2d(weight, { padding: 1, groups: 128 / size }));
}
for (const width of [36, 819]) {
  measure(
    `a product ${width} wide`,
    () => [reals(512, 64), reals(64, width)],
    (x, weight) => x.matmul(weight),
    once,
  );
}
