// Makes one loop of two that touch the same elements.
import { at, maxRank, product } from '../core/layout.js';
import { type Access, type Axis, type Loop, loadsOf, reindex, rewrite, sameAccess } from './loops.js';

/** A loop, and the access by which it meets another. */
export interface Side {
  readonly loop: Loop;
  readonly access: Access;
}

/** Two loops over the same extents. */
export interface Aligned {
  readonly host: Loop;
  readonly guest: Loop;
  /** Whether the guest still visits each of its points exactly once. */
  readonly isOneToOne: boolean;
}

/** The dims from the largest stride to the smallest, if the access touches another element at each point. */
function nestedDims({ loop: { extents }, access: { strides } }: Side): number[] | undefined {
  const dims = [...extents.keys()].sort((a, b) => at(strides, b) - at(strides, a));
  const isNested = dims.every((dim, index) => {
    const inner = dims[index + 1];
    return at(strides, dim) >= (inner === undefined ? 1 : at(strides, inner) * at(extents, inner));
  });
  return isNested ? dims : undefined;
}

/**
 * Runs the guest along with the host, so that at each point both accesses touch the same element. The host's points
 * stay in order, though its dims may be split. None if the host touches an element that the guest does not.
 */
export function align(host: Side, guest: Side): Aligned | undefined {
  const dims = guest.loop.sum || host.access.dtypeCode !== guest.access.dtypeCode ? undefined : nestedDims(guest);
  let rest = host.access.offset - guest.access.offset;
  if (dims === undefined || rest < 0) return undefined;
  const [sizes, { strides }] = [guest.loop.extents, guest.access];
  const start = sizes.map(() => 0);
  for (const dim of dims) {
    start[dim] = Math.floor(rest / at(strides, dim));
    rest %= at(strides, dim);
  }
  if (rest !== 0) return undefined;

  const [hostAxes, guestAxes]: [Axis[], Axis[]] = [[], []];
  const furthest = [...start];
  for (let hostDim = host.loop.extents.length - 1; hostDim >= 0; hostDim--) {
    // One dim of the host may run through several of the guest's, from the innermost out.
    for (let [left, done] = [at(host.loop.extents, hostDim), 1]; left > 1; ) {
      const stride = at(host.access.strides, hostDim) * done;
      const dim = stride === 0 ? -1 : dims.find((each) => at(strides, each) <= stride);
      if (dim === undefined) return undefined;
      const step = dim < 0 ? 0 : stride / at(strides, dim);
      const size = dim < 0 || step * (left - 1) < at(sizes, dim) ? left : at(sizes, dim) / step;
      if (!Number.isInteger(step) || !Number.isInteger(size) || size < 2 || left % size !== 0) return undefined;
      if (dim >= 0) furthest[dim] = at(furthest, dim) + step * (size - 1);
      hostAxes.unshift({ size, dim: hostDim, step: done });
      guestAxes.unshift({ size, dim, step });
      [left, done] = [left / size, done * size];
    }
  }
  if (hostAxes.length > maxRank || furthest.some((index, dim) => index >= at(sizes, dim))) return undefined;
  return {
    host: reindex(host.loop, hostAxes),
    guest: reindex(guest.loop, guestAxes, start),
    isOneToOne: product(host.loop.extents) === product(sizes) && nestedDims(host) !== undefined,
  };
}

/** `second`, computing for itself what it would have loaded of `first`'s stores. */
export function forward(first: Loop, second: Loop): Loop {
  return rewrite(second, (load) => first.stores.find(({ to }) => sameAccess(to, load))?.value ?? load);
}

/** Whether each point leaves alone what the others read and write. */
export function isParallel(loop: Loop): boolean {
  const targets = loop.stores.map(({ to }) => to);
  const accesses = [...loadsOf(loop), ...targets];
  return (
    targets.every((to) => accesses.every((other) => other.slot !== to.slot || sameAccess(other, to))) &&
    accesses.every(({ slot }) => slot !== loop.sum?.out.storage)
  );
}

/** The one loop that does what two aligned ones do in turn. None if a point needs another point to have run. */
export function join(first: Loop, second: Loop): Loop | undefined {
  const both = { extents: first.extents, stores: [...first.stores, ...second.stores], sum: first.sum ?? second.sum };
  if (!isParallel(both)) return undefined;
  const later = forward(first, second);
  const surviving = first.stores.filter(({ to }) => later.stores.every((store) => store.to.slot !== to.slot));
  return { extents: first.extents, stores: [...later.stores, ...surviving], sum: first.sum ?? later.sum };
}
