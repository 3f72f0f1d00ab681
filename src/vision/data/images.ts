import { existsSync } from 'node:fs';
import type { Sharp } from 'sharp';
import { InputError, messageOf } from '../errors.js';
import { loadSharp } from '../peers.js';
import type { Size } from './dataset.js';
import type { Findings } from './findings.js';

export interface ImageFile {
  path: string;
  /** For an image that is in memory. `path` then only names it. */
  bytes?: Uint8Array;
  /** When upright. */
  size: Size;
  /** Its EXIF tag: 1 is upright, and from 5 on its sides are swapped. */
  orientation: number;
  hasAlpha: boolean;
}

export async function decoding<T>(
  path: string,
  decode: (sharp: Awaited<ReturnType<typeof loadSharp>>) => Promise<T>,
  bytes?: Uint8Array,
): Promise<T> {
  const sharp = await loadSharp();
  try {
    return await decode(sharp);
  } catch (error) {
    const cause =
      bytes || existsSync(path) ? `cannot be read as an image: ${messageOf(error).split('\n')[0]}` : 'is missing';
    throw new InputError(`${path} ${cause}`);
  }
}

/** A decoder's mere warnings, as for the odd scan parameters that some phones write, harm no pixel. */
export const UPRIGHT = { autoOrient: true, failOn: 'error' } as const;

/** Decodes the whole file, coarsely, so that damage is found now and not in the middle of training. */
export function inspectImage(source: string | Uint8Array, findings?: Findings): Promise<ImageFile> {
  const [path, bytes] = typeof source === 'string' ? [source] : ['The data', source];
  return decoding(
    path,
    async (sharp) => {
      const image = sharp(source, { failOn: UPRIGHT.failOn });
      const { autoOrient, orientation = 1, depth, hasAlpha } = await image.metadata();
      if (findings) await image.resize(8, 8, { fit: 'fill' }).raw().toBuffer();
      if (depth !== 'uchar')
        findings?.warn('has images of over 8 bits a channel, of which only the top 8 are read', path);
      return { path, bytes, size: [autoOrient.width, autoOrient.height], orientation, hasAlpha };
    },
    bytes,
  );
}

export const sameSize = (a: Size, b: Size): boolean => a[0] === b[0] && a[1] === b[1];

/** The largest size of the same shape that fits the canvas. */
export function fitted([width, height]: Size, canvas: Size): Size {
  const scale = Math.min(canvas[0] / width, canvas[1] / height);
  return [Math.max(1, Math.round(width * scale)), Math.max(1, Math.round(height * scale))];
}

/** Scales an image of `size` into the top left of the canvas. Each step is added only if needed, as each has a cost. */
export function ontoCanvas(
  image: Sharp,
  size: Size,
  canvas: Size,
  kernel: 'linear' | 'nearest',
  background = 'black',
): Sharp {
  const [width, height] = fitted(size, canvas);
  if (!sameSize([width, height], size)) image.resize(width, height, { fit: 'fill', kernel });
  if (!sameSize([width, height], canvas))
    image.extend({ right: canvas[0] - width, bottom: canvas[1] - height, background });
  return image;
}

/** Upright RGB, on black where it is transparent. */
export function readPixels({ path, bytes, size, hasAlpha }: ImageFile, canvas: Size): Promise<Uint8Array> {
  return decoding(
    path,
    (sharp) => {
      const image = sharp(bytes ?? path, UPRIGHT);
      return ontoCanvas(hasAlpha ? image.flatten() : image, size, canvas, 'linear')
        .raw()
        .toBuffer();
    },
    bytes,
  );
}
