// Every family of ops, at the shapes that real models give it. Each row is written for halfcore and for PyTorch.
import * as hc from 'halfcore';
import { randomImages } from './workload.js';

export interface OpRow {
  readonly name: string;
  inputs(): hc.Tensor<hc.DType>[];
  /** Takes the inputs. If its result has a gradient, the backward pass is timed too. */
  run(...inputs: never[]): hc.Tensor<hc.DType>;
  /** An expression of a, b and c. */
  readonly pytorch: string;
  /** The two sides then agree only in their statistics. */
  readonly isRandom?: boolean;
}

type Maker = () => hc.Tensor<hc.DType>;
type Floats = hc.Tensor;
type Indices = hc.Tensor<'int32'>;
type Truths = hc.Tensor<'bool'>;

const learned = (x: Floats): Floats => Object.assign(x.detach(), { requiresGrad: true });
const fixed =
  (...shape: number[]): Maker =>
  () =>
    hc.randn(shape);
const reals =
  (...shape: number[]): Maker =>
  () =>
    learned(hc.randn(shape));
const positives =
  (...shape: number[]): Maker =>
  () =>
    learned(hc.rand(shape).add(0.01));
const maps =
  (batch: number, channels: number, side: number): Maker =>
  () =>
    learned(randomImages(batch, channels, side, side, 'float32'));
const below =
  (limit: number, ...shape: number[]): Maker =>
  () =>
    hc.randint(0, limit, shape);
const truths =
  (share: number, ...shape: number[]): Maker =>
  () =>
    hc.rand(shape).lt(share);
const targets =
  (share: number, ...shape: number[]): Maker =>
  () =>
    hc.rand(shape).lt(share).to('float32');
const boxes =
  (count: number): Maker =>
  () =>
    hc
      .rand([count, 4])
      .mul(hc.tensor([700, 700, 100, 100]))
      .add(1)
      .boxConvert('xywh', 'xyxy');
const learnedBoxes =
  (count: number): Maker =>
  () =>
    learned(boxes(count)().as('float'));

const row = (name: string, makers: Maker[], run: OpRow['run'], pytorch: string, isRandom = false): OpRow => ({
  name,
  inputs: () => makers.map((make) => make()),
  run,
  pytorch,
  isRandom,
});

