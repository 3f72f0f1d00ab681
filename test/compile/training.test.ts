// Whole steps, with all that a training loop does inside and between them.
import * as hc from 'halfcore';
import { describe, expect, test } from 'vitest';
import { useFolder } from '../support/files.ts';
import { SmallNet, stripes, trainingObjects, trainStep } from '../support/network.js';
import { warningsDuring } from '../support/warnings.ts';
import { CALLS, expectEagerBits, snapshot, times } from './oracle.ts';

const folder = useFolder();
const batch = () => stripes(4, 4);

const stateOf = ({ model, ...others }) =>
  snapshot({
    model: model.stateDict(),
    gradients: model.parameters().map(({ grad }) => grad),
    others: Object.values(others).map((object) => object.stateDict()),
  });

/** Trains, lets `interrupt` at the objects, and trains on. */
const interrupted = (interrupt, dtype = 'float32') =>
  expectEagerBits(async (compile) => {
    const objects = trainingObjects(new SmallNet(0.25).to(dtype));
    const step = compile((data) => trainStep(objects, data));
    const before = times(CALLS, () => step(batch()));
    const seen = snapshot(await interrupt(objects, step));
    return [before, seen, times(CALLS, () => step(batch())), stateOf(objects)];
  });

describe.each(['float32', 'float16'])('between calls, with %s weights', (dtype) => {
  test.each(
    Object.entries({
      nothing: () => {},
      'the rate': ({ optimizer }) => void Object.assign(optimizer, { lr: 0.003 }),
      manualSeed: () => hc.manualSeed(77),
      'a draw from the random stream': () => hc.randn([5]),
      'an eager step': (objects) => trainStep(objects, batch()),
      'an overflow': (_, step) => {
        const { images, labels } = batch();
        return step({ images: images.mul(1e30), labels });
      },
      'an evaluation': ({ model }) => {
        const output = hc.noGrad(() => hc.amp.autocast('float16', () => model.eval().forward(batch().images)));
        model.train();
        return output;
      },
      emptyCache: () => hc.emptyCache(),
    }),
  )('%s takes effect with no new recording', async (_, interrupt) => {
    const [{ recordings }] = await interrupted(interrupt, dtype);
    expect(recordings).toBeLessThanOrEqual(3);
  });

  test.each(
    Object.entries({
      assign: ({ model }) => void hc.noGrad(() => model.conv.weight.assign(0.125)),
      loadStateDict: ({ model }) => void model.loadStateDict(new SmallNet().stateDict()),
      "the optimizer's loadStateDict": ({ optimizer }) => optimizer.loadStateDict(optimizer.stateDict()),
      "the scaler's loadStateDict": ({ scaler }) => scaler.loadStateDict({ ...scaler.stateDict(), scale: 8 }),
      loadCheckpoint: async (objects, step) => {
        await hc.io.saveCheckpoint(folder.path('run'), objects);
        step(batch());
        await hc.io.loadCheckpoint(folder.path('run'), objects);
      },
      to: ({ model }) => void model.to('bfloat16'),
      eval: ({ model }) => void model.norm.eval(),
      freeze: ({ model }) => void model.conv.freeze(),
      freezeBatchNorm: ({ model }) => void hc.nn.freezeBatchNorm(model),
      updateBatchNorm: ({ model }) =>
        hc.nn.updateBatchNorm(model, [batch()], ({ images }) =>
          hc.amp.autocast('float16', () => model.forward(images)),
        ),
      "a layer's field": ({ model }) => void Object.assign(model.dropout, { p: 0.5 }),
      'a new layer': ({ model }) => void Object.assign(model, { dropout: new hc.nn.SiLU() }),
      'a hook': ({ model }) =>
        void model.norm.onForward((_, __, output) => void model.norm.runningMean.assign(output.max())),
      'a short batch': (_, step) => step(stripes(3, 4)),
      dispose: (_, step) => step.dispose(),
    }),
  )('%s takes effect', (_, interrupt) => interrupted(interrupt, dtype));
});

test('a schedule, clipping and an average of the weights', () =>
  expectEagerBits((compile) => {
    const objects = trainingObjects();
    const { model, optimizer, scaler } = objects;
    const schedule = new hc.optim.CosineAnnealingLR(optimizer, 8, { warmupSteps: 2 });
    const average = new hc.optim.WeightAverage(model);
    const step = compile(({ images, labels }) => {
      optimizer.zeroGrad();
      scaler.scale(hc.amp.autocast('float16', () => hc.crossEntropy(model.forward(images), labels))).backward();
      scaler.unscale(optimizer);
      const norm = hc.optim.clipGradNorm(model.parameters(), 0.1);
      scaler.step(optimizer);
      scaler.update();
      average.update();
      return norm;
    });
    return [times(8, () => [step(batch()), schedule.step()]), stateOf({ ...objects, schedule, average })];
  }));

