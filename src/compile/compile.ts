import { setImmediate as nextTurn } from 'node:timers/promises';
import { context } from '../context.js';
import { checkFunction, runSynchronous } from '../core/checks.js';
import { describe, fail, named, translateError, warn } from '../core/errors.js';
import { runAfterReadTasks } from '../core/reading.js';
import { operation } from '../core/scope.js';
import type { AnyTensor } from '../core/tensor.js';
import { track } from '../core/tracking.js';
import { tensorsIn } from '../core/tree.js';
import { releaseArenas, takeWarnings } from '../native/programs.js';
import { findDisagreement } from './agreement.js';
import { Call } from './call.js';
import { type Outcome, Replay } from './replay.js';
import { copyResults } from './results.js';
import { recordCall, type Trace } from './trace.js';

export interface CompileStats {
  /** The calls that ran the function and recorded it. */
  readonly recordings: number;
  readonly replays: number;
}

export interface Compiled<Inputs extends unknown[], Result> extends Disposable {
  (...inputs: Inputs): Result;
  /** As a call, but the event loop turns while a replay runs. Calls run in order, on their arguments as they are now. */
  async(...inputs: Inputs): Promise<Result>;
  readonly stats: CompileStats;
  /** Frees the recordings and their memory. A later call records again. */
  dispose(): void;
}

interface Recording {
  trace: Trace;
  /** `first`: a first call may differ from the rest, as when it fills a cache. `agreed`: the last two were the same. */
  standing: 'first' | 'later' | 'agreed';
  replay?: Replay;
}

const mostRecordings = 8;
/** More than it takes to fill every recording. */
const mostCallsWithoutReplay = 4 * mostRecordings;

const driverWarnings = new Set<string>();

function emitDriverWarnings(): void {
  for (const text of takeWarnings() ?? []) {
    if (!driverWarnings.has(text)) warn(text);
    driverWarnings.add(text);
  }
}

function isSwitchedOff(): boolean {
  const choice = process.env.HALFCORE_COMPILE;
  if (choice && choice !== 'on' && choice !== 'off') {
    fail('ARGUMENT', `expected HALFCORE_COMPILE to be 'on' or 'off', got ${describe(choice)}`);
  }
  return choice === 'off';
}

class CompiledFunction {
  recordingCount = 0;
  replayCount = 0;
  readonly #fn: (...inputs: unknown[]) => unknown;
  readonly #isOff = isSwitchedOff();
  /** By the calls' key. */
  readonly #recordings = new Map<string, Recording[]>();
  #callsWithoutReplay = 0;
  #hasWarned = false;

  constructor(fn: (...inputs: unknown[]) => unknown) {
    this.#fn = fn;
  }

