import { within } from '../context.js';
import { reshapeNoGrad } from '../core/arrange.js';
import { checkFunction, checkSameDevice, runSynchronous } from '../core/checks.js';
import { describe, fail, named } from '../core/errors.js';
import { map } from '../core/map.js';
import { randomState, setRandomState, withForkedStream } from '../core/random.js';
import { operation, scope } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { assign, clone } from '../ops/convert.js';
import { BatchNorm, BatchNorm2d } from './batch-norm.js';
import { Conv2d } from './conv-layers.js';
import { checkModule, type Module } from './module.js';

export function batchNormsIn(model: Module): BatchNorm[] {
  checkModule(model, 'the model');
  return model.namedModules().flatMap(([, module]) => (module instanceof BatchNorm ? [module] : []));
}

/** Fixes every batch norm's statistics and affine parameters, also across `train()`. Returns the model. */
export function freezeBatchNorm<M extends Module>(model: M): M {
  for (const norm of named('freezeBatchNorm', () => batchNormsIn(model))) norm.freeze().frozen = true;
  return model;
}

/** One new convolution that gives what `conv` and then `norm` give in eval mode, with `norm`'s activation. */
export function foldBatchNorm(conv: Conv2d, norm: BatchNorm2d): Conv2d {
  return operation('foldBatchNorm', () => {
    if (!(conv instanceof Conv2d && norm instanceof BatchNorm2d)) {
      fail('ARGUMENT', `expected a Conv2d and a BatchNorm2d, got ${describe(conv)} and ${describe(norm)}`);
    }
    const { weight, options } = conv;
    const [channels, perGroup, height, width] = weight.shape as [number, number, number, number];
    if (options.activation !== undefined) {
      fail('ARGUMENT', `a norm cannot be folded through the convolution's activation, ${describe(options.activation)}`);
    }
    if (norm.runningMean.numel !== channels) {
      fail('SHAPE', `the convolution gives ${channels} channels, but the norm has ${norm.runningMean.numel}`);
    }
    checkSameDevice(weight, norm.runningMean);
    const deviation = map('sqrt', 'float32', [map('add', 'float32', [norm.runningVar, norm.eps])]);
    const scale = map('div', 'float32', [norm.weight ?? 1, deviation]);
    const shift = map('subMul', 'float32', [conv.bias ?? 0, norm.runningMean, scale]);

    // The new layer's random weights are thrown away, so they should not move the stream.
    const folded = withForkedStream(
      () =>
        new Conv2d(perGroup * (options.groups ?? 1), channels, [height, width], {
          ...options,
          activation: norm.activation,
        }),
    );
    folded.to(weight.device).to(weight.dtype).train(conv.training);
    assign(folded.weight, map('mul', weight.dtype, [weight, reshapeNoGrad(scale, [channels, 1, 1, 1])]));
    assign(folded.bias as Tensor, map('add', weight.dtype, [shift, norm.bias ?? 0]));
    return folded;
  });
}

/**
 * Recomputes the running statistics as the plain mean over `batches`, as after weight averaging. `run` puts one batch
 * through the model. Frozen norms, and norms that no batch reaches, keep theirs. If it throws, all do, and the random
 * stream is put back.
 */
export function updateBatchNorm<Batch>(model: Module, batches: Iterable<Batch>, run: (batch: Batch) => unknown): void {
  const norms = named('updateBatchNorm', () => {
    checkFunction(run, 'run');
    if (typeof batches?.[Symbol.iterator] !== 'function') {
      fail('ARGUMENT', `expected the batches to be iterable, got ${describe(batches)}`);
    }
    return batchNormsIn(model).filter((norm) => !norm.frozen);
  });
  const modes = model.namedModules().map(([, module]) => [module, module.training] as const);
  const statistics = norms.flatMap((norm) => [norm.runningMean, norm.runningVar, norm.numBatchesTracked]);
  const backups = operation('updateBatchNorm', () => statistics.map((tensor) => [tensor, clone(tensor)] as const));
  const random = randomState();
  const undoers = norms.map((norm) => {
    const { momentum } = norm;
    let calls = 0;
    return norm.wrapForward((inputs, proceed) => {
      if (calls === 0) assign(norm.numBatchesTracked, 0);
      norm.momentum = 1 / ++calls;
      try {
        return proceed(inputs);
      } finally {
        norm.momentum = momentum;
      }
    });
  });
  try {
    model.train();
    within({ recordsGradients: false, allowsReplay: false }, () => {
      for (const batch of batches) scope(() => void runSynchronous('updateBatchNorm', () => run(batch)));
    });
  } catch (error) {
    for (const [tensor, backup] of backups) assign(tensor, backup);
    setRandomState(random);
    throw error;
  } finally {
    for (const undo of undoers) undo();
    for (const [module, training] of modes) module.training = training;
    for (const [, backup] of backups) backup.dispose();
  }
}
