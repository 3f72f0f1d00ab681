import * as hc from 'halfcore';
import { test } from 'vitest';
import { expectError } from '../support/expect.ts';
import { parameter, variable } from '../support/tensors.ts';

// Mistakes that would otherwise pass in silence, and give a wrong model.
const { nn, optim } = hc;
const image = () => hc.ones([1, 2, 3, 3]);
const sgd = (count = 1) => new optim.SGD(Array.from({ length: count }, () => parameter([1])));
const result = () => variable([1]).neg();

function detached(): Float32Array {
  const array = new Float32Array(4);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

function stepTwice(): void {
  const [scaler, optimizer] = [new hc.amp.GradScaler(), sgd()];
  for (const _ of [0, 1]) scaler.step(optimizer);
}

test.each([
  ['ARGUMENT', 'does not fit uint8', () => hc.tensor([256], { dtype: 'uint8' })],
  ['ARGUMENT', 'detached', () => hc.tensor(detached())],
  ['DTYPE', 'Int16Array', () => hc.tensor(Int16Array.of(1))],
  ['ARGUMENT', 'options object', () => hc.zeros([1], Object.create(hc.Tensor.prototype))],
  ['ARGUMENT', 'zeros()', () => new hc.Tensor([1])],
  ['ARGUMENT', 'expanded', () => hc.ones([1]).expand([2]).assign(hc.arange(0, 2))],
  ['ARGUMENT', 'go together', () => image().batchNorm({ training: true, runningMean: hc.zeros([2]) })],
  ['ARGUMENT', 'alignCorners', () => image().interpolate({ scale: 2, alignCorners: true })],
  ['SHAPE', 'no pixels', () => image().interpolate({ scale: 0.1 })],
  [
    'ARGUMENT',
    'outputPadding',
    () => new nn.ConvTranspose2d(2, 2, 3, { stride: 2, padding: 'same', outputPadding: 1 }),
  ],
  ['SHAPE', '[N, 4, ...]', () => new nn.GroupNorm(2, 4).forward(image())],
  ['AUTOGRAD', 'detach', () => Object.assign(result(), { requiresGrad: false })],
  ['AUTOGRAD', 'leaf', () => Object.assign(result(), { grad: hc.ones([1]) })],
  ['AUTOGRAD', 'detach', () => nn.parameter(result())],
  ['AUTOGRAD', 'leaf', () => new optim.SGD([result()])],
  ['ARGUMENT', 'momentum', () => new optim.SGD([parameter([1])], { nesterov: true })],
  ['ARGUMENT', 'Adam', () => sgd().loadStateDict(new optim.Adam([parameter([1])]).stateDict())],
  ['ARGUMENT', 'groups of [1]', () => sgd().loadStateDict(sgd(2).stateDict())],
  ['ARGUMENT', 'update()', stepTwice],
  ['ARGUMENT', 'step()', () => new hc.amp.GradScaler().update()],
  ['ARGUMENT', 'relu', () => nn.foldBatchNorm(new nn.Conv2d(1, 2, 1, { activation: 'relu' }), new nn.BatchNorm2d(2))],
  ['ARGUMENT', 'ConvTranspose2d', () => nn.foldBatchNorm(new nn.ConvTranspose2d(2, 2, 1), new nn.BatchNorm2d(2))],
  ['SHAPE', '2 channels', () => nn.foldBatchNorm(new nn.Conv2d(1, 2, 1), new nn.BatchNorm2d(1))],
  ['ARGUMENT', 'iterable', () => nn.updateBatchNorm(new nn.BatchNorm2d(2), (async function* () {})(), () => {})],
])('%s, which mentions %j', (code, mention, misuse) => expectError(misuse, code, mention));
