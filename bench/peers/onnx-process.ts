// onnxruntime-node's side of the benchmark. Each line of input is how many milliseconds to sample for.
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

interface Session {
  inputNames: [string];
  run(inputs: Record<string, unknown>): Promise<unknown>;
}

interface Runtime {
  env: { versions: { common: string } };
  InferenceSession: { create(path: string, options: object): Promise<Session> };
  Tensor: new (type: 'float32', data: Float32Array, shape: number[]) => unknown;
}

const [folder = '', model = '', threads] = process.argv.slice(2);
const runtime: Runtime = createRequire(folder)('onnxruntime-node');
const session = await runtime.InferenceSession.create(model, {
  intraOpNumThreads: Number(threads),
  // Its threads still spin within a run, but leave the cores to the other side after one.
  extra: { session: { force_spinning_stop: '1' } },
});
const pixels = Float32Array.from({ length: 3 * 224 * 224 }, Math.random);
const inputs = { [session.inputNames[0]]: new runtime.Tensor('float32', pixels, [1, 3, 224, 224]) };
console.log(JSON.stringify(runtime.env.versions.common));

for await (const line of createInterface({ input: process.stdin })) {
  await session.run(inputs);
  const samples: number[] = [];
  const deadline = performance.now() + Number(line);
  do {
    const start = performance.now();
    await session.run(inputs);
    samples.push(performance.now() - start);
  } while (performance.now() < deadline);
  console.log(JSON.stringify(samples));
}
