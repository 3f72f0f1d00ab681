import { parseArgs } from 'node:util';
import * as hc from 'halfcore';
import { collectGarbage, describeDevice, runPeakLoop, threadCount } from '#diagnostics';
import { formatPeaks, measurePeaks } from '#timing';
import { convWorkloads } from './conv.js';
import { elementwiseWorkloads } from './elementwise.js';
import { footprintResults } from './footprint.js';
import { measure, type Peer, type Row } from './harness.js';
import { matmulWorkloads } from './matmul.js';
import { modelWorkloads } from './models.js';
import { nmsWorkloads } from './nms.js';
import { normWorkloads } from './norm.js';
import { startOnnx } from './peers/onnx.js';
import { startPytorch } from './peers/pytorch.js';
import { sameDtypeWorkloads } from './same-dtype.js';
import { figureOf, isMet, type Report, type Result, summarise, targetOf } from './targets.js';
import { nameOf, type Setting } from './workload.js';

const USAGE = `Usage: npm run bench -- [options] [filter]
       npm run bench -- memory | scaling | plans | page [--help]

Checks, then times, each row on the default device (HALFCORE_DEVICE).

  filter          a regular expression for the rows' names, such as 'conv weight.* float16', 'footprint', 'import' or 'growth'
  --peer <name>   alternate with pytorch or onnx, installed under .cache/ on first use; may be given twice
  --json          print one JSON report, and the progress on stderr
  --gpu-rows      on the CPU, run the GPU's rows scaled down, only to see that both sides work

HALFCORE_PYTHON names a Python that already has PyTorch.`;

const FAMILIES = [
  matmulWorkloads,
  convWorkloads,
  normWorkloads,
  nmsWorkloads,
  modelWorkloads,
  elementwiseWorkloads,
  sameDtypeWorkloads,
];
const PEERS = new Map<string, (device: hc.Device) => Promise<Peer>>([
  ['pytorch', startPytorch],
  ['onnx', startOnnx],
]);

function refuse(message: string): never {
  console.error(`${message}\n\n${USAGE}`);
  process.exit(2);
}

function readArguments() {
  try {
    const flag = { type: 'boolean' } as const;
    const options = { peer: { type: 'string', multiple: true }, json: flag, 'gpu-rows': flag, help: flag } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    return { ...values, filter: new RegExp(positionals.join('|')) };
  } catch (error) {
    return refuse((error as Error).message);
  }
}

/** With dot products, one instruction does twice the operations. */
const hasBFloat16Dot = () => runPeakLoop('cpu', 'bfloat16', 1) > runPeakLoop('cpu', 'float32', 1);

const timeText = (ms: number) => (ms < 0.1 ? `${(ms * 1000).toFixed(2)} µs` : `${ms.toFixed(ms < 10 ? 3 : 1)} ms`);

function rowText(row: Row): string {
  const { rate } = row;
  const speed =
    rate && `${rate.value.toFixed(0)} ${rate.unit} ${(100 * rate.shareOfPeak).toFixed(0).padStart(3)}% of peak`;
  const peers = Object.entries(row.peerMs).map(
    ([name, ms]) => `  ${(ms / row.ms).toFixed(2)}× ${name} (${timeText(ms)})`,
  );
  return nameOf(row).padEnd(58) + timeText(row.ms).padStart(10) + (speed ?? '').padStart(28) + peers.join('');
}

function resultText(result: Result): string {
  const label = [result.label, result.dtype, result.over && `over ${result.over}`].filter(Boolean).join(', ');
  const verdict = targetOf(result) && `  target ${targetOf(result)}: ${isMet(result) ? 'met' : 'MISSED'}`;
  return label.padEnd(82) + figureOf(result).padStart(8) + verdict;
}

const given = readArguments();
if (given.help) {
  console.log(USAGE);
  process.exit(0);
}
const device = hc.defaultDevice();
const { name, architecture, simulated } = describeDevice(device);
if (simulated) refuse('The simulator says nothing about time. Unset HALFCORE_SIM, or set HALFCORE_DEVICE=cpu.');
const starters = (given.peer ?? []).map((peer) => PEERS.get(peer) ?? refuse(`Unknown peer '${peer}'.`));

const peaks = measurePeaks(device);
const scaledDown = device === 'cpu' && given['gpu-rows'] === true;
const suite = device === 'cpu' && !scaledDown ? 'cpu' : 'gpu';
const setting: Setting = { device, suite, scaledDown, hasFastBFloat16: suite === 'gpu' || hasBFloat16Dot() };
const print = given.json ? console.error : console.log;

const peers: Peer[] = [];
for (const start of starters) peers.push(await start(device));
print(`${name} (${architecture}${device === 'cpu' ? `, ${threadCount()} threads` : ''})`);
print(`${formatPeaks(peaks)}\n`);

const rows: Row[] = [];
for (const workload of FAMILIES.flatMap((family) => family(setting))) {
  if (!given.filter.test(nameOf(workload))) continue;
  const row = await measure(workload, device, peaks, peers);
  rows.push(row);
  print(rowText(row));
  collectGarbage();
  if (device !== 'cpu') hc.emptyCache(); // The peer shares the card's memory.
}
for (const peer of peers) peer.close();

const results = [...summarise(setting, rows), ...(await footprintResults(setting, peaks, given.filter))];
if (rows.length + results.length === 0) refuse(`No row's name matches ${given.filter}.`);
print(['', ...results.map(resultText)].join('\n'));

if (given.json) {
  const versions = {
    Node: process.versions.node,
    ...Object.fromEntries(peers.map((peer) => [peer.name, peer.version])),
  };
  const report: Report = {
    device: name,
    architecture,
    threads: threadCount(),
    hasFastBFloat16: setting.hasFastBFloat16,
    versions,
    peaks,
    rows,
    results,
  };
  console.log(JSON.stringify(report, null, 2));
}
