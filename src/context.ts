// Everything that changes what an op does, besides its arguments. Only types come from the layers above.
import type { SavedTensor } from './autograd/saved.js';
import type { Recorder } from './compile/recorder.js';
import type { HalfType } from './core/dtype.js';
import type { RandomStream } from './core/random.js';
import type { UndoLog } from './core/undo-log.js';
import type { LaunchObserver, Located } from './launch/launch.js';
import type { Tape } from './launch/tape.js';

/** A call of a module's `forward`. */
export interface ModuleCall {
  readonly module: object;
  readonly caller: ModuleCall | undefined;
}

export interface Context {
  /** The op that the user called, even while it runs others. Errors and profiles carry its name. */
  op: string | undefined;
  /** The innermost one. In backward, the one that made the node that is running. */
  moduleCall: ModuleCall | undefined;
  autocast: HalfType | undefined;
  /** Whether ops build the graph. */
  recordsGradients: boolean;
  /** In a backward pass: whether the other ranks run it too, so that a rule may exchange values with them. */
  passSpansRanks: boolean;
  /** Whether a backward pass averages gradients over the ranks. */
  synchronizesGradients: boolean;
  random: RandomStream;
  /** What the graph has saved since the outermost `checkpoint` began. */
  savedInCheckpoint: SavedTensor[] | undefined;
  /** Those of the checkpoints that are open, outermost first. */
  tapes: readonly Tape[];
  /** Set while `compile` records a call. */
  recorder: Recorder | undefined;
  /** False where something watches or alters the ops, so that a compiled function must run as it is written. */
  allowsReplay: boolean;
  profiler: LaunchObserver<Located> | undefined;
  /** Where loading a state notes what it changes, while a later load may still fail. */
  undoLog: UndoLog | undefined;
}

/** Each thread has its own. Change it only through `within`. */
export const context: Readonly<Context> = {
  op: undefined,
  moduleCall: undefined,
  autocast: undefined,
  recordsGradients: true,
  passSpansRanks: false,
  synchronizesGradients: true,
  random: { seed: BigInt(Math.floor(Math.random() * 2 ** 53)), counter: 0, rankKey: 0n },
  savedInCheckpoint: undefined,
  tapes: [],
  recorder: undefined,
  allowsReplay: true,
  profiler: undefined,
  undoLog: undefined,
};

/** Runs `body` with some of the context changed, and changes it back, also on a throw. */
export function within<T>(changes: Partial<Context>, body: () => T): T {
  const fields: Record<string, unknown> = context;
  const outer: unknown[] = [];
  for (const name in changes) {
    outer.push(fields[name]);
    fields[name] = changes[name as keyof Context];
  }
  try {
    return body();
  } finally {
    let index = 0;
    for (const name in changes) fields[name] = outer[index++];
  }
}

/** `within({ op })` in two halves, for the two functions that every op passes through. Returns the name to put back. */
export function swapOp(op: string | undefined): string | undefined {
  const outer = context.op;
  (context as Context).op = op;
  return outer;
}
