import { constants } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { InputError, messageOf } from '../errors.js';

const ENCODING_OF_MARK: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** A text file in UTF-8, or in what its byte-order mark says, without the mark. */
export async function readText(path: string): Promise<string> {
  const unreadable = (cause: unknown): never => {
    throw new InputError(`${path} cannot be read: ${messageOf(cause)}`, { cause });
  };
  const { size } = await stat(path).catch(unreadable);
  if (size > constants.MAX_STRING_LENGTH) {
    const [given, most] = [size, constants.MAX_STRING_LENGTH].map((bytes) => Math.floor(bytes / 1e6));
    throw new InputError(
      `${path} is too large: it has ${given} MB, and Node holds texts of up to ${most} MB. Split it, or leave out its segmentations.`,
    );
  }
  const bytes = await readFile(path).catch(unreadable);
  const encoding = ENCODING_OF_MARK[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new InputError(`${path} is not ${encoding} text; save it as UTF-8`, { cause });
  }
}

/** Each line, trimmed. Blank ones stay, so that a line's number is its place. */
export const linesOf = (text: string): string[] => text.split(/\r\n?|\n/).map((line) => line.trim());

/** The lines of a text file that are not blank, trimmed. */
export async function readLines(path: string): Promise<string[]> {
  return linesOf(await readText(path)).filter(Boolean);
}

/** A number, or one written as text. Anything else gives NaN. */
export function numberOf(value: unknown): number {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && value.trim() !== '' ? Number(value) : Number.NaN;
}

export type Fields = Readonly<Record<string, unknown>>;

export const isFields = (value: unknown): value is Fields => typeof value === 'object' && value !== null;

/** As people count: a2 comes before a10. */
export const naturalOrder = new Intl.Collator('en', { numeric: true }).compare;
