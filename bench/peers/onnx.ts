import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { threadCount } from '#diagnostics';
import type { Peer } from '../harness.js';
import { PeerProcess, ROOT } from './process.js';
import { pythonPath, startPython } from './pytorch.js';

const FOLDER = fileURLToPath(new URL('.cache/onnx/', ROOT));
const MODEL = `${FOLDER}resnet50.onnx`;

/** Progress goes to stderr, to keep `--json` clean. */
const run = (command: string, parameters: string[]) => execFileSync(command, parameters, { stdio: ['ignore', 2, 2] });

async function install(): Promise<void> {
  mkdirSync(FOLDER, { recursive: true });
  if (!existsSync(`${FOLDER}node_modules/onnxruntime-node`)) {
    // Its install script only downloads the GPU libraries.
    run('npm', ['install', '--prefix', FOLDER, '--ignore-scripts', '--no-audit', '--no-fund', 'onnxruntime-node']);
  }
  if (existsSync(MODEL)) return;
  run(await pythonPath(), ['-m', 'pip', 'install', '--quiet', '--upgrade', '--target', `${FOLDER}python`, 'onnx']);
  const python = await startPython('cpu', { PYTHONPATH: `${FOLDER}python` });
  await python.answer();
  await python.ask({ onnxPath: `${MODEL}.part`, depth: 50 });
  python.close();
  renameSync(`${MODEL}.part`, MODEL);
}

/** onnxruntime-node, which joins only the inference row, with torchvision's ResNet-50 as PyTorch exports it. */
export async function startOnnx(): Promise<Peer> {
  await install();
  const script = fileURLToPath(new URL('onnx-process.js', import.meta.url));
  const child = new PeerProcess(process.execPath, [script, FOLDER, MODEL, String(threadCount())]);
  return {
    name: 'onnxruntime-node',
    version: await child.answer(),
    prepare: async ({ group }) => group === 'inference',
    sample: (milliseconds) => child.ask(milliseconds),
    close: () => child.close(),
  };
}
