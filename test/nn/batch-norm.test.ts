import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { traceKernels } from '../../dist/native/diagnostics.js';
import { expectArray, expectError, expectValues, float32Slack } from '../support/expect.ts';
import { leaf, toNd, values } from '../support/tensors.ts';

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

describe('forwardAfter', () => {
  function block(prepare = (_conv, _norm) => {}) {
    hc.manualSeed(3);
    const [conv, norm] = [new nn.Conv2d(8, 8, 3, { padding: 1 }), new nn.BatchNorm2d(8, { activation: 'silu' })];
    prepare(conv, norm);
    return { conv, norm, x: leaf(hc.randn([2, 8, 5, 5])), upstream: hc.randn([2, 8, 5, 5]) };
  }

  test.each(['train', 'eval'])('gives the results, state and gradients of the two calls, in %s mode', (mode) => {
    const [fused, apart] = [true, false].map((fuses) => {
      const { conv, norm, x, upstream } = block((_, each) => each[mode]());
      const output = fuses ? norm.forwardAfter(conv, x, x) : norm.forward(conv.forward(x), x);
      output.backward(upstream);
      return [output, ...Object.values(norm.stateDict()), x.grad, conv.weight.grad, norm.weight.grad];
    });
    for (const [n, tensor] of fused.entries()) expectArray(tensor, toNd(apart[n]), float32Slack(72));
  });

  test('takes no pass for the statistics of halves', () => {
    const { conv, norm, x } = block();
    const passesOf = (run) =>
      traceKernels(() => hc.amp.autocast('float16', run)).filter((name) => /moments/.test(name));
    expect(passesOf(() => norm.forward(conv.forward(x), x))).toEqual(['norm.moments']);
    expect(passesOf(() => norm.forwardAfter(conv, x, x))).toEqual([]);
  });

  test.each(['conv', 'norm'])("calls the hooks of the %s, with that module's own inputs", (watched) => {
    const modules = block();
    const counts = [];
    modules[watched].onForward((_module, inputs) => counts.push(inputs.length));
    modules.norm.forwardAfter(modules.conv, modules.x, modules.x);
    modules.norm.forwardAfter(modules.conv, modules.x);
    expect(counts).toEqual(watched === 'conv' ? [1, 1] : [2, 1]);
  });

  test("runs a subclass's forward, and any other layer", () => {
    class Silenced extends nn.Conv2d {
      forward(x) {
        return super.forward(x).mul(0);
      }
    }
    const norm = new nn.BatchNorm2d(1, { eps: 0 }).eval();
    const x = hc.full([1, 1, 1, 1], -3);
    expectValues(norm.forwardAfter(new Silenced(1, 1, 1), x, x), -3);
    expectValues(norm.forwardAfter(new nn.LeakyReLU({ slope: 0.5 }), x, x), -4.5);
  });

  test('refuses what is no layer, and a convolution of other channels, and counts neither', () => {
    const { norm, x } = block();
    expectError(() => norm.forwardAfter(x, x), 'ARGUMENT', 'forwardAfter', 'Module');
    expectError(() => norm.forwardAfter(new nn.Conv2d(8, 4, 1), x), 'SHAPE');
    expect(values(norm.numBatchesTracked)).toEqual([0]);
  });
});
