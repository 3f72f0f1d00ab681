import { checkChoice, runSynchronous } from '../core/checks.js';
import { type FloatType, floatTypes, isFloat } from '../core/dtype.js';
import { named } from '../core/errors.js';
import { withAutocast } from '../core/precision.js';
import { mapLeaves } from '../core/structure.js';
import { Tensor } from '../core/tensor.js';
import { checkModule, type Module } from '../nn/module.js';
import { to } from '../ops/convert.js';

/**
 * Runs `fn` with matmul, linear and convolution in a half dtype, and with mean, variance, softmax, logSoftmax,
 * logSumExp, exp, log and pow in float32. `false` or 'float32' turns that off inside an enclosing call.
 */
export function autocast<T>(dtype: FloatType | false, fn: () => T): T {
  named('autocast', () => checkChoice(dtype, 'the dtype', [...floatTypes, false], 'DTYPE'));
  return withAutocast(dtype === false || dtype === 'float32' ? undefined : dtype, () => runSynchronous('autocast', fn));
}

/** A module's arguments, with the floats among them converted. */
export function castInputs(inputs: unknown[], dtype: FloatType): unknown[] {
  const convert = (leaf: object): unknown =>
    Tensor.is(leaf) && isFloat(leaf.dtype) && leaf.dtype !== dtype ? to(leaf, dtype) : leaf;
  return mapLeaves(inputs, convert) as unknown[];
}

const kept = new WeakSet<Module>();

/** Makes a module float32, widens its inputs, and exempts it from autocast and from `to(dtype)`. Returns it. */
export function keepFloat32<M extends Module>(module: M): M {
  named('keepFloat32', () => checkModule(module, 'the argument'));
  if (kept.has(module)) return module;
  kept.add(module);
  module.to('float32').exemptFromConversion();
  if ('forward' in module) {
    module.wrapForward((inputs, proceed) => withAutocast(undefined, () => proceed(castInputs(inputs, 'float32'))));
  } else {
    // It is a holder of layers, which are called from outside or through methods of other names.
    for (const [, child] of module.namedModules().slice(1)) keepFloat32(child);
  }
  return module;
}
