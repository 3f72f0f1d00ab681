// `npm run bench -- page`: rewrites the figures and the chart of docs/performance.md from the benchmark's reports.
import { readFileSync, writeFileSync } from 'node:fs';
import { formatPeaks } from '#timing';
import { chartOf } from './chart.js';
import { cellOf, table } from './markdown.js';
import { ROOT } from './peers/process.js';
import { type Report, targetOf } from './targets.js';
import { FLOAT_TYPES, nameOf } from './workload.js';

const PAGE = new URL('docs/performance.md', ROOT);
const FIGURES = /(<!-- figures:start -->\n).*(<!-- figures:end -->)/s;

const USAGE = `Usage: npm run bench -- page <report.json> [<report with HALFCORE_CPU=avx2>.json]

A report is what \`npm run -s bench -- --json --peer pytorch\` prints on a CPU.`;

function readReport(path: string): Report {
  try {
    const report: Report = JSON.parse(readFileSync(path, 'utf8'));
    if (report.architecture.startsWith('sm_')) throw new Error('it is from a GPU, whose figures `gpu-page` writes');
    if (!report.results.some((result) => result.over === 'PyTorch')) throw new Error('PyTorch took no part in it');
    return report;
  } catch (error) {
    console.error(`${path} cannot serve: ${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const speedUpsOf = (report: Report) => report.results.filter((result) => result.over === 'PyTorch');
const heldOf = (report: Report) => (report.hasFastBFloat16 ? 'float16' : 'float16 and bfloat16');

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
    return [label, ...cells, [...new Set(members.map(targetOf))].join()];
  });
  return table(['Speed-up over PyTorch', ...dtypes, 'Target'], rows);
}

function timeTable(report: Report): string {
  const shown = /^((matmul 1024×|conv forward 8×64×56² to 64, 3×3).* float|nms|training|compiled|inference|DETR|add)/;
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

/** Slowest first, in one paragraph. */
function opList({ rows }: Report): string {
  const speedUps = rows
    .flatMap(({ group, shape, ms, peerMs }) =>
      group === 'ops' && peerMs.PyTorch ? [{ shape, value: peerMs.PyTorch / ms }] : [],
    )
    .sort((a, b) => a.value - b.value);
  return `The ops, over PyTorch: ${speedUps.map(({ shape, value }) => `${shape} ${value.toFixed(1)}×`).join(', ')}.`;
}

function describeRun(report: Report): string {
  const { device, threads, architecture, versions, peaks } = report;
  const software = Object.entries(versions).map((pair) => pair.join(' '));
  return [
    `${device}, ${threads} threads, ${architecture}; ${software.join(', ')}.`,
    `${formatPeaks(peaks)}.`,
    `In ${heldOf(report)}, halfcore is held to PyTorch's **float32**, except for the norms and the rows that say "same dtype".`,
  ].join('\n');
}

const paths = process.argv.slice(2);
const [best, narrower] = paths.length > 2 || paths.includes('--help') ? [] : paths.map(readReport);
if (best === undefined) {
  console.error(USAGE);
  process.exit(paths.includes('--help') ? 0 : 2);
}
const others = best.results
  .filter((result) => result.over !== 'PyTorch')
  .map((result) => [
    [result.label, result.dtype, result.over && `speed-up over ${result.over}`].filter(Boolean).join(', '),
    cellOf(result),
    targetOf(result),
  ]);
const sections = [
  describeRun(best),
  '![Speed-ups over PyTorch, as in the table below](performance.svg)',
  speedUpTable(best),
  opList(best),
  timeTable(best),
  table(['Other figures', 'Measured', 'Target'], others),
  ...(narrower
    ? [`### Both sides held to ${narrower.architecture}`, describeRun(narrower), speedUpTable(narrower)]
    : []),
];
writeFileSync(PAGE, readFileSync(PAGE, 'utf8').replace(FIGURES, `$1${sections.join('\n\n')}\n$2`));

const charted = speedUpsOf(best).filter((result) => !/^(worst|same dtype)/.test(result.label));
const title = `Speed-up over PyTorch on ${best.threads} threads (${heldOf(best)} against its float32, except norms)`;
writeFileSync(new URL('docs/performance.svg', ROOT), chartOf(title, charted));
