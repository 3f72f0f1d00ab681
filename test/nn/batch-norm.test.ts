import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { expectArray, expectError, expectValues, float32Slack } from '../support/expect.ts';
import { toNd, values } from '../support/tensors.ts';

const { nn } = hc;
const column = (...numbers: number[]) => hc.tensor(numbers, { shape: [numbers.length, 1] });

function expectStatistics(norm, expected: number[]): void {
  const state = norm.stateDict();
  const found = [state.running_mean, state.running_var, state.num_batches_tracked.to('float32').reshape([1])];
  expectValues(hc.cat(found, 0), expected, float32Slack());
}

test('training tracks the statistics, and eval uses them', () => {
  const norm = new nn.BatchNorm1d(1);
  norm.forward(column(2, 6));
  norm.eval();
  expectValues(norm.forward(column(2), column(10)), 10 + 1.6 / Math.sqrt(1.70001), float32Slack());
  expectStatistics(norm, [0.4, 1.7, 1]);
});

test('freezeBatchNorm fixes statistics and affine parameters, across train()', () => {
  const norm = new nn.BatchNorm1d(1);
  const model = new nn.Sequential(new nn.Linear(1, 1), norm);
  nn.freezeBatchNorm(model);
  model.train();
  model.forward(column(2, 6)).sum().backward();
  expectStatistics(norm, [0, 1, 0]);
  expect(model.parameters().map((p) => p.grad !== null)).toEqual([true, true, false, false]);
  expectValues(model.parameters()[1].grad, 2 / Math.sqrt(1.00001), float32Slack());
});

test.each([
  [{ bias: false, padding: 1 }, {}],
  [
    { stride: 2, dilation: 2, groups: 2, padding: 'same' },
    { eps: 0.1, activation: 'relu' },
  ],
])('foldBatchNorm of %j and %j gives one equal convolution', (convOptions, normOptions) => {
  hc.manualSeed(6);
  const [conv, norm] = [new nn.Conv2d(4, 6, 3, convOptions), new nn.BatchNorm2d(6, normOptions)];
  for (const tensor of Object.values(norm.stateDict()).slice(0, 4)) tensor.assign(hc.rand([6]).add(0.5));
  norm.eval();
  const x = hc.randn([1, 4, 5, 5]);
  const expected = toNd(norm.forward(conv.forward(x)));
  const folded = nn.foldBatchNorm(conv, norm);
  expect(folded).toBeInstanceOf(nn.Conv2d);
  expectArray(folded.forward(x), expected, float32Slack(36));
  expect(values(norm.forward(conv.forward(x)))).toEqual([...expected.data]);
});

test('updateBatchNorm averages over the batches, then restores the mode and the momentum', async () => {
  const norm = new nn.BatchNorm1d(1);
  norm.forward(column(100, 300));
  norm.eval();
  await nn.updateBatchNorm(norm, [column(2, 6), column(9, 11), column(1, 1)], (batch) => norm.forward(batch));
  norm.forward(column(100, 300));
  expectStatistics(norm, [5, 10 / 3, 3]);
  norm.train();
  norm.forward(column(15, 15));
  expectStatistics(norm, [6, 3, 4]);
});

test('updateBatchNorm keeps the old statistics when a batch fails', () => {
  const norm = new nn.BatchNorm1d(1);
  norm.forward(column(2, 6));
  expectError(() => nn.updateBatchNorm(norm, [column(9, 11), column(1)], (batch) => norm.forward(batch)), 'SHAPE');
  expectStatistics(norm, [0.4, 1.7, 1]);
});

test('running statistics that are halves or strided views are updated too', () => {
  const [runningMean, table] = [hc.zeros([2], { dtype: 'float16' }), hc.ones([2, 2])];
  const x = hc.tensor([2, 0, 6, 2], { shape: [2, 2] });
  x.batchNorm({ runningMean, runningVar: table.select(1, 1), training: true, momentum: 0.5 });
  expectValues(runningMean, [2, 0.5]);
  expectValues(table, [1, 4.5, 1, 1.5]);
});

test('a Sequential fuses a convolution with its norm, to the same effect as when a hook keeps them apart', () => {
  const [fused, apart] = [false, true].map((hooked) => {
    hc.manualSeed(2);
    const [conv, norm] = [new nn.Conv2d(2, 4, 3), new nn.BatchNorm2d(4, { activation: 'silu' })];
    const shapes = [];
    if (hooked) conv.onForward((_module, _inputs, output) => shapes.push(output.shape));
    const output = new nn.Sequential(conv, norm).forward(hc.randn([2, 2, 5, 5]));
    expect(shapes).toHaveLength(hooked ? 1 : 0);
    return [output, ...Object.values(norm.stateDict())];
  });
  for (const [n, tensor] of fused.entries()) expectArray(tensor, toNd(apart[n]), float32Slack(18));
});
