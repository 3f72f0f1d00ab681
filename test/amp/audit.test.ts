import { inspect } from 'node:util';
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { roundoff } from '../reference/rounding.ts';
import { expectError, expectSameBits, expectValues } from '../support/expect.ts';
import { SmallNet, stripes, trainingObjects, trainStep } from '../support/network.js';
import { relativeError } from '../support/norms.ts';
import { float16, values } from '../support/tensors.ts';

const { audit, autocast, keepFloat32 } = hc.amp;
const { nn } = hc;

const IN_HALF = {
  autocast: (model, x) => autocast('float16', () => model.forward(x)),
  weights: (model, x) => model.to('float16').forward(x.to('float16')),
};

function linear(weights: number[][]) {
  const layer = new nn.Linear(weights[0].length, weights.length, { bias: false });
  layer.weight.assign(hc.tensor(weights));
  return layer;
}

const layerOf = (report, name: string) => report.layers.find((layer) => layer.name === name);

/** The second convolution's results pass 65504, and the norm after it would bring them back. */
function plantedOverflow() {
  hc.manualSeed(5);
  const block = () => new nn.Sequential(new nn.Conv2d(8, 8, 3, { padding: 1 }), new nn.BatchNorm2d(8), new nn.SiLU());
  const model = new nn.Sequential(block(), block(), block());
  const { weight } = model.layers[1].layers[0];
  weight.assign(weight.mul(3e5));
  return { model, x: hc.randn([2, 8, 6, 6]) };
}

describe.each(['autocast', 'weights'])('in mode %s', (mode) => {
  test('the audit names a planted overflow, and keepFloat32 on that layer restores the result', () => {
    const { model, x } = plantedOverflow();
    const run = () => model.forward(x);
    const expected = values(run());
    expect(values(IN_HALF[mode](plantedOverflow().model, x)).some(Number.isNaN)).toBe(true);
    const report = audit(model, run, { dtype: 'float16', mode });
    expect(report.firstFault).toBe('1.0');
    expect(layerOf(report, '1.0').maxAbs).toBeGreaterThan(65504);
    expect(layerOf(report, '0').relativeError).toBeLessThan(4 * roundoff('float16'));

    keepFloat32(new Map(model.namedModules()).get(report.firstFault));
    expect(audit(model, run, { dtype: 'float16', mode }).firstFault).toBeNull();
    expect(relativeError(values(IN_HALF[mode](model, x)), expected)).toBeLessThan(10 * roundoff('float16'));
  });

  test('bfloat16 has the range for it', () => {
    const { model, x } = plantedOverflow();
    expect(audit(model, () => model.forward(x), { dtype: 'bfloat16', mode }).firstFault).toBeNull();
  });

  test('an autocast inside run does not reach the float32 reference', () => {
    const { model, x } = plantedOverflow();
    expect(audit(model, () => IN_HALF.autocast(model, x), { mode }).firstFault).toBe('1.0');
  });

  test('the audit leaves the model, its gradients, its optimizer and the random stream as they were', () => {
    const [plain, audited] = [false, true].map((audits) => {
      hc.manualSeed(7);
      const objects = trainingObjects(new SmallNet(0.3).to(mode === 'weights' ? 'float16' : 'float32'));
      const { model } = objects;
      const batch = stripes();
      const check = () => audits && audit(model, () => model.forward(batch.images), { mode });
      trainStep(objects, batch);
      check();
      const gradients = model.parameters().map((p) => p.grad);
      trainStep(objects, batch);
      check();
      return [...gradients, ...Object.values(model.stateDict()), hc.rand([4])];
    });
    for (const [n, tensor] of plain.entries()) expectSameBits(audited[n], tensor);
  });

  test('the audit puts the model back when run throws in half', () => {
    const model = linear([[0.1]]);
    const run = () => model.forward(hc.ones([1, 1])).as('float32');
    expectError(() => audit(model, run, { mode }), 'DTYPE', 'float16');
    expect(model.weight.dtype).toBe('float32');
    expectValues(run(), 0.1);
  });
});