export const OP_ROWS: readonly OpRow[] = [
  row('add of a residual', [maps(8, 256, 28), maps(8, 256, 28)], (a: Floats, b: Floats) => a.add(b), 'a + b'),
  row(
    "mul by squeeze-excite's gates",
    [maps(8, 240, 28), maps(8, 240, 1)],
    (a: Floats, b: Floats) => a.mul(b),
    'a * b',
  ),
  row('pow(0.5)', [positives(4, 100_000)], (a: Floats) => a.pow(0.5), 'a.pow(0.5)'),
  row('pow(2.2)', [positives(4, 100_000)], (a: Floats) => a.pow(2.2), 'a.pow(2.2)'),
  row('atan', [reals(4, 100_000)], (a: Floats) => a.atan(), 'a.atan()'),
  row('atan2', [reals(4, 100_000), reals(4, 100_000)], (a: Floats, b: Floats) => a.atan2(b), 'a.atan2(b)'),
  row('sin of positions', [fixed(2, 850, 256)], (a: Floats) => a.sin(), 'a.sin()'),
  row('exp', [reals(4, 100_000, 2)], (a: Floats) => a.exp(), 'a.exp()'),
  row('log', [positives(4, 100_000, 2)], (a: Floats) => a.log(), 'a.log()'),
  row('clamp', [reals(4, 100_000, 2)], (a: Floats) => a.clamp({ max: 1 }), 'a.clamp(max=1)'),
  row(
    'where',
    [truths(0.5, 4, 100_000, 1), reals(4, 100_000, 4)],
    (a: Truths, b: Floats) => hc.where(a, b, 0),
    'torch.where(a, b, 0)',
  ),
  row('gt', [fixed(4, 20, 50_000)], (a: Floats) => a.gt(0.5), 'a > 0.5'),
  row('to float16', [fixed(8, 256, 784)], (a: Floats) => a.to('float16'), 'a.half()'),
  row('relu', [maps(8, 256, 28)], (a: Floats) => a.relu(), 'a.relu()'),
  row('sigmoid', [reals(4, 5000, 90)], (a: Floats) => a.sigmoid(), 'a.sigmoid()'),
  row('silu', [maps(8, 240, 28)], (a: Floats) => a.silu(), 'F.silu(a)'),
  row('gelu', [reals(4, 197, 3072)], (a: Floats) => a.gelu(), 'F.gelu(a)'),
  row('hardswish', [maps(8, 240, 28)], (a: Floats) => a.hardswish(), 'F.hardswish(a)'),
  row('mish', [maps(8, 128, 26)], (a: Floats) => a.mish(), 'F.mish(a)'),

  row('sum', [reals(4, 5000, 90)], (a: Floats) => a.square().sum(), 'a.square().sum()'),
  row('mean over pixels', [maps(8, 240, 28)], (a: Floats) => a.mean({ dim: [2, 3] }), 'a.mean([2, 3])'),
  row('min over a last dim of 4', [fixed(20, 20_000, 4)], (a: Floats) => a.min({ dim: 2 }), 'a.amin(2)'),
  row('sum over a last dim of 4', [fixed(4, 100_000, 4)], (a: Floats) => a.sum({ dim: 2 }), 'a.sum(2)'),
  row('max over classes', [fixed(4, 5000, 90)], (a: Floats) => a.max({ dim: 2 }), 'a.amax(2)'),
  row('argmax of each pixel', [maps(4, 21, 128)], (a: Floats) => a.argmax({ dim: 1 }), 'a.argmax(1)'),
  row('any', [truths(0.01, 4, 20, 50_000)], (a: Truths) => a.any({ dim: 1 }), 'a.any(1)'),
  row('variance', [reals(8, 197, 768)], (a: Floats) => a.variance({ dim: 2 }), 'a.var(2)'),
  row('normalize', [reals(2048, 256)], (a: Floats) => a.normalize({ dim: 1 }), 'F.normalize(a)'),
  row('cumsum', [fixed(8, 100, 134)], (a: Floats) => a.cumsum(2), 'a.cumsum(2)'),

  row('topk', [fixed(4, 100_000)], (a: Floats) => a.topk(1000).values, 'a.topk(1000).values'),
  row('sort', [fixed(100_000)], (a: Floats) => a.sort().values, 'a.sort().values'),
  row('nonzero', [truths(0.02, 5000, 90)], (a: Truths) => a.nonzero(), 'a.nonzero()'),
  row(
    'maskedSelect',
    [fixed(5000, 90), truths(0.02, 5000, 90)],
    (a: Floats, b: Truths) => a.maskedSelect(b),
    'a.masked_select(b)',
  ),
  row('rows by a mask', [reals(100_000, 4), truths(0.05, 100_000)], (a: Floats, b: Truths) => a.index([b]), 'a[b]'),
  row(
    'indexSelect',
    [reals(5000, 256), below(5000, 2000)],
    (a: Floats, b: Indices) => a.indexSelect(0, b),
    'a.index_select(0, b)',
  ),
  row(
    'gather',
    [reals(4, 100_000), below(100_000, 4, 50_000)],
    (a: Floats, b: Indices) => a.gather(1, b),
    'a.gather(1, b)',
  ),
  row(
    'scatterAdd',
    [fixed(4, 1000), below(1000, 4, 50_000), reals(4, 50_000)],
    (a: Floats, b: Indices, c: Floats) => a.scatterAdd(1, b, c),
    'a.scatter_add(1, b, c)',
  ),
  row('oneHot', [below(90, 4, 5000)], (a: Indices) => hc.oneHot(a, 90), 'F.one_hot(a, 90).float()'),

  row(
    'cat on a last dim of 2',
    [reals(4, 100_000, 2), reals(4, 100_000, 2)],
    (a: Floats, b: Floats) => hc.cat([a, b], 2),
    'torch.cat([a, b], 2)',
  ),
  row(
    'cat of channels',
    [maps(4, 64, 64), maps(4, 64, 64)],
    (a: Floats, b: Floats) => hc.cat([a, b], 1),
    'torch.cat([a, b], 1)',
  ),
  row(
    'stack of coordinates',
    [fixed(200_000), fixed(200_000)],
    (a: Floats, b: Floats) => hc.stack([a, b, a, b], 1),
    'torch.stack([a, b, a, b], 1)',
  ),
  row(
    'a transposing copy',
    [fixed(8, 784, 256)],
    (a: Floats) => a.transpose(1, 2).contiguous(),
    'a.transpose(1, 2).contiguous()',
  ),
  row(
    'pad',
    [maps(8, 64, 56)],
    (a: Floats) =>
      a.pad([
        [1, 1],
        [1, 1],
      ]),
    'F.pad(a, [1] * 4)',
  ),
  row('roll', [reals(4, 56, 56, 96)], (a: Floats) => a.roll([3, 3], [1, 2]), 'a.roll([3, 3], [1, 2])'),

  row('softmax of attention', [reals(4, 12, 197, 197)], (a: Floats) => a.softmax(3), 'a.softmax(3)'),
  row('softmax over 16 bins', [reals(4, 8400, 4, 16)], (a: Floats) => a.softmax(3), 'a.softmax(3)'),
  row(
    'cross entropy',
    [reals(256, 1000), below(1000, 256)],
    (a: Floats, b: Indices) => a.crossEntropy(b),
    'F.cross_entropy(a, b)',
  ),
  row(
    'cross entropy of each pixel',
    [maps(4, 21, 128), below(21, 4, 128, 128)],
    (a: Floats, b: Indices) => a.crossEntropy(b),
    'F.cross_entropy(a, b)',
  ),
  row(
    'binary cross entropy',
    [reals(4, 1, 256, 256), targets(0.3, 4, 1, 256, 256)],
    (a: Floats, b: Floats) => a.binaryCrossEntropyWithLogits(b),
    'F.binary_cross_entropy_with_logits(a, b)',
  ),
  row(
    'focal loss',
    [reals(2, 5000, 90), targets(0.001, 2, 5000, 90)],
    (a: Floats, b: Floats) => a.sigmoidFocalLoss(b),
    "ops.sigmoid_focal_loss(a, b, reduction='mean')",
  ),
  row(
    'smooth L1 loss',
    [reals(4, 50_000, 4), fixed(4, 50_000, 4)],
    (a: Floats, b: Floats) => a.smoothL1Loss(b),
    'F.smooth_l1_loss(a, b)',
  ),
  row(
    'CIoU loss',
    [learnedBoxes(20_000), boxes(20_000)],
    (a: Floats, b: Floats) => a.completeBoxIouLoss(b),
    "ops.complete_box_iou_loss(a, b, 'mean')",
  ),
  row('boxIou', [boxes(20), boxes(50_000)], (a: Floats, b: Floats) => a.boxIou(b), 'ops.box_iou(a, b)'),

  row(
    '3×3 max pool',
    [maps(4, 64, 112)],
    (a: Floats) => a.maxPool2d(3, { stride: 2, padding: 1 }),
    'F.max_pool2d(a, 3, 2, 1)',
  ),
  row(
    '13×13 max pool',
    [maps(4, 512, 19)],
    (a: Floats) => a.maxPool2d(13, { stride: 1, padding: 6 }),
    'F.max_pool2d(a, 13, 1, 6)',
  ),
  row('average pool', [maps(8, 128, 56)], (a: Floats) => a.avgPool2d(2), 'F.avg_pool2d(a, 2)'),
  row(
    'nearest upsampling',
    [maps(4, 256, 25)],
    (a: Floats) => a.interpolate({ scale: 2 }),
    'F.interpolate(a, scale_factor=2)',
  ),
  row(
    'bilinear upsampling',
    [maps(4, 21, 64)],
    (a: Floats) => a.interpolate({ scale: 4, mode: 'bilinear' }),
    "F.interpolate(a, scale_factor=4, mode='bilinear')",
  ),

  row(
    'conv in 32 groups of 8',
    [maps(8, 256, 28), maps(256, 8, 3)],
    (a: Floats, b: Floats) => a.conv2d(b, { padding: 1, groups: 32 }),
    'F.conv2d(a, b, padding=1, groups=32)',
  ),
  row(
    'conv in 32 groups of 4',
    [maps(4, 128, 56), maps(128, 4, 3)],
    (a: Floats, b: Floats) => a.conv2d(b, { padding: 1, groups: 32 }),
    'F.conv2d(a, b, padding=1, groups=32)',
  ),
  row(
    'conv at dilation 12',
    [maps(2, 256, 33), maps(256, 256, 3)],
    (a: Floats, b: Floats) => a.conv2d(b, { padding: 12, dilation: 12 }),
    'F.conv2d(a, b, padding=12, dilation=12)',
  ),
  row(
    'transposed conv',
    [maps(4, 128, 32), maps(128, 64, 2)],
    (a: Floats, b: Floats) => a.convTranspose2d(b, { stride: 2 }),
    'F.conv_transpose2d(a, b, stride=2)',
  ),

  row('randn', [], () => hc.randn([1_000_000]), 'torch.randn(1000000, device=device)', true),
  row('randperm', [], () => hc.randperm(100_000), 'torch.randperm(100000, device=device)', true),
  row('dropout', [reals(8, 197, 768)], (a: Floats) => a.dropout({ p: 0.1 }), 'F.dropout(a, 0.1)', true),
];
