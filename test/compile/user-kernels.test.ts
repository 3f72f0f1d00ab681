import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { deformedSamples } from '../../examples/deformable/sampling.ts';
import { device, onCuda } from '../support/device.ts';
import { expectError, expectSameBits, expectValues } from '../support/expect.ts';
import { AFFINE, AFFINE_PTX, affineOptions } from '../support/user-kernels.ts';
import { CALLS, expectEagerBits, times } from './oracle.ts';

const kernel = hc.kernel(AFFINE);
const run = (x, ...rest) => kernel([x], affineOptions(x, ...rest))[0];
const affine = hc.customOp('affineOp', (x, factor) => ({
  output: run(x, factor, 1),
  saved: [],
  backward: (gradient) => [run(gradient, factor, 0), null],
}));
const onCpu = (values, dtype = 'float32') => hc.tensor(values, { device: 'cpu', dtype });
const ONE_FLOAT = { outputs: [{ shape: [1], dtype: 'float32' }] };

test('inputs arrive row-major, and outputs zeroed', () => {
  const x = hc.arange(0, 8, { dtype: 'float32' }).reshape([2, 4]).slice(1, 1).transpose(0, 1);
  expectValues(run(x, 2, 0.5, 5), [2.5, 10.5, 4.5, 12.5, 6.5, 0]);
  expect(run(hc.zeros([0, 3]), 1, 1).shape).toEqual([0, 3]);
});

test('backward through a bare kernel says how to give it a gradient', () => {
  const loss = run(hc.tensor([1], { requiresGrad: true }), 2, 0).sum();
  expectError(() => loss.backward(), 'AUTOGRAD', 'affine has no gradient', 'customOp');
});

test('a checkpoint runs it again, and a profile names it', () => {
  const x = hc.randn([5000], { requiresGrad: true });
  const region = (input) => affine(input, 3).square();
  const [plain] = hc.grad(region(x).sum(), [x]);
  const { launches } = hc.profile(() => hc.checkpoint(region, x).sum().backward());
  expectSameBits(x.grad, plain);
  expect(launches.filter((launch) => launch.kernel === 'affine')).toHaveLength(3);
});

test.each(['call', 'async'])("a compiled step has eager's bits, by %s", (way) =>
  expectEagerBits(async (compile) => {
    const weight = hc.nn.parameter(hc.randn([9]));
    const optimizer = new hc.optim.SGD([weight], { lr: 0.01 });
    const step = compile((x) => {
      optimizer.zeroGrad();
      const loss = hc.checkpoint(() => affine(weight.mul(x).relu(), 2).square()).sum();
      loss.backward();
      optimizer.step();
      return loss;
    });
    const losses = times(CALLS + 1, () => (way === 'async' ? step.async : step)(hc.randn([9])));
    return [await Promise.all(losses), weight];
  }),
);

describe('a cpu function', () => {
  test('gets typed arrays of each dtype, and the scalars as a GPU would', () => {
    const dtypes = ['float32', 'float16', 'bfloat16', 'int32', 'int64', 'uint8', 'bool'];
    let seen: unknown;
    const copy = hc.kernel({
      name: 'copy',
      cpu({ inputs, outputs, ints, floats }) {
        seen = [inputs.map((array) => `${array.constructor.name} ${array}`), ints, floats];
        for (const [index, output] of outputs.entries()) output.set(inputs[index]);
      },
    });
    const inputs = [...dtypes.map((dtype) => onCpu([1]).to(dtype)), onCpu([])];
    const outputs = copy(inputs, { outputs: inputs, ints: [-7], floats: [0.1] });
    const arrays = ['Float32Array 1', 'Uint16Array 15360', 'Uint16Array 16256', 'Int32Array 1', 'BigInt64Array 1'];
    expect(seen).toEqual([[...arrays, 'Uint8Array 1', 'Uint8Array 1', 'Float32Array '], [-7], [Math.fround(0.1)]]);
    for (const [index, output] of outputs.entries()) expectSameBits(output, inputs[index]);
  });

  test.each([false, true])('cannot touch memory through an array that it kept; it throws: %s', (throws) => {
    const [kept, fault] = [[], new RangeError('mine')];
    const keeping = hc.kernel({
      name: 'keeping',
      cpu({ inputs, outputs }) {
        kept.push(inputs[0], outputs[0], new DataView(inputs[0].buffer).buffer, inputs[0].subarray(1));
        if (throws) throw fault;
      },
    });
    const x = onCpu([1, 2]);
    let thrown: unknown;
    try {
      keeping([x], ONE_FLOAT);
    } catch (error) {
      thrown = error;
    }
    expect(thrown).toBe(throws ? fault : undefined);
    expect(kept.map(({ byteLength }) => byteLength)).toEqual([0, 0, 0, 0]);
    kept[0][0] = 9;
    expectValues(x, [1, 2]);
  });

  test.each([
    ['run an op', (x) => x.add(1), 'cannot use tensors'],
    ['free its input', (x) => x.dispose(), 'cannot use tensors'],
    ['be asynchronous', async () => {}, 'synchronous'],
  ])('cannot %s', (_, misuse, mention) => {
    const x = hc.ones([1000], { device: 'cpu' });
    expectError(() => hc.kernel({ name: 'wild', cpu: () => misuse(x) })([x], ONE_FLOAT), 'ARGUMENT', mention);
    expectValues(onCpu([1]).add(1), 2);
  });
});

