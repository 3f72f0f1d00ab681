import * as hc from 'halfcore';
import { expect, test } from 'vitest';
import { SmallNet, stripes } from '../support/network.js';
import { relativeError } from '../support/norms.ts';
import { Random } from '../support/random.ts';
import { appliedRates, nearRates, optimizerWithGroups } from '../support/rates.ts';
import { toNd, values } from '../support/tensors.ts';
import { encode, python, seed } from './python.ts';

const optim = { ...hc.optim };
const send = (tensor) => encode(toNd(tensor), tensor.dtype);

test.each([
  ['SGD', { lr: 0.1, momentum: 0.9, weightDecay: 0.01, nesterov: true }],
  ['Adam', { lr: 0.01, weightDecay: 0.01 }],
  ['AdamW', { lr: 0.01, weightDecay: 0.1, betas: [0.8, 0.99] }],
  ['SGD', {}, 0.1],
  ['AdamW', {}, 0.01],
])(`20 clipped steps of %s with %j follow PyTorch's, seed ${seed}`, (name, options, cyclePeak = null) => {
  hc.manualSeed(Number(seed));
  const model = new SmallNet();
  const batches = Array.from({ length: 20 }, () => stripes());
  const start = Object.fromEntries(Object.entries(model.stateDict()).map(([key, tensor]) => [key, send(tensor)]));
  const data = batches.map(({ images, labels }) => [send(images), send(labels)]);
  const theirs = python('training', 'train', name, options, start, data, cyclePeak);

  const optimizer = new optim[name](model.parameters(), options);
  const schedule = cyclePeak && new optim.OneCycleLR(optimizer, cyclePeak, 21);
  const losses = batches.map(({ images, labels }) => {
    optimizer.zeroGrad();
    const loss = hc.crossEntropy(model.forward(images), labels);
    loss.backward();
    optim.clipGradNorm(model.parameters(), 0.5);
    optimizer.step();
    schedule?.step();
    return loss.item();
  });

  expect(relativeError(losses, theirs.losses)).toBeLessThan(1e-4);
  for (const [key, tensor] of Object.entries(model.stateDict())) {
    expect(relativeError(values(tensor), [...theirs.state[key].data]), key).toBeLessThan(1e-4);
  }
});

test.each([
  [[0.5], 0.5],
  [[0.5], undefined],
  [[0.1, 0.01], undefined],
  [[0.5, 0.06, 0.002, 0], 0.5],
  [[0.5, 0.06], 0],
])(`the schedules give PyTorch's rates for groups at %j and an lr of %s, seed ${seed}`, (groupRates, lr) => {
  const schedules = [
    ['LinearLR', [], {}],
    ['LinearLR', [], { startFactor: 1, endFactor: 0.1, totalIters: 12 }],
    ['CosineAnnealingLR', [20], { etaMin: 0.01 }],
    ['CosineAnnealingLR', [20], {}],
    ['CosineAnnealingLR', [20], { etaMin: 0.001, warmupSteps: 5 }],
    ['MultiStepLR', [[2, 9, 9]], { gamma: 0.3 }],
    ['OneCycleLR', [0.4, 20], { cycleMomentum: false }],
    ['OneCycleLR', [0.4, 23], { cycleMomentum: false, pctStart: 0.2, annealStrategy: 'linear', divFactor: 5 }],
    ['StepLR', [3], { gamma: 0.7 }],
    ['ReduceLROnPlateau', [], { patience: 2, factor: 0.3 }],
    ['ReduceLROnPlateau', [], { mode: 'max', factor: 0.5, patience: 1, threshold: 0.1, cooldown: 2, minLr: 0.05 }],
  ];
  const metrics = [...new Random(seed).reals([20], 'float32', 1, 2).data];
  const theirs = python('training', 'run_schedules', schedules, groupRates, metrics);
  for (const [n, [name, args, options]] of schedules.entries()) {
    const optimizer = optimizerWithGroups(groupRates, lr);
    const schedule = new optim[name](optimizer, ...args, options);
    for (const [step, metric] of metrics.entries()) {
      expect(optimizer.rates.current.groups, `${name} at step ${step}`).toEqual(
        theirs[n][step].map((rate) => expect.closeTo(rate, 12)),
      );
      expect(appliedRates(optimizer)).toEqual(nearRates(theirs[n][step]));
      schedule.step(metric);
    }
  }
});
