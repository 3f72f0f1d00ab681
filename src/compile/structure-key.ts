import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { refuseOtherCopy } from '../core/errors.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { entriesOf, isCollection, walk } from '../core/tree.js';

const objectNumbers = new WeakMap<object, number>();
const symbolNumbers = new Map<symbol, number>();
let numberCount = 0;

/** Equal only for the same object. */
export function identityOf(value: object): string {
  if (!objectNumbers.has(value)) objectNumbers.set(value, numberCount++);
  return `#${objectNumbers.get(value)}`;
}

function keyOfValue(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'function' || (typeof value === 'object' && value !== null)) return identityOf(value);
  if (typeof value !== 'symbol') return `${Object.is(value, -0) ? '-0' : value}${typeof value === 'bigint' ? 'n' : ''}`;
  if (!symbolNumbers.has(value)) symbolNumbers.set(value, numberCount++);
  return `#${symbolNumbers.get(value)}`;
}

/**
 * A text that is equal for two structures of the same form, with equal primitives and typed arrays. `keyOfTensor` is asked
 * once for each tensor, and `keyOfInstance` for each object that is not a collection.
 */
export function keyOf(
  structure: object,
  keyOfTensor: (tensor: AnyTensor) => string,
  keyOfInstance: (instance: object) => string,
): string {
  const seen = new Map<object, number>();
  let key = '';
  walk(structure, ({ value }) => {
    const earlier = seen.get(value);
    if (earlier === undefined) seen.set(value, seen.size);
    if (earlier !== undefined) key += `<@${earlier}>`;
    else if (Tensor.is(value)) key += `<${keyOfTensor(value)}>`;
    else if (ArrayBuffer.isView(value)) key += `<${value.constructor.name} ${digestOf(value)}>`;
    else if (!isCollection(value)) {
      refuseOtherCopy(value, () => 'an argument or a result');
      key += `<${keyOfInstance(value)}>`;
    } else {
      const entries = entriesOf(value);
      const [isArray, isSet] = [Array.isArray(value), types.isSet(value)];
      key += isArray ? '[' : isSet ? 'Set[' : types.isMap(value) ? 'Map[' : '{[';
      for (const [name, entry] of entries) {
        if (!isArray && !isSet) key += `${keyOfValue(name)}:`;
        key += typeof entry === 'object' && entry !== null ? '*,' : `${keyOfValue(entry)},`;
      }
      key += ']';
      return entries;
    }
    return undefined;
  });
  return key;
}

function digestOf({ buffer, byteOffset, byteLength }: ArrayBufferView): string {
  return createHash('sha256')
    .update(new Uint8Array(buffer, byteOffset, byteLength))
    .digest('base64');
}
