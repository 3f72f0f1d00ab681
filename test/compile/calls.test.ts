// Arguments, results, and which recording serves a call.
import * as hc from 'halfcore';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { device } from '../support/device.ts';
import { expectError, expectValues } from '../support/expect.ts';
import { SmallNet, stripes, trainingObjects, trainStep } from '../support/network.js';
import { warningsDuring } from '../support/warnings.ts';
import { CALLS, expectEagerBits, times, warmedUp } from './oracle.ts';

afterEach(() => vi.unstubAllEnvs());

test('the first two calls run the function, and later ones replay it', () => {
  let runs = 0;
  const step = hc.compile((x) => x.mul(2).add(++runs > 0 ? 1 : 0));
  for (let call = 0; call < 6; call++) expectValues(step(hc.tensor([call, 1])), [2 * call + 1, 3]);
  expect({ runs, ...step.stats }).toEqual({ runs: 2, recordings: 2, replays: 4 });
});

test('arguments and results may be structures', () =>
  expectEagerBits((compile) => {
    const step = compile(({ pair: [a, b], named }, scale) => ({
      sum: a.add(b).mul(scale),
      list: [a, null, 'text', b.slice(0, 1, 2), hc.zeros([0, 2])],
      named: new Map([['c', named.get('c').argmax()]]),
    }));
    return times(CALLS, () => step({ pair: times(2, () => hc.randn([3])), named: new Map([['c', hc.rand([9])]]) }, 3));
  }));

test('a result is a new tensor outside the graph, even where the function returns an argument or a weight', () => {
  const weight = hc.nn.parameter(hc.ones([2]));
  const step = hc.compile((x) => [x, weight]);
  const x = hc.tensor([1, 2]);
  for (const results of times(CALLS, () => step(x))) {
    expect(results.map(({ requiresGrad }) => requiresGrad)).toEqual([false, false]);
    for (const result of results) result.assign(9);
  }
  expectValues(x, [1, 2]);
  expectValues(weight, [1, 1]);
});

test("a call's result may be the next call's argument", () =>
  expectEagerBits((compile) => {
    const step = compile((x) => hc.cat([x.slice(0, 1, 5), x.slice(0, 0, 1)]).mul(1.5));
    let state = hc.randn([5]);
    return times(2 * CALLS, () => {
      state = step(state);
      return state;
    });
  }));

test('slices of one tensor, at any place, share a recording', async () => {
  const [{ recordings }] = await expectEagerBits((compile) => {
    const step = compile((x) => x.sum({ dim: 1 }).sigmoid());
    const data = hc.randn([20, 8]);
    return times(10, (call) => step(data.slice(0, 2 * call, 2 * call + 2)));
  });
  expect(recordings).toBe(2);
});

test('a function may write its arguments', () =>
  expectEagerBits((compile) => {
    const step = compile((total, x) => void total.slice(0, 1, 3).assign(total.slice(0, 0, 2).add(x)));
    const totals = hc.randn([CALLS, 4]);
    times(CALLS, (call) => step(totals.select(0, call), hc.randn([2])));
    return totals;
  }));

test('an argument that shares memory with a tensor that the function writes gets a plain run', async () => {
  const state = hc.zeros([2]);
  const step = warmedUp((x) => state.assign(state.add(1)).add(x), hc.ones([2]));
  state.assign(3);
  const warnings = await warningsDuring(() => expectValues(step(state), [8, 8]));
  expect(warnings).toEqual([expect.stringContaining('shares memory')]);
});

describe('a recording is for one', () => {
  const matrix = (options) => hc.randn([4, 4], options);
  test.each(
    Object.entries({
      shape: (step, other) => step(hc.randn([other ? 3 : 4, 4]), matrix(), 1),
      layout: (step, other) => step(other ? matrix().transpose(0, 1) : matrix(), matrix(), 1),
      dtype: (step, other) => step(...times(2, () => matrix({ dtype: other ? 'float16' : 'float32' })), 1),
      number: (step, other) => step(matrix(), matrix(), other ? -0 : 0),
      'typed array': (step, other) => step(matrix(), matrix(), Float32Array.of(1, 2, 3, Number(other))),
      'pattern of shared memory': (step, other) => {
        const x = matrix();
        return step(x, other ? x : matrix(), 1);
      },
      'autocast mode': (step, other) => hc.amp.autocast(other && 'bfloat16', () => step(matrix(), matrix(), 1)),
    }),
  )('%s', async (_, call) => {
    const [stats] = await expectEagerBits((compile) => {
      const step = compile((a, b, factor) => a.matmul(b).mul(typeof factor === 'number' ? factor : hc.tensor(factor)));
      return times(8, (index) => call(step, index % 2 === 1));
    });
    expect(stats).toEqual({ recordings: 4, replays: 4 });
  });

  test('module among the arguments', () =>
    expectEagerBits((compile) => {
      const models = times(2, () => new SmallNet().eval());
      const step = compile((model, x) => hc.noGrad(() => model.forward(x)));
      return times(2 * CALLS, (call) => step(models[call % 2], stripes(2, 4).images));
    }));
});

