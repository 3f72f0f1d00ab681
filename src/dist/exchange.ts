// Collectives with no checks of their arguments and no autograd. In a world that no launcher made, they do nothing.
import { context, within } from '../context.js';
import type { Device } from '../core/device.js';
import type { DType } from '../core/dtype.js';
import { type ErrorCode, fail, HalfcoreError, translateError, warn } from '../core/errors.js';
import { onHost } from '../core/host-state.js';
import { at, Layout } from '../core/layout.js';
import { copyInto } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, empty, type Tensor, view } from '../core/tensor.js';
import type { Storage } from '../launch/storage.js';
import { type Collective, type CollectiveData, connectGpu, finishCollective } from '../native/collectives.js';
import { deviceInfo } from '../native/devices.js';
import { joinedWorld, requireWorld } from './world.js';

let connectedGpu: Device | undefined;

function ncclLibrary(device: Device): string {
  const chosen = process.env.HALFCORE_NCCL;
  if (chosen) return chosen === 'off' ? '' : chosen;
  // The real NCCL cannot reach the simulator's memory.
  return deviceInfo(device).simulated ? '' : 'libnccl.so.2';
}

/**
 * NCCL allocates an algorithm's buffers when it first uses it: trees for small sums, and rings for large ones. That
 * would be in the first backward pass, with the card at its fullest, so both are used now, while the cache is empty.
 */
function warmUpNccl(device: Device): void {
  for (const count of [1, 2 ** 22]) {
    const scratch = empty(Layout.dense([count]), 'int32', device);
    communicate({ kind: 'sum', label: 'the start of NCCL' }, scratch);
    scratch.dispose();
  }
}

/** The first GPU that a rank communicates from is its GPU for good. Ranks must do this at the same point. */
export function connect(device: Device): void {
  if (device === 'cpu' || device === connectedGpu) return;
  if (connectedGpu !== undefined) {
    fail('DEVICE', `a rank communicates from one GPU, here ${connectedGpu}, but got a tensor on ${device}`);
  }
  const obstacle = connectGpu(device, ncclLibrary(device));
  connectedGpu = device;
  if (obstacle === '') within({ recorder: undefined }, () => warmUpNccl(device));
  if (obstacle !== '' && requireWorld().rank === 0 && process.env.HALFCORE_NCCL !== 'off') {
    warn(
      `dist is staging GPU tensors through the host, which is slower than NCCL: ${obstacle}. ` +
        "HALFCORE_NCCL takes the path of libnccl.so.2, or 'off' to choose staging.",
    );
  }
}

/** Memory that another thread may be using. That of a replay that failed midway stays here for good. */
const inFlight = new Map<number, Storage>();

function failDivergence(label: string): never {
  return fail(
    'COMM',
    `in ${label}, the other ranks no longer do what they did when this rank's step was compiled. Call dispose() on ` +
      'the compiled function on every rank when any rank changes what it trains, or has no samples',
  );
}

/** A collective under way. */
export class Transfer {
  readonly #collective: Collective;
  readonly #place: Omit<CollectiveData, 'handle'>;
  readonly #occasion: (() => string) | undefined;
  readonly #suffix: string;
  #ticket = 0;
  /** A norm takes another path if all the ranks together have no value, or one. */
  #tallyClass: number | undefined;

