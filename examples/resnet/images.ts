import * as hc from 'halfcore';
import sharp from 'sharp';
import { InputError } from '../common/errors.js';

// The settings that timm publishes with these weights.
const SIZE = 224;
const RESIZED = Math.floor(SIZE / 0.95);
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

/** The centre of an image as `[224, 224, 3]` bytes: upright, in sRGB, and on white where it is transparent. */
export async function readPixels(path: string): Promise<hc.Tensor<'uint8'>> {
  const margin = Math.round((RESIZED - SIZE) / 2);
  const pixels = await sharp(path, { autoOrient: true })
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

/** `[batch, height, width, 3]` bytes to the network's `[batch, 3, height, width]` input. */
export function normalise(pixels: hc.Tensor<'uint8'>): hc.Tensor {
  return hc.scope(() => pixels.div(255).sub(hc.tensor(MEAN)).div(hc.tensor(DEVIATION)).permute([0, 3, 1, 2]));
}
