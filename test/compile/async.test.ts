import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { onCuda } from '../support/device.ts';
import { expectRejection, expectValues } from '../support/expect.ts';
import { SmallNet, stripes, trainingObjects, trainStep } from '../support/network.js';
import { CALLS, expectEagerBits, times, warmedUp } from './oracle.ts';

test('calls run in order, on their arguments as of the call', () =>
  expectEagerBits((compile) => {
    const total = hc.zeros([3]);
    const step = compile((x) => total.assign(total.mul(0.5).add(x)));
    const x = hc.zeros([3]);
    return Promise.all(times(2 * CALLS, (call) => step.async(x.assign(call))));
  }));

test('promises settle in the order of the calls, whichever function they are of', async () => {
  const size = onCuda ? 16 : 400;
  const [large, small] = [hc.ones([size, size]), hc.ones([1])];
  const [slow, fast] = [warmedUp((x) => x.matmul(x).sum(), large), hc.compile((x) => x.neg())];
  const order = [];
  await Promise.all([slow.async(large), fast.async(small)].map((call, index) => call.then(() => order.push(index))));
  expect(order).toEqual([0, 1]);
});

test('eager ops, plain calls and reads in between see each call as done', () =>
  expectEagerBits(async (compile) => {
    const objects = trainingObjects(new SmallNet(0.25));
    const step = compile((data) => trainStep(objects, data));
    const { weight } = objects.model.conv;
    const seen = times(2 * CALLS, (call) => {
      const loss = call % 3 === 2 ? step(stripes(4, 4)) : step.async(stripes(4, 4));
      if (call % 4 === 3) hc.noGrad(() => weight.assign(weight.mul(0.9)));
      return [loss, call % 2 ? weight.grad.sum() : weight.detach().sum().item()];
    });
    return [await Promise.all(seen.flat()), objects.model.stateDict()];
  }));

test('a change of the weights reaches the next call, and not the one under way', () =>
  expectEagerBits((compile) => {
    const model = new SmallNet().eval();
    const predict = compile((x) => hc.noGrad(() => hc.amp.autocast('bfloat16', () => model.forward(x))));
    const { images } = stripes(2, 4);
    return Promise.all(
      times(2 * CALLS, () => model.loadStateDict(new SmallNet().stateDict()) && predict.async(images)),
    );
  }));

test('arguments, weights and the function may be disposed while a call is under way, and a scope spares the result', async () => {
  const weight = hc.full([64, 64], 2);
  const step = warmedUp((x) => x.matmul(weight).max(), hc.ones([64, 64]));
  let pending: Promise<hc.Tensor> | undefined;
  hc.scope(() => {
    pending = step.async(hc.ones([64, 64]));
  });
  weight.dispose();
  step.dispose();
  hc.emptyCache();
  expectValues(await pending, 128);
});

test('the event loop turns before a call resolves', async () => {
  const step = hc.compile((x) => x.neg());
  for (let call = 0; call < CALLS; call++) {
    let hasTurned = false;
    setImmediate(() => {
      hasTurned = true;
    });
    await step.async(hc.ones([2]));
    expect(hasTurned).toBe(true);
  }
});

test('a failure rejects its own call, and no other', async () => {
  const table = hc.arange(0, 3);
  const indices = (index) => hc.tensor([index], { dtype: 'int32' });
  const step = warmedUp((chosen) => table.indexSelect(0, chosen), indices(1));
  await expectRejection(step.async(indices(7)), 'ARGUMENT', /7/);
  const [refused, next] = [hc.compile((x) => x.item()).async(hc.ones([])), step.async(indices(2))];
  await expectRejection(refused, 'ARGUMENT', 'cannot read a tensor');
  expectValues(await next, [2]);
});