  /** With `isAsync`, the result's tensors outlast any scope, as they are delivered after it. */
  call(inputs: unknown[], isAsync: boolean): Outcome {
    // Inside another recording, or a checkpoint, the ops are part of that.
    if (context.recorder !== undefined || context.tapes.length > 0) return { result: this.#fn(...inputs) };
    const outcome = named('compile', () => this.#replayOrRun(inputs, isAsync));
    if (isAsync) for (const tensor of tensorsIn(outcome.result)) tensor.hold();
    return outcome;
  }

  dispose(): void {
    for (const recordings of this.#recordings.values()) for (const { replay } of recordings) replay?.dispose();
    this.#recordings.clear();
    this.#callsWithoutReplay = 0;
    releaseArenas();
  }

  #replayOrRun(inputs: unknown[], isAsync: boolean): Outcome {
    if (this.#isOff || !context.allowsReplay) return this.#runPlainly(inputs);
    const call = new Call(inputs);
    const recording = this.#find(call);
    if (recording?.standing !== 'agreed') return this.#record(call, recording);

    recording.replay ??= new Replay(recording.trace, call);
    const { replay } = recording;
    const places = replay.inputsOf(call);
    if (places === undefined) {
      this.#warnOnce('an argument shares memory with another tensor that the function uses, and it writes one of them');
      return this.#runPlainly(inputs);
    }
    let outcome: Outcome | undefined;
    operation('compile', () => {
      outcome = replay.run(call, places, track, isAsync);
      return outcome.result;
    });
    this.replayCount++;
    this.#callsWithoutReplay = 0;
    emitDriverWarnings();
    if (replay.isOnCpu && !isAsync) runAfterReadTasks();
    return outcome as Outcome;
  }

  #find(call: Call): Recording | undefined {
    // A first recording whose tensor has gone is kept, so that the next shows which op keeps getting another.
    const isUsable = ({ trace, standing }: Recording): boolean => standing !== 'agreed' || !trace.isOrphaned;
    const found = this.#recordings.get(call.key)?.find((each) => each.trace.suits(call) && isUsable(each));
    if (found !== undefined) return found;
    for (const [key, recordings] of this.#recordings) {
      const hasExpired = ({ trace }: Recording): boolean => trace.hasExpired || (key !== call.key && trace.isOrphaned);
      const kept = recordings.filter((each) => isUsable(each) && !hasExpired(each));
      for (const each of recordings) if (!kept.includes(each)) each.replay?.dispose();
      if (kept.length > 0) this.#recordings.set(key, kept);
      else this.#recordings.delete(key);
    }
    return undefined;
  }

  #record(call: Call, earlier: Recording | undefined): Outcome {
    if (earlier === undefined && [...this.#recordings.values()].flat().length >= mostRecordings) {
      this.#warnOnce(
        `it already has ${mostRecordings} recordings, for other shapes, arguments or modes. Pad the inputs to a few ` +
          'fixed shapes, and pass a number that changes as a tensor',
      );
      return this.#runPlainly(call.inputs);
    }
    if (++this.#callsWithoutReplay > mostCallsWithoutReplay) {
      this.#warnOnce(
        "something that it uses, such as a module's field or an optimizer's state, is replaced between calls",
      );
    }
    // The call needs about as much memory as the arena holds.
    releaseArenas();
    const { trace, result } = recordCall(this.#fn, call);
    this.recordingCount++;
    if (trace.isOnCpu) runAfterReadTasks();
    if (earlier === undefined) {
      this.#recordings.set(call.key, [...(this.#recordings.get(call.key) ?? []), { trace, standing: 'first' }]);
      return { result };
    }
    const disagreement = findDisagreement(earlier.trace, trace);
    const isExcused = earlier.standing === 'first';
    earlier.trace = trace;
    earlier.standing = disagreement === undefined ? 'agreed' : 'later';
    if (disagreement === undefined || isExcused) return { result };
    return fail(
      'ARGUMENT',
      `two recordings of the function differ: ${disagreement}. It depends on something that changes between calls, such ` +
        'as a counter or a variable. Pass that as a tensor argument, or keep it in one tensor and use assign()',
    );
  }

  #runPlainly(inputs: readonly unknown[]): Outcome {
    releaseArenas();
    return { result: copyResults(runSynchronous('compile', () => this.#fn(...inputs))) };
  }

  #warnOnce(reason: string): void {
    if (!this.#hasWarned) warn(`compile: the function runs as it is written, with no replay, since ${reason}.`);
    this.#hasWarned = true;
  }
}

/** The last `async` call, of any compiled function. It never rejects. */
let lastCall: Promise<unknown> = Promise.resolve();

/** Resolves when a GPU has done the work so far. */
function finishedWith(result: unknown): Promise<unknown> | undefined {
  const onGpu = [...tensorsIn(result)].find((tensor: AnyTensor) => tensor.device !== 'cpu' && tensor.numel > 0);
  return onGpu?.storage.downloadAsync(0, 1);
}

function callAsync(compiled: CompiledFunction, inputs: unknown[]): Promise<unknown> {
  let wait: () => Promise<unknown>;
  try {
    const { result, finished } = compiled.call(inputs, true);
    const queued = finished ? undefined : finishedWith(result);
    // Its failure is reported in its turn.
    queued?.catch(() => {});
    // A call that is over at once must still let timers and sockets have their turn.
    wait = () => Promise.all([finished?.() ?? queued, nextTurn()]).then(() => result);
  } catch (error) {
    wait = () => Promise.reject(error);
  }
  const delivered = lastCall.then(wait).catch((error: unknown) => Promise.reject(translateError(error, 'compile')));
  lastCall = delivered.then(
    () => {},
    () => {},
  );
  // A promise of its own, so that a rejection that nobody handles is still reported.
  return delivered.then();
}

/**
 * Returns a function that does to tensors what `fn` does, with the same bits, as a fused program in planned memory. The
 * first few calls run `fn` and record it. Later ones replay that, so `fn`'s other effects stop. Results are new tensors,
 * outside the graph.
 */
export function compile<Inputs extends unknown[], Result>(fn: (...inputs: Inputs) => Result): Compiled<Inputs, Result> {
  const compiled = named('compile', () => {
    checkFunction(fn, 'the argument');
    return new CompiledFunction(fn as (...inputs: unknown[]) => unknown);
  });
  const dispose = (): void => named('compile', () => compiled.dispose());
  const call = Object.assign((...inputs: Inputs) => compiled.call(inputs, false).result as Result, {
    async: (...inputs: Inputs) => callAsync(compiled, inputs) as Promise<Result>,
    dispose,
    [Symbol.dispose]: dispose,
  });
  return Object.defineProperty(call, 'stats', {
    enumerable: true,
    get: (): CompileStats => ({ recordings: compiled.recordingCount, replays: compiled.replayCount }),
  }) as Compiled<Inputs, Result>;
}
