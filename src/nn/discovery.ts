// Finds a module's children, parameters and buffers in its fields.
import { types } from 'node:util';
import { describe, refuseOtherCopy, warn } from '../core/errors.js';
import { type AnyTensor, Tensor } from '../core/tensor.js';
import { entriesOf, isCollection, isInsideItself, type Place, pathTo, walk } from '../core/tree.js';

/** What discovery needs of a module. */
export interface Searchable {
  fields(): [string, unknown][];
}

/** A module or a marked tensor, with its dotted name and the module whose field holds it. */
export interface Member<M, T = M | AnyTensor> {
  readonly name: string;
  readonly value: T;
  readonly owner: M;
}

const nameOf = (place: Place): string => pathTo(place).map(String).join('.');

/** The holders that have been looked into, each with its size at the time if it is a Set. */
const inspected = new WeakMap<object, number>();

/** Looks only at a holder's entries and the collections among them, since it may be a whole data set. */
function warnIfHiding(place: Place, isMissed: (value: unknown) => boolean): void {
  const holder = place.value;
  const size = types.isSet(holder) ? holder.size : 0;
  if ((inspected.get(holder) ?? -1) >= size) return;
  const holdsMissed = (value: unknown): boolean =>
    typeof value === 'object' &&
    value !== null &&
    isCollection(value) &&
    entriesOf(value).some(([, inner]) => isMissed(inner));
  const hides = entriesOf(holder).some(([, value]) => isMissed(value) || holdsMissed(value));
  inspected.set(holder, hides ? Infinity : size);
  if (!hides) return;
  const remedy = types.isSet(holder) ? 'Use an array or a Map' : 'Make its class extend nn.Module';
  warn(
    `The field '${nameOf(place)}' is ${describe(holder)}, which modules do not search, so the layers, parameters or ` +
      `buffers in it are not trained, saved or converted with the module. ${remedy}, or a #private field if that is meant.`,
  );
}

/**
 * Each under every name that it has, so a tied parameter comes twice. Sets, which have no names, and instances of other
 * classes are not searched; one that hides a member gets a warning.
 */
export function findMembers<M extends Searchable>(root: M, isModule: (value: object) => value is M): Member<M>[] {
  const found: Member<M>[] = [];
  const unsearched: Place[] = [];
  const isMember = (value: unknown): value is M | AnyTensor =>
    Tensor.is(value) ? value.role !== undefined : typeof value === 'object' && value !== null && isModule(value);
  const ownerOf = ({ parent }: Place): M => {
    for (let outer = parent; outer !== undefined; outer = outer.parent) if (isModule(outer.value)) return outer.value;
    return root;
  };
  walk(root, (place) => {
    const { value } = place;
    if (isInsideItself(place)) return undefined;
    if (isMember(value)) found.push({ name: nameOf(place), value, owner: ownerOf(place) });
    if (isModule(value)) return value.fields();
    if (isCollection(value) && !types.isSet(value)) return entriesOf(value);
    refuseOtherCopy(value, () => `the field '${nameOf(place)}'`);
    if (!Tensor.is(value)) unsearched.push(place);
    return undefined;
  });
  const known = new Set<unknown>(unsearched.length > 0 ? found.map(({ value }) => value) : []);
  for (const place of unsearched) warnIfHiding(place, (value) => isMember(value) && !known.has(value));
  return found;
}

export function firstNames<T>(members: readonly { name: string; value: T }[]): [string, T][] {
  const names = new Map<T, string>();
  for (const { name, value } of members) if (!names.has(value)) names.set(value, name);
  return Array.from(names, ([value, name]) => [name, value]);
}
