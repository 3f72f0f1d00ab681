// Ends in the given way, with kernels queued, reads pending and a graph alive, on this thread and on a worker.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import * as hc from 'halfcore';

function startWork() {
  const x = hc.randn([96, 96], { dtype: 'float16', requiresGrad: true });
  globalThis.product = x.matmul(x);
  for (let i = 0; i < 8; i++) globalThis.product.relu().read();
}

if (isMainThread) {
  const worker = new Worker(new URL(import.meta.url));
  await once(worker, 'message');
  startWork();
  const ending = process.argv[2];
  if (ending === 'exit') process.exit(7);
  if (ending === 'throw') throw new Error('planted');
  worker.unref();
} else {
  parentPort.postMessage('working');
  setInterval(startWork, 1);
}
