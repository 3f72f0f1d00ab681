// Walks the arrays and objects that users keep tensors in.
import { isRecord } from './checks.js';
import { type AnyTensor, Tensor } from './tensor.js';

/** Every tensor that can be reached through arrays, Maps, Sets and fields. */
export function tensorsIn(structure: unknown): Set<AnyTensor> {
  const found = new Set<AnyTensor>();
  // A Set's iteration also visits what is added meanwhile, so this needs no recursion.
  const containers = new Set<object>();
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return;
    if (Tensor.is(value)) found.add(value);
    else containers.add(value);
  };
  visit(structure);
  for (const container of containers) {
    const isCollection = container instanceof Map || container instanceof Set;
    for (const value of isCollection ? container.values() : Object.values(container)) visit(value);
  }
  return found;
}

const deepestCopy = 8;

/** A copy of nested arrays and plain objects, with `change` applied to the other objects inside them. */
export function mapLeaves(value: unknown, change: (leaf: object) => unknown, depth = 0): unknown {
  if (depth > deepestCopy || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((element) => mapLeaves(element, change, depth + 1));
  if (!isRecord(value)) return change(value);
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, mapLeaves(field, change, depth + 1)]));
}
