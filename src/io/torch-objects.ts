// What the names in a `torch.save` pickle may mean, and the tensors in what it builds.
import { describe } from '../core/errors.js';
import { at, Layout } from '../core/layout.js';
import type { Reader } from './files.js';
import { Callable, Dict, type Environment, mostSteps } from './pickle.js';
import { areCounts, checkStoredShape, largestHeader, type StoredArray, type StoredTensor } from './stored-tensors.js';
import { type StoredType, storedTypes } from './stored-types.js';

const deepest = 64;
const mostTensors = 2 ** 18;

/** A record of the file's, by its key. In the legacy format, `offset` elements into it. */
export class TorchStorage {
  constructor(
    readonly key: string,
    readonly type: StoredType,
    readonly bytes: number,
    readonly offset: number,
  ) {}
}

/** As the pickle gives it, unchecked until it has a name to be refused by. */
class TorchTensor {
  constructor(readonly fields: Record<'storage' | 'offset' | 'shape' | 'strides' | 'dtype' | 'flags', unknown>) {}
}

const storageClasses = {
  'torch.HalfStorage': 'float16',
  'torch.BFloat16Storage': 'bfloat16',
  'torch.FloatStorage': 'float32',
  'torch.DoubleStorage': 'float64',
  'torch.CharStorage': 'int8',
  'torch.ShortStorage': 'int16',
  'torch.IntStorage': 'int32',
  'torch.LongStorage': 'int64',
  'torch.ByteStorage': 'uint8',
  'torch.BoolStorage': 'bool',
  'torch.storage.UntypedStorage': 'uint8',
};

const firstArgument = new Callable(([first]) => first ?? null);
const leftOut = new Callable(() => null);
const tensor = new Callable(
  ([storage, offset, shape, strides, , , flags]) =>
    new TorchTensor({ storage, offset, shape, strides, flags, dtype: undefined }),
);

const tensorOfDtype = new Callable(
  ([storage, offset, shape, strides, , , dtype, flags]) =>
    new TorchTensor({ storage, offset, shape, strides, dtype, flags }),
);
const tensorWithAttributes = new Callable(
  ([rebuild, , inputs], spend) =>
    [tensor, tensorOfDtype].find((each) => each === rebuild)?.call(Array.isArray(inputs) ? inputs : [], spend) ?? null,
);

/** Python 2 passes an OrderedDict its items. */
const dict = new Callable(([items], spend) => {
  const made = new Dict();
  const pairs = items instanceof Dict ? items.entries : Array.isArray(items) ? items : [];
  spend(pairs.length);
  for (const pair of pairs) if (Array.isArray(pair)) made.entries.push([pair[0], pair[1]]);
  return made;
});

/** All that a pickle may name. */
const allowed = new Map<string, unknown>([
  ...Object.entries({
    'collections.OrderedDict': dict,
    'collections.Counter': dict,
    'torch._utils._rebuild_tensor': tensor,
    'torch._utils._rebuild_tensor_v2': tensor,
    'torch._utils._rebuild_tensor_v3': tensorOfDtype,
    'torch._tensor._rebuild_from_type_v2': tensorWithAttributes,
    'torch._utils._rebuild_parameter': firstArgument,
    'torch._utils._rebuild_parameter_with_state': firstArgument,
    'torch.nn.parameter.Parameter': firstArgument,
    'torch.Tensor': null,
    'torch.Size': firstArgument,
    'torch.device': leftOut,
    '_codecs.encode': leftOut,
  }),
  ...['builtins', '__builtin__'].flatMap((module): [string, unknown][] => [
    [`${module}.set`, firstArgument],
    ...['bytes', 'bytearray', 'complex'].map((name): [string, unknown] => [`${module}.${name}`, leftOut]),
  ]),
  ...storedTypes.map((type): [string, unknown] => [`torch.${type.torchName}`, type]),
  ...Object.entries(storageClasses).map(([name, torchName]): [string, unknown] => [
    name,
    storedTypes.find((type) => type.torchName === torchName),
  ]),
]);

const isStoredType = (value: unknown): value is StoredType => storedTypes.includes(value as StoredType);

function explainRefusal(name: string): string {
  const shown = describe(name);
  if (/^torch\.(\w+Storage|[a-z0-9_]+|_utils\._rebuild\w+|serialization\._get_layout)$/.test(name)) {
    return `holds ${shown}, which is a kind of tensor that halfcore does not have; in Python, convert it to a dense real one`;
  }
  const remedy = "In Python, save only tensors and plain values, as with torch.save(model.state_dict(), 'new.pth')";
  return `holds ${shown}, which no state dict needs and only Python's code could rebuild. ${remedy}`;
}

