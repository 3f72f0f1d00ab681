import type { Device } from '../core/device.js';
import { type FloatType, sizeOf } from '../core/dtype.js';
import { Layout } from '../core/layout.js';
import { copyInto, mapInto } from '../core/map.js';
import { empty, type Tensor, view } from '../core/tensor.js';
import { Transfer } from './exchange.js';
import type { Share } from './shares.js';
import { requireWorld } from './world.js';

const smallestBucketBytes = 2 ** 20;
const largestBucketBytes = 2 ** 25;
/** Elements. Kernels move aligned parts faster, and some NCCL sums of halves repeat only at such counts. */
const alignment = 8;

/** Shares that travel as one message. */
export class Bucket {
  readonly #offsets = new Map<Share, number>();
  #length = 0;
  #sent: { data: Tensor; sum: Transfer } | undefined;

  constructor(
    readonly dtype: FloatType,
    readonly device: Device,
    readonly capacity: number,
  ) {}

  get shares(): Share[] {
    return [...this.#offsets.keys()];
  }

  /** Returns false if there is no room. An empty bucket has room for anything. */
  add(share: Share): boolean {
    const length = this.#length + Math.ceil(share.model.numel / alignment) * alignment;
    if (this.#length > 0 && length * sizeOf(this.dtype) > this.capacity) return false;
    this.#offsets.set(share, this.#length);
    this.#length = length;
    return true;
  }

  /** Starts the sum, and does not wait. */
  send(label: string, occasion: () => string): void {
    const { worldSize } = requireWorld();
    const data = empty(Layout.dense([this.#length]), this.dtype, this.device);
    for (const share of this.#offsets.keys()) {
      const part = this.#partOf(data, share);
      // Dividing first keeps every partial sum as small as the largest gradient.
      if (share.value === undefined) copyInto(part, 0);
      else mapInto(part, 'div', [share.value, worldSize]);
    }
    this.#sent = { sum: new Transfer({ kind: 'sum', label, background: true }, data, occasion), data: data.hold() };
  }

  /** Waits for the sum, gives their means to the shares that `isWanted`, and frees the message. */
  receive(isWanted: (share: Share) => boolean): void {
    if (this.#sent === undefined) return;
    const { data, sum } = this.#sent;
    this.#sent = undefined;
    try {
      sum.finish(data);
      for (const share of this.shares.filter(isWanted)) share.store(this.#partOf(data, share));
    } finally {
      data.release();
    }
  }

  #partOf(data: Tensor, share: Share): Tensor {
    return view(data, share.model.layout.compacted(), this.#offsets.get(share));
  }
}

/**
 * Groups shares, given in the order that they become ready, into buckets in that order. The last bucket travels when
 * nothing is left to compute, so it is the smallest, and each earlier one holds up to twice as much.
 */
export function fillBuckets(shares: readonly Share[]): Bucket[] {
  const buckets: Bucket[] = [];
  for (const share of shares.toReversed()) {
    const { wireDtype, model } = share;
    const open = buckets.findLast(({ dtype, device }) => dtype === wireDtype && device === model.device);
    if (open?.add(share)) continue;
    const capacity = open === undefined ? smallestBucketBytes : Math.min(2 * open.capacity, largestBucketBytes);
    const bucket = new Bucket(wireDtype, model.device, capacity);
    bucket.add(share);
    buckets.push(bucket);
  }
  return buckets.reverse();
}