test.each([
  [{ outputs: [] }, 'ARGUMENT', 'at least one output'],
  [{ outputs: [{ shape: [-1], dtype: 'float32' }] }, 'SHAPE', 'shape'],
  [{ outputs: [{ shape: [1] }] }, 'DTYPE', 'dtype'],
  [{ ints: [2 ** 31] }, 'ARGUMENT', 'ints'],
  [{ floats: Array(65).fill(0) }, 'ARGUMENT', 'at most 64 floats'],
  [{ block: [64, 64] }, 'ARGUMENT', '1024'],
  [{ grid: [1, 65_536] }, 'ARGUMENT', '65535'],
  [{ blocks: 1 }, 'ARGUMENT', 'blocks'],
])('a call with %j is refused on every device', (change, code, mention) => {
  const x = hc.ones([1]);
  expectError(() => kernel([x], { ...affineOptions(x, 1, 1), ...change }), code, /^affine: /, mention);
});

test('a kernel with no code for the device does not run elsewhere', () => {
  const lacking = hc.kernel({ ...AFFINE, [onCuda ? 'cuda' : 'cpu']: undefined });
  expectError(() => lacking([hc.ones([1])], ONE_FLOAT), 'DEVICE', onCuda ? device : 'no cpu function');
  expectError(() => hc.kernel({ name: 'x', cuda: { ptx: '', source: '' } }), 'ARGUMENT', 'either');
});

describe.runIf(onCuda)('PTX', () => {
  const x = hc.ones([1]);
  const attempt = (ptx: string, change = {}) =>
    hc.kernel({ name: 'affine', cuda: { ptx } })([x], { ...affineOptions(x, 1, 1), ...change });

  test('must take what the call passes', () => {
    expectError(() => attempt(AFFINE_PTX, { floats: [1] }), 'ARGUMENT', 'takes 5 arguments');
    expectError(() => attempt(AFFINE_PTX, { ints: [1, 1], floats: [1] }), 'ARGUMENT', '.param .f32 factor', 'no int');
    expectError(() => attempt(AFFINE_PTX.replace('entry affine', 'entry other')), 'ARGUMENT', 'it has other');
  });

  test.each([['ld.global.f32 %f0, [%rd0;'], ['ld.nowhere.f32 %f0, [%rd0];']])(
    'with the fault %s shows the line, and leaves the device usable',
    (line) => {
      expectError(() => attempt(AFFINE_PTX.replace('ld.global.f32 %f0, [%rd0];', line)), 'CUDA', `24 |   ${line}`);
      expectValues(run(x, 2, 1), 3);
    },
  );
});

test("the example's deformable sampling agrees with gridSample, and so do both its gradients", () => {
  const [batch, channels, height, width] = [2, 3, 4, 5];
  const image = hc.randn([batch, channels, height, width], { requiresGrad: true });
  const offsets = hc.randn([batch, 18, height, width]).mul(2).detach();
  offsets.requiresGrad = true;
  const along = (size: number) => hc.arange(0, size, { dtype: 'float32' });
  const composed = times(9, (tap) => {
    const y = offsets
      .select(1, 2 * tap)
      .add(along(height).unsqueeze(1))
      .add(Math.floor(tap / 3) - 1);
    const x = offsets
      .select(1, 2 * tap + 1)
      .add(along(width))
      .add((tap % 3) - 1);
    const grid = hc.stack([x.mul(2 / (width - 1)), y.mul(2 / (height - 1))], -1).sub(1);
    return image.gridSample(grid, { alignCorners: true });
  });
  const upstream = hc.randn([batch, channels * 9, height, width]);
  const [got, want] = [deformedSamples(image, offsets), hc.stack(composed, 2).reshape(upstream.shape)].map(
    (samples) => [samples, ...hc.grad(samples.mul(upstream).sum(), [image, offsets])],
  );
  for (const [index, tensor] of got.entries()) hc.assertClose(tensor, want[index], { atol: 1e-4 });
});

test('the deformable example learns its shift', () => {
  const program = fileURLToPath(new URL('../../compiled/examples/deformable/main.js', import.meta.url));
  expect(execFileSync(process.execPath, [program], { encoding: 'utf8' })).toContain(
    `On ${device}, the image moved by 0.7, -1.3, and the offsets learnt 0.7, -1.3.`,
  );
});