describe('gradients accumulate', () => {
  const accumulating = (train) =>
    expectEagerBits((compile) => {
      const objects = trainingObjects();
      const { model, optimizer, scaler } = objects;
      const backward = ({ images, labels }) =>
        scaler.scale(hc.amp.autocast('float16', () => hc.crossEntropy(model.forward(images), labels))).backward();
      const update = () => {
        scaler.step(optimizer);
        scaler.update();
        optimizer.zeroGrad();
      };
      const round = train(compile, backward, update);
      return times(CALLS, () => [round(), stateOf(objects)]);
    });

  test('within a call', () =>
    accumulating((compile, backward, update) => {
      const step = compile((batches) => update(batches.forEach(backward)));
      return () => step(times(3, batch));
    }));

  test('over calls, with an eager update', () =>
    accumulating((compile, backward, update) => {
      const step = compile(backward);
      return () => update(times(3, () => step(batch())));
    }));

  test('over calls of one function, the last of which updates', () =>
    accumulating((compile, backward, update) => {
      const step = compile((data, isLast) => (isLast ? update(backward(data)) : backward(data)));
      return () => times(3, (index) => step(batch(), index === 2));
    }));

  test('eagerly, with a compiled update', () =>
    accumulating((compile, backward, update) => {
      const step = compile(update);
      return () => step(void times(2, () => backward(batch())));
    }));
});

test('a gradient that was kept is not overwritten by the next call', () =>
  expectEagerBits((compile) => {
    const objects = trainingObjects();
    const step = compile((data) => void trainStep(objects, data));
    const { conv, head } = objects.model;
    return times(2 * CALLS, (call) => step(batch()) ?? (call % 2 ? conv.weight.grad : head.weight.grad.detach()));
  }));

test('two models, two optimizers and one scaler', () =>
  expectEagerBits((compile) => {
    const [first, second] = times(2, () => trainingObjects());
    const { scaler } = first;
    const step = compile(({ images, labels }) => {
      for (const { model, optimizer } of [first, second]) {
        optimizer.zeroGrad();
        scaler.scale(hc.crossEntropy(model.forward(images), labels)).backward();
        scaler.step(optimizer);
      }
      scaler.update();
    });
    times(CALLS, () => step(batch()));
    return [first, second].map(stateOf);
  }));

test('compiled training and compiled evaluation take turns on one model', () =>
  expectEagerBits((compile) => {
    const objects = trainingObjects();
    const step = compile((data) => trainStep(objects, data));
    const predict = compile((x) => hc.noGrad(() => hc.amp.autocast('float16', () => objects.model.forward(x))));
    return times(CALLS, () => {
      objects.model.train();
      const loss = step(batch());
      objects.model.eval();
      return [loss, predict(batch().images)];
    });
  }));

test('checkpoint and customOp, whose functions run only while recording', async () => {
  let calls = 0;
  const cube = hc.customOp('cube', (x) => ({
    output: x.square().mul(x),
    backward: (gradient) => {
      calls++;
      return gradient.mul(x.square()).mul(3);
    },
  }));
  const [{ recordings }] = await expectEagerBits((compile) => {
    calls = 0;
    const objects = trainingObjects(new SmallNet(0.25));
    const model = { forward: (x) => cube(hc.checkpoint((input) => objects.model.forward(input), x)) };
    const step = compile((data) => trainStep({ ...objects, model }, data));
    return [times(CALLS, () => step(batch())), stateOf(objects)];
  });
  expect(calls).toBe(recordings);
});

test('gradients reach an argument, and grad() works', () =>
  expectEagerBits((compile) => {
    const model = new SmallNet();
    const step = compile((x) => {
      model.forward(x).square().sum().backward();
      return hc.grad(x.tanh().sum(), [x]);
    });
    const kept = Object.assign(batch().images, { requiresGrad: true });
    return times(2 * CALLS, (call) => {
      const x = call % 2 ? kept : Object.assign(batch().images, { requiresGrad: true });
      return snapshot([step(x), x.grad, model.conv.weight.grad]);
    });
  }));

test('a scaler that overflows at its lowest scale names the parameter, though only replays overflowed', async () => {
  const objects = { ...trainingObjects(), scaler: new hc.amp.GradScaler({ initScale: 1 }) };
  const step = hc.compile((data) => trainStep(objects, data));
  times(CALLS, () => step(batch()));
  const { images, labels } = batch();
  const warnings = await warningsDuring(() => times(2, () => step({ images: images.mul(1e30), labels }).item()));
  expect(warnings).toEqual([expect.stringContaining('conv.weight')]);
  expect(step.stats.recordings).toBeLessThanOrEqual(3);
});

test('a function may switch modes itself, and a subclass may declare `training` again', () =>
  expectEagerBits((compile) => {
    class OwnMode extends SmallNet {
      training = true;
      forward = (x) => super.forward(x).mul(this.training ? 2 : 3);
    }
    const [model, other] = [new SmallNet(0.5), new OwnMode()];
    const predict = compile((x) => hc.noGrad(() => [model.eval().forward(x), other.forward(x)]));
    return times(2 * CALLS, (call) => {
      model.train();
      other.training = call % 2 === 0;
      return [predict(batch().images), model.dropout.training];
    });
  }));