/** `storages` gains each that the pickle refers to. */
export function torchEnvironment({ refuse }: Reader, storages: Map<string, TorchStorage>): Environment {
  return {
    refuse,
    global(name) {
      // Old files name the storage of a GPU's tensor by a class of its own.
      const known = name.length < 100 ? name.replace(/^torch\.cuda\./, 'torch.') : '';
      return allowed.has(known) ? allowed.get(known) : refuse(explainRefusal(name));
    },
    persistent(id) {
      const [kind, type, key, , count, part] = Array.isArray(id) ? (id as unknown[]) : [];
      const offset: unknown = Array.isArray(part) ? part[1] : 0;
      const numbers = [count, offset];
      if (
        kind !== 'storage' ||
        !isStoredType(type) ||
        typeof key !== 'string' ||
        key.length > 100 ||
        !areCounts(numbers)
      ) {
        return refuse(`has a damaged pickle: it refers to ${describe(id)}, which is no storage`);
      }
      const storage = new TorchStorage(key, type, at(numbers, 0) * type.bytes, at(numbers, 1));
      if ((storages.get(key) ?? storage).bytes !== storage.bytes) refuse(`gives storage ${describe(key)} two sizes`);
      storages.set(key, storage);
      return storage;
    },
  };
}

/** A pickle can refer to one object many times over, so the walk has a budget of its own. */
function namedTensors(root: unknown, pickleSteps: number, { refuse }: Reader): Map<string, TorchTensor> {
  const found = new Map<string, TorchTensor>();
  let [visitsLeft, charactersLeft] = [Math.min(16 * pickleSteps, mostSteps), largestHeader];
  const visit = (value: unknown, name: string, depth: number): void => {
    if (--visitsLeft < 0) refuse('has a pickle that repeats its own parts too often');
    if (depth > deepest) refuse(`has ${describe(name)} inside itself, or nested over ${deepest} deep`);
    if (value instanceof TorchTensor) {
      charactersLeft -= name.length;
      if (found.size === mostTensors || charactersLeft < 0)
        refuse(`has over ${mostTensors} tensors, or 100 MB of names`);
      if (found.has(name)) refuse(`has two tensors whose keys both join to ${describe(name)}`);
      found.set(name, value);
    }
    for (const [key, child] of value instanceof Dict ? value.entries : Array.isArray(value) ? value.entries() : []) {
      const part = typeof key === 'string' ? key : describe(key);
      if (name.length + part.length > largestHeader) refuse('has over 100 MB of names');
      visit(child, depth === 0 ? part : `${name}.${part}`, depth + 1);
    }
  };
  visit(root, 'tensor', 0);
  return found;
}

/** `open` finds a storage's bytes, and must have checked that the file holds them all. */
export function tensorsInPickle(
  root: unknown,
  pickleSteps: number,
  reader: Reader,
  open: (storage: TorchStorage) => ReturnType<StoredArray['open']>,
): StoredTensor[] {
  const arrays = new Map<string, StoredArray>();
  return Array.from(namedTensors(root, pickleSteps, reader), ([name, { fields }]) => {
    const refuse = (reason: string): never => reader.refuse(`has tensor ${describe(name)} ${reason}`);
    const storage = fields.storage instanceof TorchStorage ? fields.storage : refuse('with no storage');
    const type =
      fields.dtype === undefined ? storage.type : isStoredType(fields.dtype) ? fields.dtype : refuse('with no dtype');
    if (fields.flags instanceof Dict && fields.flags.entries.length > 0) {
      refuse('as a lazily negated view; in Python, call resolve_neg() before saving');
    }
    const shape = checkStoredShape(fields.shape, name, reader);
    const { strides, offset } = fields;
    if (!Array.isArray(strides) || strides.length !== shape.length || !areCounts(strides) || !areCounts([offset])) {
      return refuse(`with bad strides, ${describe(strides)}, or a bad offset, ${describe(offset)}`);
    }
    const [count, first] = [Math.floor(storage.bytes / type.bytes), storage.offset + (offset as number)];
    const last = shape.reduce((reach, size, dim) => reach + (size - 1) * at(strides, dim), first);
    const isEmpty = shape.includes(0);
    if (!isEmpty && last >= count) refuse(`that reaches element ${last} of a storage of ${count}`);
    const id = `${type.code} ${storage.key}`;
    const array = arrays.get(id) ?? { type, count, open: () => open(storage) };
    arrays.set(id, array);
    // A dim of size 1 may have any stride, even one that overflows.
    const dense = Layout.dense(shape);
    const layout = isEmpty
      ? dense
      : new Layout(
          [...shape],
          strides.map((stride, dim) => (shape[dim] === 1 ? at(dense.strides, dim) : stride)),
        );
    return { name, array, layout, offset: isEmpty ? 0 : first };
  });
}
