// State dicts as JSON beside a table of tensors. docs/files.md describes the format.
import { isRecord } from '../core/checks.js';
import { describe, fail } from '../core/errors.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { metadataKey } from './header.js';

const deepest = 64;

/** `tensors` gains each tensor in `value`, under its dotted path. Without it, only JSON's own values are allowed. */
export function encodeTree(value: unknown, path: string, tensors?: Map<string, AnyTensor>, depth = 0): unknown {
  if (depth > deepest) fail('ARGUMENT', `${path.slice(0, 80)}… is cyclic, or nested over ${deepest} deep`);
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : { number: String(value) };
  const encode = (field: unknown, key: string | number): unknown =>
    encodeTree(field, `${path}.${key}`, tensors, depth + 1);
  if (Array.isArray(value)) return Array.from(value, encode);
  if (isRecord(value)) {
    const defined = Object.entries(value).filter(([, field]) => field !== undefined);
    return { fields: Object.fromEntries(defined.map(([key, field]) => [key, encode(field, key)])) };
  }
  if (tensors === undefined || !Tensor.is(value)) {
    fail('ARGUMENT', `expected ${path} to be ${tensors ? 'a tensor or ' : ''}a JSON value, got ${describe(value)}`);
  }
  let name = path;
  while (tensors.has(name) || name === metadataKey) name += '~';
  tensors.set(name, value);
  return { tensor: name };
}

export function decodeTree(
  node: unknown,
  findTensor: (name: string) => AnyTensor,
  refuse: (reason: string) => never,
  depth = 0,
): unknown {
  if (depth > deepest) refuse(`has a state that is nested over ${deepest} deep`);
  const decode = (child: unknown): unknown => decodeTree(child, findTensor, refuse, depth + 1);
  if (Array.isArray(node)) return node.map(decode);
  if (!isRecord(node)) return node;
  if (typeof node.number === 'string') return Number(node.number);
  if (typeof node.tensor === 'string') return findTensor(node.tensor);
  if (!isRecord(node.fields)) return refuse(`has a damaged state, with the keys ${describe(Object.keys(node))}`);
  return Object.fromEntries(Object.entries(node.fields).map(([key, child]) => [key, decode(child)]));
}
