// native/core/comm_module.h says what each collective does.
import { addon } from './binding.js';
import { beginCall, type Operand } from './numbers.js';

const kinds = { sum: 0, gather: 1, broadcast: 2 };

export interface Collective {
  kind: keyof typeof kinds;
  /** Completes "rank 1 is in ...". Ranks that give different labels get an error. */
  label: string;
  root?: number;
  background?: boolean;
  /** Added up over the ranks on the host, so that the total needs no wait for a GPU. */
  tally?: number;
}

/** `count` is the elements of one rank. Returns the ticket for `addon.finishCollective`. */
export function startCollective(collective: Collective, data: Operand, count: number): number {
  const { kind, label, root = 0, background = false, tally = 0 } = collective;
  const call = beginCall().put(kinds[kind]).put(count).put(root).flag(background).put(tally);
  call.dense(data);
  return addon.startCollective(label, data.handle);
}
