/** A fault in the files, names or options that were given. Its message is meant for the person who gave them. */
export class InputError extends Error {
  override name = 'InputError';
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A misspelt option would otherwise be a silent default. */
export function checkOptions(what: string, options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new InputError(`${what}: unknown option '${unknown}'; the options are ${known.join(', ')}`);
}

export function checkCount(what: string, value: unknown, least = 1): number {
  if (typeof value === 'number' && Number.isSafeInteger(value) && value >= least) return value;
  throw new InputError(`expected ${what} to be a whole number of ${least} or more, got ${String(value)}`);
}
