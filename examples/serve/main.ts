import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { availableParallelism } from 'node:os';
import * as hc from 'halfcore';
import { InputError, messageOf, runProgram } from '../common/errors.js';
import { flag, parseFlags } from '../common/flags.js';
import { loadFinder } from '../detect/finder.js';
import { detectorOf } from './detector.js';
import { createDetectionServer } from './server.js';

const SUMMARY =
  'Serves a detector on loopback.\n\n  POST /detect    with a JPEG, PNG or WebP file as the body\n  GET /health';

await runProgram(async () => {
  const flags = parseFlags(SUMMARY, {
    model: flag.path("a run's folder, or DETR's weights on the hub or in a folder", 'facebook/detr-resnet-50'),
    port: flag.integer('where to listen; 0 takes a free port', 8080, 0),
    size: flag.integer("the side of the canvas (default 800, or a run's own)", undefined),
    threshold: flag.positive("the least score to report (default 0.7, or 0.4 for a run's)", undefined),
    dtype: flag.choice('what the network computes in', ['float16', 'bfloat16', 'float32'], 'float16'),
    megabytes: flag.positive('the largest upload', 10),
  });
  // The network's threads never rest, so the event loop gets a core of its own.
  if (!process.env.HALFCORE_THREADS) hc.setNumThreads(Math.max(1, availableParallelism() - 1));
  const detect = await detectorOf(await loadFinder(flags.model), flags);
  const server = createDetectionServer(detect, Math.round(flags.megabytes * 1e6));
  try {
    await once(server.listen(flags.port, '127.0.0.1'), 'listening');
  } catch (cause) {
    throw new InputError(`Port ${flags.port} cannot be used: ${messageOf(cause)}`, { cause });
  }
  const { port } = server.address() as AddressInfo;
  console.log(
    `${flags.model} on ${hc.defaultDevice()}. Try: curl --data-binary @photo.jpg http://127.0.0.1:${port}/detect`,
  );
});
