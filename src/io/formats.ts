// Tells a file's format by its first bytes, since names are no guide: `.bin` and `.pt` are used for several.
import type { Reader } from './files.js';

export type Format = 'safetensors' | 'zip' | 'pickle' | 'json';

/** What people bring by mistake. */
const mistakes: readonly [RegExp, string][] = [
  [/^version https:\/\/git-lfs/, 'is a Git LFS pointer, not the file itself; run `git lfs pull`'],
  [/^\s*<(!doctype|html|\?xml)/i, 'is a web page, not weights; its download probably failed'],
  [/^.{257}ustar/s, 'is a tar archive; unpack it, or if PyTorch 0.1 wrote it, load it in Python and save it again'],
];

/** Refuses what is plainly something else. What it does not know is taken for safetensors, whose checks say more. */
export async function identify({ size, read, refuse }: Reader): Promise<Format> {
  const start = await read(0, Math.min(size, 512));
  const text = start.toString('latin1');
  if (text[8] === '{' && Number(start.readBigUInt64LE()) <= size) return 'safetensors';
  for (const [pattern, reason] of mistakes) if (pattern.test(text)) refuse(reason);
  if (text.startsWith('\x1f\x8b\x08')) refuse('is compressed with gzip; unpack it first');
  if (text.startsWith('PK\x03\x04')) return 'zip';
  // A header's length may start with the same bytes as these two, but then has zeros.
  const mayBeLength = text.slice(4, 8) === '\0\0\0\0' && text[8] === '{';
  if (mayBeLength) return 'safetensors';
  if (start[0] === 0x80 && [2, 3, 4, 5].includes(start[1] ?? 0)) return 'pickle';
  return /^\s*\{\s*["}]/.test(new TextDecoder().decode(start)) ? 'json' : 'safetensors';
}