test('past eight recordings, other calls run as they are, with one warning', async () => {
  const step = hc.compile((x) => x.sum());
  const warnings = await warningsDuring(() => {
    for (let round = 0; round < 3; round++)
      times(12, (length) => expectValues(step(hc.ones([length + 1])), length + 1));
  });
  expect(warnings).toEqual([expect.stringMatching(/already has 8 recordings.*Pad the inputs/)]);
  expect(step.stats).toEqual({ recordings: 16, replays: 8 });
});

test('a function whose layer is replaced before every call says that it never replays', async () => {
  const model = new hc.nn.Sequential(new hc.nn.ReLU());
  const step = hc.compile((x) => model.forward(x));
  const warnings = await warningsDuring(() =>
    times(40, () => {
      model.layers[0] = new hc.nn.ReLU();
      expectValues(step(hc.tensor([-1, 1])), [0, 1]);
    }),
  );
  expect(warnings).toEqual([expect.stringContaining('is replaced between calls')]);
});

test('a compiled function may call another, and checkpoint may call one', () =>
  expectEagerBits((compile) => {
    const inner = hc.compile((x) => x.square().add(1));
    const outer = compile((x) => {
      hc.checkpoint((y) => inner(y).log(), x)
        .sum()
        .backward();
      return inner(x.detach());
    });
    return times(CALLS, () => {
      const x = hc.randn([4], { requiresGrad: true });
      return [outer(x), x.grad];
    });
  }));

test('a function may move tensors between devices', () =>
  expectEagerBits((compile) => {
    const step = compile((onHost, x) => onHost.mul(2).to(device).add(x).to('cpu').exp());
    return times(CALLS, () => step(hc.randn([6], { device: 'cpu' }), hc.randn([6])));
  }));

test('a function with no launches, or with empty tensors, replays', () =>
  expectEagerBits((compile) => {
    const [nothing, empty] = [compile(() => 3), compile((x) => [x.mul(2), x.sum()])];
    return times(CALLS, () => [nothing(), empty(hc.zeros([0, 3]))]);
  }));

test('HALFCORE_COMPILE=off runs the function every time', () => {
  vi.stubEnv('HALFCORE_COMPILE', 'off');
  const objects = trainingObjects();
  const step = hc.compile((data) => trainStep(objects, data).item());
  expect(new Set(times(CALLS, () => step(stripes(4, 4)))).size).toBe(CALLS);
  expect(step.stats).toEqual({ recordings: 0, replays: 0 });
  vi.stubEnv('HALFCORE_COMPILE', 'no');
  expectError(() => hc.compile(() => {}), 'ARGUMENT', "HALFCORE_COMPILE to be 'on' or 'off', got 'no'");
});

describe('profile', () => {
  test('shows the fused launches of a replay, with their ops and layers, and changes no bit', async () => {
    const reports = [];
    await expectEagerBits((compile) => {
      const objects = trainingObjects();
      const step = compile((data) => trainStep(objects, data));
      const [losses, data] = [times(CALLS, () => step(stripes(4, 4))), stripes(4, 4)];
      reports.push(hc.profile(() => losses.push(step(data))).launches);
      return [losses, objects.model.stateDict()];
    });
    const [eager, compiled] = reports;
    expect(compiled.length).toBeLessThan(0.75 * eager.length);
    expect(compiled.some(({ op, module }) => op.startsWith('backward of') && module === 'head')).toBe(true);
    const flopsOf = (launches) => launches.filter(({ kernel }) => kernel.startsWith('conv')).map(({ flops }) => flops);
    expect(flopsOf(compiled)).toEqual(flopsOf(eager));
  });

  test('shows a chain of maps and its sum as one launch, which reads its input once', () => {
    const x = hc.randn([64, 16]);
    const step = warmedUp((input) => input.mul(2).add(1).sigmoid().square().sum({ dim: 1 }), x);
    const { launches } = hc.profile(() => step(x));
    expect(launches.map(({ bytes }) => bytes)).toEqual([4 * (64 * 16 + 64)]);
  });
});

test('tune runs a compiled step once', async () => {
  const count = hc.zeros([]);
  const x = hc.ones([16, 16], { dtype: 'float16' });
  const step = warmedUp((a) => count.assign(count.add(a.matmul(a).max())), x);
  const before = count.item();
  expectValues(await hc.tune(() => step(x)), before + 16);
  expectValues(step(x), before + 32);
});

test('audit sees the layers of a compiled model', () => {
  const model = new SmallNet().eval();
  const { images } = stripes(2, 4);
  const predict = warmedUp((x) => hc.noGrad(() => model.forward(x)), images);
  const layersOf = (run) => times(3, () => hc.amp.audit(model, run).layers).at(-1);
  expect(layersOf(() => predict(images))).toEqual(layersOf(() => model.forward(images)));
});
