export interface Outcome {
  /** What `--json` prints. */
  report: object;
  text: string;
  succeeded: boolean;
}

export interface Request {
  device: string | undefined;
  /** Words, one of which a row's name must hold. None means every row. */
  filters: readonly string[];
}

/** The command line asks for something that does not exist. */
export class UsageError extends Error {}

export function selectRows<Row extends { name: string }>(rows: readonly Row[], { filters }: Request): readonly Row[] {
  const unmatched = filters.find((filter) => !rows.some(({ name }) => name.includes(filter)));
  if (unmatched !== undefined) {
    throw new UsageError(`Nothing matches '${unmatched}'. There are: ${rows.map(({ name }) => name).join('; ')}.`);
  }
  return rows.filter(({ name }) => filters.length === 0 || filters.some((filter) => name.includes(filter)));
}

export function formatColumns(rows: readonly (readonly string[])[]): string {
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const padded = rows.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))));
  return padded.map((row) => row.join('  ').trimEnd()).join('\n');
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
