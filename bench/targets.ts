import type * as hc from 'halfcore';
import type { Peaks } from '#timing';
import { EAGER, type Row } from './harness.js';
import type { Setting } from './workload.js';

/** A figure that sums up some rows, or stands alone. */
export interface Result {
  readonly label: string;
  readonly dtype?: hc.FloatType;
  readonly value: number;
  readonly unit: '×' | ' ms';
  /** The peer that `value` is a speed-up over. */
  readonly over?: string;
  readonly atLeast?: number;
  readonly atMost?: number;
}

export interface Report {
  readonly device: string;
  readonly architecture: string;
  readonly threads: number;
  readonly hasFastBFloat16: boolean;
  readonly versions: Record<string, string>;
  readonly peaks: Peaks;
  readonly rows: Row[];
  readonly results: Result[];
}

const PRODUCTS = 1.25;

/** The least speed-up over PyTorch that each group of rows aims for, as a geometric mean. */
const FLOORS: Record<Setting['suite'], Record<string, number>> = {
  cpu: {
    matmul: PRODUCTS,
    'conv forward': PRODUCTS,
    'conv data': PRODUCTS,
    'conv weight': PRODUCTS,
    'depthwise forward': 1.5,
    'depthwise backward': 1.5,
    'norm forward': 2,
    'norm backward': 2,
    nms: 5,
    attention: 1.3,
    'layer norm': 1.5,
    'group norm': 1.5,
    roiAlign: 2,
    gridSample: 2,
    '3-d conv': 1,
    'training step': 1.1,
    inference: 1.2,
    'DETR inference': 2,
    ops: 1.8,
    add: 1.5,
  },
  gpu: {
    'large matmul': 0.95,
    matmul: 0.85,
    'conv forward': 0.85,
    'conv data': 0.85,
    'conv weight': 0.85,
    'norm forward': 1.5,
    'norm backward': 1.5,
    nms: 3,
    attention: 0.9,
    'layer norm': 1.2,
    'group norm': 1.2,
    roiAlign: 1,
    gridSample: 1,
    '3-d conv': 0.8,
    'training step': 1.1,
  },
};

/** The least speed-up of a compiled step over eager, by its group, and over PyTorch at its best. */
const OVER_EAGER: Record<string, number> = { 'compiled step': 1.4, 'compiled tiny step': 4 };
const OVER_BEST_PYTORCH = 1.5;

const geometricMean = (values: number[]) => Math.exp(values.reduce((sum, x) => sum + Math.log(x), 0) / values.length);

function grouped(rows: Row[], keyOf: (row: Row) => string): [Row, ...Row[]][] {
  const groups = new Map<string, [Row, ...Row[]]>();
  for (const row of rows) groups.set(keyOf(row), [row, ...(groups.get(keyOf(row)) ?? [])]);
  return [...groups.values()];
}

function meanSpeedUps(setting: Pick<Setting, 'suite'>, rows: Row[]): Result[] {
  return grouped(rows, ({ group, dtype }) => group + dtype).flatMap((members) => {
    const [{ group: label, dtype }] = members;
    const floor = FLOORS[setting.suite][label];
    return [...new Set(members.flatMap((row) => Object.keys(row.peerMs)))].map((over): Result => {
      const shared = members.filter((row) => over in row.peerMs);
      const value = geometricMean(shared.map((row) => (row.peerMs[over] ?? Number.NaN) / row.ms));
      return { label, dtype, value, unit: '×', over, atLeast: over === 'PyTorch' ? floor : undefined };
    });
  });
}

const WORST_ROWS = [
  ['worst matmul or conv shape', /^(matmul|conv)/, 0.6],
  ['worst of the ops', /^ops$/, 0.9],
] as const;

function worstShapes(rows: Row[]): Result[] {
  return WORST_ROWS.flatMap(([label, groups, atLeast]) => {
    const chosen = rows.filter((row) => groups.test(row.group) && 'PyTorch' in row.peerMs);
    return grouped(chosen, (row) => row.dtype).map((members): Result => {
      const value = Math.min(...members.map((row) => (row.peerMs.PyTorch ?? Number.NaN) / row.ms));
      return { label, dtype: members[0].dtype, value, unit: '×', over: 'PyTorch', atLeast };
    });
  });
}

function engineSpeedUps(rows: Row[]): Result[] {
  return rows.flatMap(({ group, dtype, ms, peerMs }): Result[] => {
    const engines = Object.entries(peerMs).filter(([name]) => !name.startsWith('PyTorch'));
    if (engines.length < 2) return [];
    const value = Math.min(...engines.map(([, time]) => time)) / ms;
    return [{ label: group, dtype, value, unit: '×', over: 'the faster engine', atLeast: 1.1 }];
  });
}

function normBandwidths(rows: Row[]): Result[] {
  const normRows = rows.filter((row) => row.group.startsWith('norm') && row.rate);
  return grouped(normRows, ({ group, dtype }) => group + dtype).map((members) => {
    const [{ group, dtype }] = members;
    const value = geometricMean(members.map((row) => row.rate?.shareOfPeak ?? Number.NaN));
    return { label: `${group}, of copy bandwidth`, dtype, value, unit: '×', atLeast: 0.8 };
  });
}

function compiledSpeedUps({ group, shape, dtype, ms, peerMs }: Row): Result[] {
  const { [EAGER]: eagerMs = Number.NaN, ...others } = peerMs;
  const row = { label: `${group}, ${shape}`, dtype, unit: '×' } as const;
  const overEager = { ...row, value: eagerMs / ms, over: EAGER, atLeast: OVER_EAGER[group] };
  const names = Object.keys(others);
  if (names.length === 0) return [overEager];
  const over = names.length > 1 ? 'the faster of PyTorch and torch.compile' : `${names} alone`;
  return [overEager, { ...row, value: Math.min(...Object.values(others)) / ms, over, atLeast: OVER_BEST_PYTORCH }];
}

export function summarise(setting: Pick<Setting, 'suite' | 'scaledDown'>, allRows: Row[]): Result[] {
  const rows = allRows.filter(({ peerMs }) => !(EAGER in peerMs));
  const results = [
    ...meanSpeedUps(setting, rows),
    ...(setting.suite === 'cpu' ? [...worstShapes(rows), ...engineSpeedUps(rows)] : normBandwidths(rows)),
    ...allRows.filter(({ peerMs }) => EAGER in peerMs).flatMap(compiledSpeedUps),
  ];
  // A GPU's targets say nothing about its rows on a CPU.
  return setting.scaledDown ? results.map((result) => ({ ...result, atLeast: undefined })) : results;
}

export const isMet = ({ value, atLeast = -Infinity, atMost = Infinity }: Result) => value >= atLeast && value <= atMost;

export function targetOf({ atLeast, atMost, unit }: Result): string {
  if (atLeast !== undefined) return `≥ ${atLeast}${unit}`;
  return atMost !== undefined ? `≤ ${atMost}${unit}` : '';
}

export const figureOf = ({ value, unit }: Result): string =>
  value.toFixed(unit === '×' ? 2 : Number(value < 10)) + unit;
