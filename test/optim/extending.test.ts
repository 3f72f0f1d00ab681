// Optimizers that users write.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { expectEagerBits, snapshot, times } from '../compile/oracle.ts';
import { expectError, expectSameBits, expectValues, relativeSlack } from '../support/expect.ts';
import { useFolder } from '../support/files.ts';
import { parameter } from '../support/tensors.ts';

const { Optimizer, SGD } = hc.optim;
const folder = useFolder();

/** SGD with momentum, in each way that a user may keep state. */
const MOMENTA = {
  'replaces its state': class Momentum extends Optimizer {
    update(value, gradient, state, { lr, momentum }) {
      state.velocity = state.velocity ? state.velocity.mul(momentum).add(gradient) : gradient;
      return value.sub(lr.mul(state.velocity));
    }
  },
  'writes in place': class Momentum extends Optimizer {
    update = (value, gradient, state, { lr, momentum }) => {
      state.velocity ??= value.zerosLike();
      state.velocity.assign(state.velocity.mul(momentum).add(gradient));
      return value.assign(value.sub(lr.mul(state.velocity)));
    };
  },
};

const descend = (optimizer, weights, scaler?, factor = 1) => {
  optimizer.zeroGrad();
  const loss = hc
    .stack(weights.map((weight) => weight.to('float32').square().sum()))
    .sum()
    .mul(factor);
  (scaler?.scale(loss) ?? loss).backward();
  scaler ? scaler.step(optimizer) : optimizer.step();
  scaler?.update();
  return loss;
};

describe.each(Object.entries(MOMENTA))('an optimizer that %s', (_, Momentum) => {
  function setUp(Kind = Momentum, dtype = 'float32') {
    const weights = [[1, -2, 3], [4]].map((values) => hc.nn.parameter(hc.tensor(values, { dtype })));
    const groups = [{ params: [weights[0]] }, { params: [weights[1]], lr: 0.01, momentum: 0.5 }];
    const optimizer = new Kind(groups, { lr: 0.1, momentum: 0.9 });
    return { weights, optimizer, schedule: new hc.optim.StepLR(optimizer, 2, { gamma: 0.5 }) };
  }

  test('follows SGD through groups, a schedule and overflows, the first step among them', () => {
    const [ours, theirs] = [Momentum, SGD].map((Kind) => {
      const { weights, optimizer, schedule } = setUp(Kind);
      const scaler = new hc.amp.GradScaler();
      for (const factor of [Infinity, 1, 1, Number.NaN, 1, 1]) {
        descend(optimizer, weights, scaler, factor);
        schedule.step();
      }
      return hc.cat(weights);
    });
    expect(theirs.toArray()[0]).toBeLessThan(0.9);
    expectValues(ours, theirs.toArray(), relativeSlack(1e-6));
  });

  test('keeps master weights, so that steps too small for float16 add up', () => {
    const weight = hc.nn.parameter(hc.tensor([1], { dtype: 'float16' }));
    const optimizer = new Momentum([weight], { lr: 5e-5, momentum: 0 });
    times(20, () => descend(optimizer, [weight]));
    expectValues(weight, 0.998);
  });

  test('resumes from a checkpoint to the same bits', async () => {
    const [first, second] = [setUp(Momentum, 'bfloat16'), setUp(Momentum, 'bfloat16')];
    const objectsOf = ({ weights, optimizer }) => ({
      model: Object.assign(new hc.nn.Module(), { weights }),
      optimizer,
    });
    times(3, () => descend(first.optimizer, first.weights));
    await hc.io.saveCheckpoint(folder.path('run'), objectsOf(first));
    await hc.io.loadCheckpoint(folder.path('run'), objectsOf(second));
    for (const { optimizer, weights } of [first, second]) times(3, () => descend(optimizer, weights));
    expect(snapshot(second.optimizer.stateDict())).toEqual(snapshot(first.optimizer.stateDict()));
    expectSameBits(hc.cat(second.weights), hc.cat(first.weights));
    expectError(() => setUp(SGD).optimizer.loadStateDict(first.optimizer.stateDict()), 'ARGUMENT', 'Momentum');
  });

  test("compiles to eager's bits, with overflows before and after the first step, and a state loaded between calls", () =>
    expectEagerBits((compile) => {
      const { weights, optimizer, schedule } = setUp(Momentum, 'float16');
      const scaler = new hc.amp.GradScaler({ initScale: 16 });
      const step = compile((factor) => descend(optimizer, weights, scaler, factor));
      const losses = times(18, (call) => {
        if (call === 11) optimizer.loadStateDict(optimizer.stateDict());
        schedule.step();
        return step(hc.tensor([0, 1, 2, 3, 9].includes(call) ? Infinity : 1));
      });
      return [losses, weights, optimizer.stateDict()];
    }));

  test('frees its temporaries', () => {
    const weights = [hc.nn.parameter(hc.ones([10_000]))];
    const optimizer = new Momentum(weights, { momentum: 0.9 });
    const live = times(4, () => {
      hc.scope(() => void descend(optimizer, weights));
      hc.emptyCache();
      return hc.memoryStats().liveBytes;
    });
    expect(live[3]).toBeLessThanOrEqual(live[1]);
  });
});

test('update gets float32 tensors outside autocast and the graph, and a 0-d rate', () => {
  const seen = [];
  class Watching extends Optimizer {
    update(value, gradient, state, { lr }) {
      seen.push(
        value.dtype,
        gradient.dtype,
        value.matmul(value).dtype,
        value.requiresGrad,
        { ...state },
        lr.shape,
        lr.item(),
      );
      return value;
    }
  }
  const weights = [hc.nn.parameter(hc.ones([2, 2], { dtype: 'float16' }))];
  hc.amp.autocast('float16', () => descend(new Watching(weights), weights));
  expect(seen).toEqual(['float32', 'float32', 'float32', false, {}, [], Math.fround(1e-3)]);
});

test.each([
  ['throws', () => hc.ones([1]).reshape([3]), 'SHAPE', 'reshape'],
  ['returns nothing', () => undefined, 'ARGUMENT', 'what update returns'],
  ['returns another shape', () => hc.ones([3]), 'SHAPE', 'what update returns'],
  ['keeps a number', (value, state) => Object.assign(state, { steps: 1 }) && value, 'ARGUMENT', 'state.steps'],
])('nothing changes when update %s for the second parameter', (_, fault, code, mention) => {
  class Faulty extends Optimizer {
    update(value, gradient, state) {
      state.last = gradient;
      return value.numel === 2 ? fault(value, state) : value.assign(0);
    }
  }
  const weights = [parameter([1]), parameter([2, 3])];
  const optimizer = new Faulty(weights);
  expectError(() => descend(optimizer, weights), code, mention);
  expectValues(hc.cat(weights), [1, 2, 3]);
  expect(optimizer.stateDict().groups[0].parameters).toEqual([{}, {}]);
});

test('an optimizer needs update, and options that a checkpoint can hold', () => {
  const weights = [parameter([1])];
  expectError(() => descend(new Optimizer(weights), weights), 'ARGUMENT', 'implements update');
  expectError(() => new Optimizer(weights, { decay: () => 1 }), 'ARGUMENT', 'decay must be JSON');
  expectError(() => new Optimizer(weights, { lr: -1 }), 'ARGUMENT', 'lr');
  expect(new SGD(weights)).toBeInstanceOf(Optimizer);
});
