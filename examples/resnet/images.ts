import * as hc from 'halfcore';
import sharp from 'sharp';
import { InputError } from '../common/errors.js';

// The settings that timm publishes with these weights.
const SIZE = 224;
const RESIZED = Math.floor(SIZE / 0.95);

/** The centre of an image as `[224, 224, 3]` bytes: upright, in sRGB, and on white where it is transparent. */
export async function readPixels(path: string): Promise<hc.Tensor<'uint8'>> {
  const margin = Math.round((RESIZED - SIZE) / 2);
  const pixels = await sharp(path, { autoOrient: true, failOn: 'error' })
    .flatten({ background: 'white' })
    .resize(RESIZED, RESIZED, { fit: 'cover', kernel: 'cubic' })
    .extract({ left: margin, top: margin, width: SIZE, height: SIZE })
    .toColourspace('srgb')
    .raw({ depth: 'uchar' })
    .toBuffer()
    .catch((cause: Error) => {
      throw new InputError(`${path} cannot be read as an image: ${cause.message.split('\n')[0]}`, { cause });
    });
  return hc.tensor(pixels, { shape: [SIZE, SIZE, 3] });
}
