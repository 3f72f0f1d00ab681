// This process's place in its job.
import { fail } from '../core/errors.js';
import { findLaunch } from './launcher.js';

export interface World {
  readonly rank: number;
  readonly worldSize: number;
  /** The rank among the processes on this host. */
  readonly localRank: number;
}

export const worldOfOne: World = Object.freeze({ rank: 0, worldSize: 1, localRank: 0 });

let current: World | undefined;

export function setWorld(world: World): void {
  current = world;
}

/** The world that `init` joined through MPI, if it did. */
export function joinedWorld(): World | undefined {
  return current === worldOfOne ? undefined : current;
}

/** Without a launcher, there is no need to have called `init`. */
export function requireWorld(): World {
  if (current !== undefined) return current;
  const launch = findLaunch();
  if (launch !== undefined)
    fail('COMM', `a launcher started this process (${launch.variable} is set); call dist.init() first`);
  return worldOfOne;
}
