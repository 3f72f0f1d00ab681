// The worker of decoder.ts.
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../errors.js';
import type { DecodingJob, DecodingReport } from './decoder.js';
import { readPixels } from './images.js';

async function decode({ id, file, canvas, into }: DecodingJob): Promise<DecodingReport> {
  try {
    into.set(await readPixels(file, canvas));
    return { id };
  } catch (error) {
    return { id, fault: messageOf(error) };
  }
}

parentPort?.on('message', async (jobs: DecodingJob[]) => parentPort?.postMessage(await Promise.all(jobs.map(decode))));
