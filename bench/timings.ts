import { parseArgs } from 'node:util';
import * as hc from 'halfcore';
import { collectGarbage, describeDevice, threadCount } from '#diagnostics';
import { formatPeaks, measurePeaks } from '#timing';
import { footprintResults } from './footprint.js';
import { measure, type Peer, type Row } from './harness.js';
import { PEERS } from './peers/index.js';
import { rowText } from './row-text.js';
import { settingFor, workloadsOf } from './suite.js';
import { figureOf, isMet, type Report, type Result, summarise, targetOf } from './targets.js';
import { nameOf } from './workload.js';

const USAGE = `Usage: npm run bench -- [options] [filter]
       npm run bench -- steps | loader | serve | memory | scaling | plans | page | gpu-page [--help]

Checks, then times, each row on the default device (HALFCORE_DEVICE).

  filter          a regular expression for the rows' names, such as 'conv weight.* float16', 'compiled',
                  'footprint', 'heap', 'import' or 'growth'
  --peer <name>   alternate with pytorch, onnx or openvino, installed under .cache/ on first use; may be repeated;
                  pytorch-graphs (CUDA graphs) and pytorch-compile join only the whole networks
  --json          print one JSON report, and the progress on stderr
  --gpu-rows      on the CPU, run the GPU's rows scaled down, only to see that both sides work

HALFCORE_PYTHON names a Python that already has PyTorch.`;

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

function resultText(result: Result): string {
  const label = [result.label, result.dtype, result.over && `over ${result.over}`].filter(Boolean).join(', ');
  const verdict = targetOf(result) && `  target ${targetOf(result)}: ${isMet(result) ? 'met' : 'MISSED'}`;
  return label.padEnd(96) + figureOf(result).padStart(8) + verdict;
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
const setting = settingFor(device, given['gpu-rows'] === true);
const print = given.json ? console.error : console.log;

const peers: Peer[] = [];
for (const start of starters) peers.push(await start(device));
print(`${name} (${architecture}${device === 'cpu' ? `, ${threadCount()} threads` : ''})`);
print(`${formatPeaks(peaks)}\n`);

const rows: Row[] = [];
for (const workload of workloadsOf(setting)) {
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
