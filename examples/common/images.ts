import { existsSync } from 'node:fs';
import sharp from 'sharp';
import { InputError, messageOf } from './errors.js';

export interface ImageFile {
  path: string;
  width: number;
  height: number;
  /** Whether the size is that after the turn that the file's EXIF tag asks for. */
  autoOrient: boolean;
}

export async function decoding<T>(path: string, decode: () => Promise<T>): Promise<T> {
  try {
    return await decode();
  } catch (error) {
    const cause = existsSync(path) ? `cannot be read as an image: ${messageOf(error).split('\n')[0]}` : 'is missing';
    throw new InputError(`${path} ${cause}`);
  }
}

/** Reads only the header. A photo is turned upright, unless its labels give the size at which it is stored. */
export async function inspectImage(path: string, labelled?: { width: number; height: number }): Promise<ImageFile> {
  const stored = await decoding(path, () => sharp(path).metadata());
  const upright = stored.autoOrient;
  const size = labelled
    ? [upright, stored].find((s) => s.width === labelled.width && s.height === labelled.height)
    : upright;
  if (size === undefined) {
    const [actual, expected] = [upright, labelled].map((each) => `${each?.width}×${each?.height}`);
    throw new InputError(`${path} is ${actual}, but its labels are for ${expected}`);
  }
  return { path, width: size.width, height: size.height, autoOrient: size === upright };
}

/** The image's width and height once its longer side is `size`. */
export function fitted({ width, height }: ImageFile, size: number): [number, number] {
  const scale = (side: number) => Math.max(1, Math.round((side * size) / Math.max(width, height)));
  return [scale(width), scale(height)];
}

/** RGB, scaled into the top left of a black square. */
export function readSquare(file: ImageFile, size: number, kernel: 'linear' | 'nearest'): Promise<Uint8Array> {
  const [width, height] = fitted(file, size);
  return decoding(file.path, () =>
    sharp(file.path, { autoOrient: file.autoOrient, ignoreIcc: kernel === 'nearest' })
      .flatten()
      .resize(width, height, { fit: 'fill', kernel })
      .extend({ right: size - width, bottom: size - height })
      .toColourspace('srgb')
      .raw()
      .toBuffer(),
  );
}

const FILES_AT_ONCE = 8;
const FAULTS_SHOWN = 10;

/** Collects what is wrong with a dataset, so that one run names it all. */
export class Faults {
  readonly #found: string[] = [];

  constructor(readonly source: string) {}

  add(fault: string): void {
    this.#found.push(fault);
  }

  /** Visits a few items at a time, and gives the results of those that had no fault. */
  async survey<Item, Result>(items: readonly Item[], visit: (item: Item) => Promise<Result>): Promise<Result[]> {
    const results: Result[] = [];
    for (let start = 0; start < items.length; start += FILES_AT_ONCE) {
      for (const outcome of await Promise.allSettled(items.slice(start, start + FILES_AT_ONCE).map(visit))) {
        if (outcome.status === 'fulfilled') results.push(outcome.value);
        else if (outcome.reason instanceof InputError) this.add(outcome.reason.message);
        else throw outcome.reason;
      }
    }
    return results;
  }

  #describe(what: string): string | undefined {
    const found = this.#found;
    if (found.length === 0) return undefined;
    const more = found.length > FAULTS_SHOWN ? [`and ${found.length - FAULTS_SHOWN} more`] : [];
    return [`${this.source} ${what}:`, ...found.slice(0, FAULTS_SHOWN), ...more].join('\n  ');
  }

  warn(what: string): void {
    const message = this.#describe(what);
    if (message !== undefined) console.warn(message);
  }

  throwIfAny(): void {
    const message = this.#describe('cannot be used');
    if (message !== undefined) throw new InputError(message);
  }
}
