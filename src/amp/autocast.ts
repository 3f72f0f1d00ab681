import { within } from '../context.js';
import { checkChoice, runSynchronous } from '../core/checks.js';
import { type FloatType, floatTypes, isFloat } from '../core/dtype.js';
import { named } from '../core/errors.js';
import { mapTensors } from '../core/tree.js';
import { checkModule, type Module } from '../nn/module.js';
import { to } from '../ops/convert.js';

/**
 * Runs `fn` with matmul, linear, einsum, convolution and attention in a half dtype, and with mean, variance, std, norm,
 * cdist, softmax, logSoftmax, logSumExp, exp, log and pow in float32.
 * `false` or 'float32' turns that off inside an enclosing call.
 */
export function autocast<T>(dtype: FloatType | false, fn: () => T): T {
  named('autocast', () => checkChoice(dtype, 'the dtype', [...floatTypes, false], 'DTYPE'));
  return within({ autocast: dtype === false || dtype === 'float32' ? undefined : dtype }, () =>
    runSynchronous('autocast', fn),
  );
}

/** A module's arguments, with the floats among them converted. */
export function castInputs(inputs: unknown[], dtype: FloatType): unknown[] {
  return mapTensors(inputs, (x) => (isFloat(x.dtype) && x.dtype !== dtype ? to(x, dtype) : x)) as unknown[];
}

const kept = new WeakSet<Module>();

/** Makes a module float32, widens its inputs, and exempts it from autocast and from `to(dtype)`. Returns it. */
export function keepFloat32<M extends Module>(module: M): M {
  named('keepFloat32', () => checkModule(module, 'the argument'));
  if (kept.has(module)) return module;
  kept.add(module);
  module.to('float32').exemptFromConversion();
  if ('forward' in module) {
    module.wrapForward((inputs, proceed) =>
      within({ autocast: undefined }, () => proceed(castInputs(inputs, 'float32'))),
    );
  } else {
    // It is a holder of layers, which are called from outside or through methods of other names.
    for (const [, child] of module.namedModules().slice(1)) keepFloat32(child);
  }
  return module;
}
