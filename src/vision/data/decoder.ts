// sharp decodes on Node's thread pool, but each of its calls and buffers still costs the thread that asks. The buffers
// also set off full garbage collections there, which are slow beside a model. So a worker with an empty heap asks.
import { Worker } from 'node:worker_threads';
import { InputError } from '../errors.js';
import type { Size } from './dataset.js';
import type { ImageFile } from './images.js';

export interface DecodingJob {
  id: number;
  file: ImageFile;
  canvas: Size;
  /** Over a SharedArrayBuffer. */
  into: Uint8Array;
}

export interface DecodingReport {
  id: number;
  fault?: string;
}

const waiting = new Map<number, (error?: Error) => void>();
/** A batch's jobs go as one message, and come back as one. */
const unsent: DecodingJob[] = [];
let worker: Worker | undefined;
let nextId = 0;

function settle(id: number, error?: Error): void {
  waiting.get(id)?.(error);
  waiting.delete(id);
  if (waiting.size === 0) worker?.unref();
}

const startWorker = (): Worker =>
  // The program's own flags, such as --input-type, may not suit a worker.
  new Worker(new URL('decoder-thread.js', import.meta.url), { execArgv: [] })
    .on('message', (reports: DecodingReport[]) => {
      for (const { id, fault } of reports) settle(id, fault === undefined ? undefined : new InputError(fault));
    })
    .on('error', (error) => {
      worker = undefined;
      for (const id of waiting.keys()) settle(id, error);
    });

function send(): void {
  worker ??= startWorker();
  worker.ref();
  worker.postMessage(unsent.splice(0));
}

/** As `readPixels`, into shared memory. */
export function decodeInto(file: ImageFile, canvas: Size, into: Uint8Array): Promise<Uint8Array> {
  if (!(into.buffer instanceof SharedArrayBuffer) || into.length !== 3 * canvas[0] * canvas[1])
    throw new InputError(`expected shared memory for ${canvas.join('×')} pixels of 3 bytes`);
  const job: DecodingJob = { id: nextId++, file, canvas, into };
  if (unsent.push(job) === 1) queueMicrotask(send);
  return new Promise((resolve, reject) => waiting.set(job.id, (error) => (error ? reject(error) : resolve(into))));
}
