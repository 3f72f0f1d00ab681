// The inference engines. They join only ResNet-50's inference, with torchvision's model as PyTorch exports it.
// onnxruntime has no bfloat16 convolution, and runs float32 in that row too.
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

async function installForPython(name: string, folder: string): Promise<void> {
  run(await pythonPath(), ['-m', 'pip', 'install', '--quiet', '--upgrade', '--target', folder, name]);
}

async function exportModel(): Promise<void> {
  mkdirSync(FOLDER, { recursive: true });
  if (existsSync(MODEL)) return;
  await installForPython('onnx', `${FOLDER}python`);
  const python = await startPython('cpu', { PYTHONPATH: `${FOLDER}python` });
  await python.answer();
  await python.ask({ onnxPath: `${MODEL}.part`, depth: 50 });
  python.close();
  renameSync(`${MODEL}.part`, MODEL);
}

export async function startOnnx(): Promise<Peer> {
  await exportModel();
  if (!existsSync(`${FOLDER}node_modules/onnxruntime-node`)) {
    // Its install script only downloads the GPU libraries.
    run('npm', ['install', '--prefix', FOLDER, '--ignore-scripts', '--no-audit', '--no-fund', 'onnxruntime-node']);
  }
  const script = fileURLToPath(new URL('onnx-process.js', import.meta.url));
  const child = new PeerProcess(process.execPath, [script, FOLDER, MODEL, String(threadCount())]);
  return {
    name: 'onnxruntime-node',
    version: await child.answer(),
    prepare: async ({ group, dtype }) => group === 'inference' && dtype !== 'float16',
    sample: (milliseconds) => child.ask(milliseconds),
    close: () => child.close(),
  };
}

export async function startOpenVino(): Promise<Peer> {
  await exportModel();
  const packages = `${FOLDER}openvino`;
  if (!existsSync(packages)) await installForPython('openvino', packages);
  const script = fileURLToPath(new URL('bench/peers/openvino_side.py', ROOT));
  const child = new PeerProcess(await pythonPath(), [script, MODEL, String(threadCount())], { PYTHONPATH: packages });
  return {
    name: 'OpenVINO',
    version: await child.answer(),
    prepare: async ({ group, dtype }) =>
      group === 'inference' && dtype !== 'float16' && Boolean(await child.ask(dtype)),
    sample: (milliseconds) => child.ask(milliseconds),
    close: () => child.close(),
  };
}