describe('the audit', () => {
  const auditOf = (model, input: number[][]) => audit(model, () => model.forward(hc.tensor(input)));

  test('gives the shares that overflow and flush, and the error of the rest', () => {
    const model = new nn.Sequential(linear([[1024], [2 ** -14], [0], [1 + 2 ** -12]]));
    const { layers, firstFault } = auditOf(model, [[128], [2 ** -14]]);
    expect([layers.map(({ name }) => name), firstFault]).toEqual([['0', ''], '0']);
    expect(layers[0]).toMatchObject({ maxAbs: 2 ** 17, overflowed: 1 / 8, flushed: expect.closeTo(1 / 6) });
    expect(layers[0].relativeError).toBeCloseTo(2 ** -12, 6);
  });

  test('finds a layer that flushes', () => {
    const report = auditOf(new nn.Sequential(linear([[2 ** -14]]), linear([[2 ** -14]]), linear([[4096]])), [[1]]);
    expect([report.firstFault, layerOf(report, '1').flushed]).toEqual(['1', 1]);
  });

  test('finds a layer that drifts', () => {
    const report = auditOf(new nn.Sequential(linear([[2048.5], [2046]]), linear([[1, -1]])), [[1]]);
    expect([report.firstFault, layerOf(report, '1').relativeError]).toEqual(['1', expect.closeTo(0.2)]);
  });

  test('judges each call of a shared module, whatever it returns', () => {
    class Head extends nn.Module {
      forward(x) {
        return { boxes: [hc.matmul(x, x)], labels: x.argmax() };
      }
    }
    const model = Object.assign(new nn.Module(), { head: new Head() });
    const report = audit(model, () => [1, 2, 300].map((value) => model.head.forward(hc.tensor([[value]]))));
    expect([report.firstFault, report.layers[0].overflowed]).toEqual(['head', expect.closeTo(1 / 3)]);
  });

  test('draws the same dropout masks in both runs', () => {
    const model = new nn.Sequential(new nn.Linear(8, 64), new nn.Dropout());
    expect(audit(model, () => model.forward(hc.randn([4, 8]))).firstFault).toBeNull();
  });

  test('prints as a table', () => {
    const lines = inspect(auditOf(new nn.Sequential(linear([[1]]), linear([[1000]])), [[100]])).split('\n');
    expect(lines.map((line) => line.split(/\s{2,}/))).toEqual([
      ['layer', 'max |x|', 'error', 'overflowed', 'flushed'],
      ['0', '100', '0.0e+0', '0.00%', '0.00%'],
      ['1', '1.00e+5', '0.0e+0', '100.00%', '0.00%', '<- first fault'],
      ['(model)', '1.00e+5', '0.0e+0', '100.00%', '0.00%'],
    ]);
  });

  test.each([
    ['a run that never calls the model', (model) => audit(model, () => linear([[1]]).forward(hc.ones([1])))],
    ['an asynchronous run', (model) => audit(model, async () => model.forward(hc.ones([1])))],
    ['an unknown mode', (model) => audit(model, () => model.forward(hc.ones([1])), { mode: 'half' })],
    ['a model that is no module', () => audit({}, () => {})],
  ])('refuses %s', (_, misuse) => expectError(() => misuse(linear([[1]])), 'ARGUMENT', 'audit'));
});

describe('keepFloat32', () => {
  test('widens the inputs, and exempts the module from autocast and from to()', () => {
    const model = new nn.Sequential(linear([[1]]), keepFloat32(linear([[1.0001]])), linear([[1]])).to('float16');
    expect(model.parameters().map((p) => p.dtype)).toEqual(['float16', 'float32', 'float16']);
    const kept = autocast('float16', () => model.layers[1].forward(float16([1])));
    expect(kept.dtype).toBe('float32');
    expectValues(kept, 1.0001);
    expect(autocast('float16', () => model.forward(float16([1]))).dtype).toBe('float16');
    expectValues(
      keepFloat32(new nn.SiLU())
        .forward(float16([-24]))
        .lt(0),
      1,
    );
  });

  test('passes gradients back in the dtype of the input', () => {
    const x = float16([2], { requiresGrad: true });
    const layer = keepFloat32(linear([[3]]));
    autocast('float16', () => layer.forward(x)).backward();
    expect([x.grad.dtype, x.grad.item(), layer.weight.grad.item()]).toEqual(['float16', 3, 2]);
  });

  test('reaches the layers of a module that has no forward', () => {
    const heads = keepFloat32(Object.assign(new nn.Module(), { boxes: linear([[1000]]) }));
    expectValues(
      autocast('float16', () => heads.boxes.forward(float16([100]))),
      1e5,
    );
  });
});
