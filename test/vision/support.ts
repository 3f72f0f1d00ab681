import sharp from 'sharp';
import { expect } from 'vitest';
import { useFolder } from '../support/files.ts';

export const plain = (width: number, height: number, background = 'red') =>
  sharp({ create: { width, height, channels: 3, background } });

export const pixelOf = ({ pixels, width }, x: number, y: number) => [
  ...pixels.subarray(3 * (y * width + x)).subarray(0, 3),
];

export const refusal = (...mentions: string[]) =>
  expect.objectContaining({ name: 'InputError', message: expect.stringMatching(mentions.join('[^]*')) });

export const samplesOf = (dataset) =>
  Promise.all(Array.from({ length: dataset.length }, (_, index) => dataset.load(index)));

/** Gives a function that writes files, by their paths, into a new folder, and returns the folder. */
export function useTrees() {
  const folder = useFolder();
  let count = 0;
  return (files: Record<string, string | Uint8Array>): string => {
    const name = `set${++count}`;
    for (const [path, content] of Object.entries(files)) folder.write(`${name}/${path}`, content);
    return folder.path(name);
  };
}

/** 40×20 */
export const PHOTO = await plain(40, 20).jpeg().toBuffer();

/** How Windows' programs save text. */
export const SAVINGS: [string, (text: string) => Buffer][] = [
  ['UTF-8', (text) => Buffer.from(text)],
  ['UTF-8 with a byte-order mark and CRLF', (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`)],
  ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
];
