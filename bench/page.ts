// `npm run bench:page`: measures this CPU, and rewrites the figures and the chart of docs/performance.md.
// The reports stay in .cache/bench/, and `--reuse` draws from them without measuring again.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { chartOf } from './chart.js';
import { ROOT } from './peers/process.js';
import { figureOf, isMet, type Report, type Result, targetOf } from './targets.js';
import { FLOAT_TYPES, nameOf } from './workload.js';

const PAGE = new URL('docs/performance.md', ROOT);
const REPORTS = new URL('.cache/bench/', ROOT);
const FIGURES = /(<!-- figures:start -->\n).*(<!-- figures:end -->)/s;

function reportOf(name: string, instructionSet: string, parameters: string[]): Report {
  const file = new URL(`${name}.json`, REPORTS);
  if (!process.argv.includes('--reuse')) {
    const main = fileURLToPath(new URL('main.js', import.meta.url));
    const env = { ...process.env, HALFCORE_DEVICE: 'cpu', HALFCORE_CPU: instructionSet };
    mkdirSync(REPORTS, { recursive: true });
    writeFileSync(
      file,
      execFileSync(process.execPath, [main, '--json', ...parameters], { env, stdio: ['ignore', 'pipe', 2] }),
    );
  }
  return JSON.parse(readFileSync(file, 'utf8'));
}

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const cellOf = (result: Result) => (isMet(result) ? figureOf(result) : `**${figureOf(result)}** (missed)`);
const speedUpsOf = (report: Report) => report.results.filter((result) => result.over === 'PyTorch');

function speedUpTable(report: Report): string {
  const results = speedUpsOf(report);
  const dtypes = FLOAT_TYPES.filter((dtype) => results.some((result) => result.dtype === dtype));
  const rows = [...new Set(results.map((result) => result.label))].map((label) => {
    const members = results.filter((result) => result.label === label);
    const cells = dtypes.map((dtype) =>
      members
        .filter((result) => result.dtype === dtype)
        .map(cellOf)
        .join(),
    );
    return [label, ...cells, [...new Set(members.map(targetOf))].join('; bfloat16 ')];
  });
  return table(['Speed-up over PyTorch', ...dtypes, 'Target'], rows);
}

function timeTable(report: Report): string {
  const shown = /^(matmul 1024×|conv .* 8×64×56² to 64, 3×3|nms|training|inference|add)/;
  const text = (ms: number) => (ms < 0.01 ? `${(ms * 1e6).toFixed(0)} ns` : `${Number(ms.toPrecision(3))} ms`);
  const rows = report.rows
    .filter((row) => shown.test(nameOf(row)))
    .map(({ rate, peerMs, ...row }) => [
      nameOf(row),
      text(row.ms),
      rate ? `${rate.value.toFixed(0)} ${rate.unit}, ${(100 * rate.shareOfPeak).toFixed(0)}% of peak` : '',
      Object.entries(peerMs)
        .map(([peer, ms]) => text(ms) + (peer === 'PyTorch' ? '' : ` in ${peer}`))
        .join('; '),
    ]);
  return table(['Row', 'halfcore', 'Rate', 'PyTorch'], rows);
}

function peaksOf({ peaks: { gflops, gbps } }: Report): string {
  return `${gflops.float32.toFixed(0)} GFLOP/s in float32, ${gflops.bfloat16.toFixed(0)} in bfloat16, and ${gbps.toFixed(0)} GB/s copying`;
}

const best = reportOf('best', '', ['--peer', 'pytorch', '--peer', 'onnx']);
const sections = [
  `${best.device}, ${best.threads} threads, ${best.architecture}; ${Object.entries(best.versions)
    .map((pair) => pair.join(' '))
    .join(', ')}.\nMeasured peaks: ${peaksOf(best)}.`,
  '![Speed-ups over PyTorch, as in the table below](performance.svg)',
  speedUpTable(best),
  timeTable(best),
  table(
    ['Against itself', 'Figure', 'Target'],
    best.results.filter((result) => !result.over).map((result) => [result.label, cellOf(result), targetOf(result)]),
  ),
];
if (best.architecture === 'avx512') {
  // Without AVX-512, PyTorch's bfloat16 is too slow to be a yardstick.
  const avx2 = reportOf('avx2', 'avx2', ['--peer', 'pytorch', ' float(16|32)$']);
  sections.push('### Both sides held to AVX2', `Measured peaks: ${peaksOf(avx2)}.`, speedUpTable(avx2));
}

writeFileSync(PAGE, readFileSync(PAGE, 'utf8').replace(FIGURES, `$1${sections.join('\n\n')}\n$2`));
const charted = speedUpsOf(best).filter((result) => !result.label.startsWith('worst'));
const title = `Speed-up over PyTorch on ${best.threads} threads (float16 against its float32)`;
writeFileSync(new URL('docs/performance.svg', ROOT), chartOf(title, charted));