  /** `data` is dense, and not empty. `occasion` completes the label with what differs from one step to the next. */
  constructor(collective: Collective, data: AnyTensor, occasion?: () => string) {
    connect(data.device);
    const count = collective.kind === 'gather' ? data.numel / requireWorld().worldSize : data.numel;
    this.#collective = collective;
    this.#place = { dtypeCode: data.dtypeCode, offset: data.offset, count };
    this.#occasion = occasion;
    this.#suffix = data.device === 'cpu' ? '' : ' on the GPU';
    onHost({ label: collective.label, writes: [data.storage] }, this.#start);
  }

  /** Waits for it, and returns the ranks' tallies. */
  finish(data: AnyTensor): number {
    return onHost({ label: `the end of ${this.#collective.label}`, writes: [data.storage] }, this.#finish);
  }

  readonly #start = (storages: readonly Storage[]): void => {
    const storage = at(storages, 0);
    const label = `${this.#collective.label}${this.#occasion ? ` ${this.#occasion()}` : ''}${this.#suffix}`;
    this.#ticket = storage.startCollective({ ...this.#collective, label }, this.#place);
    inFlight.set(this.#ticket, storage.retain());
  };

  readonly #finish = (): number => {
    let tally: number;
    try {
      tally = finishCollective(this.#ticket);
    } finally {
      inFlight.get(this.#ticket)?.release();
      inFlight.delete(this.#ticket);
    }
    this.#tallyClass ??= Math.min(tally, 2);
    return this.#tallyClass === Math.min(tally, 2) ? tally : failDivergence(this.#collective.label);
  };
}

/** Overwrites `data`, which is dense, and returns the ranks' tallies. */
export function communicate(collective: Collective, data: AnyTensor): number {
  if (joinedWorld() === undefined) return collective.tally ?? 0;
  // With nothing to send, the ranks still check that they agree.
  if (data.numel > 0) return new Transfer(collective, data).finish(data);
  return communicate({ ...collective, kind: 'broadcast' }, empty(Layout.dense([1]), 'uint8', 'cpu'));
}

/** Each rank's elements in row-major order, as a row of `length`. What a shorter tensor leaves of its row is unset. */
export function gatherRows<D extends DType>(
  label: string,
  local: Tensor<D>,
  { length = local.numel, tally = 0 } = {},
): { rows: Tensor<D>; tally: number } {
  const { rank, worldSize } = requireWorld();
  const rows = empty(Layout.dense([worldSize, length]), local.dtype, local.device);
  copyInto(view(rows, Layout.dense(local.shape), rank * length), local);
  return { rows, tally: communicate({ kind: 'gather', label, tally }, rows) };
}

function exchangeIntegers(label: string, own: Int32Array): Int32Array {
  const { rank, worldSize } = requireWorld();
  const all = new Int32Array(worldSize * own.length);
  const rows = empty(Layout.dense([all.length]), 'int32', 'cpu');
  rows.storage.upload(own, rank * own.byteLength);
  communicate({ kind: 'gather', label }, rows);
  rows.storage.download(all);
  return all;
}

/** Every rank gives equally many. It waits for the other ranks' hosts, but for no GPU. */
export function gatherIntegers(label: string, own: Int32Array): Int32Array[] {
  let recorded: Int32Array | undefined;
  // A replay has the consequences of the answer built in, so it must get the same one.
  const all = onHost({ label: `${label}: ${context.recorder && own}` }, () => {
    const answer = operation(label, () => exchangeIntegers(label, own));
    recorded ??= answer;
    return recorded.every((value, index) => value === answer[index]) ? answer : failDivergence(label);
  });
  const { length } = own;
  return Array.from({ length: requireWorld().worldSize }, (_, rank) =>
    all.subarray(rank * length, (rank + 1) * length),
  );
}

export function gatherJson<T>(label: string, value: T): T[] {
  if (joinedWorld() === undefined) return [value];
  const text = Buffer.from(JSON.stringify(value));
  const lengths = gatherIntegers(label, Int32Array.of(text.length)).map((row) => at(row, 0));
  const words = new Int32Array(Math.ceil(Math.max(...lengths) / Int32Array.BYTES_PER_ELEMENT));
  text.copy(new Uint8Array(words.buffer));
  return gatherIntegers(label, words).map(
    (row, rank) => JSON.parse(Buffer.from(row.buffer, row.byteOffset, lengths[rank]).toString()) as T,
  );
}

/** Runs `task` on rank 0 while the others wait. If it throws, they all do. */
export function onFirstRank(label: string, task: () => void): void {
  let failure: { code: ErrorCode; message: string } | null = null;
  try {
    if (requireWorld().rank === 0) task();
  } catch (cause) {
    const error = translateError(cause);
    failure =
      error instanceof HalfcoreError
        ? { code: error.code, message: error.message }
        : { code: 'COMM', message: String(error) };
  }
  const [reported] = gatherJson(label, failure);
  if (reported) throw new HalfcoreError(reported.code, `${reported.message} (on rank 0)`);
}
