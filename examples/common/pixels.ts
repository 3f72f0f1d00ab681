// Images go to the device as bytes, and become floats there.
import * as hc from 'halfcore';
import type { Sample } from './dataset.js';

// ImageNet's statistics, which published weights expect, in thousandths of a level. Float32 holds such whole numbers
// exactly, so only the division rounds.
const MEAN = [485, 456, 406].map((thousandths) => 255 * thousandths);
const DEVIATION = [229, 224, 225].map((thousandths) => 255 * thousandths);

/** `[batch, size, size, 3]` */
export function pixelsOf(samples: readonly Pick<Sample, 'size' | 'pixels'>[]): hc.Tensor<'uint8'> {
  const size = samples[0]?.size ?? 0;
  // A list, since joining the arrays first would be one more copy by the host.
  const images = samples.map(({ pixels }) => pixels);
  return hc.tensor(images, { shape: [samples.length, size, size, 3] });
}

/** `[batch, height, width, 3]` bytes to a network's `[batch, 3, height, width]` input. */
export function normalised(pixels: hc.Tensor<'uint8'>, dtype: hc.FloatType): hc.Tensor {
  return hc.scope(() => {
    const centred = pixels.to('float32').mul(1000).sub(hc.tensor(MEAN));
    return centred.div(hc.tensor(DEVIATION)).to(dtype).permute([0, 3, 1, 2]);
  });
}

export const imagesOf = (samples: readonly Sample[], dtype: hc.FloatType): hc.Tensor =>
  hc.scope(() => normalised(pixelsOf(samples), dtype));
