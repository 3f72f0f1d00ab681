// Uses the library from workers that finish or are stopped while they hold tensors, then exits with a read pending.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import * as hc from 'halfcore';

const product = (value) => hc.matmul(hc.full([64, 64], value), hc.ones([64, 64])).max();

if (isMainThread) {
  const start = (value, endless) => new Worker(new URL(import.meta.url), { workerData: { value, endless } });
  const workers = [start(1, false), start(2, false), start(3, true)];
  const answers = await Promise.all(workers.map(async (worker) => (await once(worker, 'message'))[0]));
  await Promise.all(workers.map((worker) => worker.terminate()));
  product(5).read();
  process.stdout.write(JSON.stringify([...answers, product(4).item()]), () => process.exit());
} else {
  parentPort.postMessage(product(workerData.value).item());
  while (workerData.endless) product(0).item();
}
