import { readFile } from 'node:fs/promises';
import { InputError, messageOf } from './errors.js';

const ENCODING_OF_MARK: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** A text file in UTF-8, or in what its byte-order mark says, without the mark. */
export async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((cause: unknown) => {
    throw new InputError(`${path} cannot be read: ${messageOf(cause)}`, { cause });
  });
  const encoding = ENCODING_OF_MARK[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new InputError(`${path} is not ${encoding} text; save it as UTF-8`, { cause });
  }
}
