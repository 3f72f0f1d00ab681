// Images go to the device as bytes, and become floats there.
import * as hc from 'halfcore';
import type { Sample } from '../data/dataset.js';
import { InputError } from '../errors.js';

/** For red, green and blue, as shares of 255. */
export interface PixelStatistics {
  mean: readonly number[];
  std: readonly number[];
}

const IMAGENET: PixelStatistics = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

type Picture = Pick<Sample, 'width' | 'height' | 'pixels'>;

/** Uploads samples of one size as `[batch, height, width, 3]` bytes. */
export function pixelsOf(samples: readonly Picture[]): hc.Tensor<'uint8'> {
  const { width = 0, height = 0 } = samples[0] ?? {};
  const other = samples.find((sample) => sample.width !== width || sample.height !== height);
  if (other)
    throw new InputError(
      `A batch has one size, but these are ${width}×${height} and ${other.width}×${other.height}; load them on a canvas`,
    );
  // A list, since joining the arrays first would be one more copy by the host.
  const images = samples.map(({ pixels }) => pixels);
  return hc.tensor(images, { shape: [samples.length, height, width, 3] });
}

/** `[batch, height, width, 3]` levels to a network's `[batch, 3, height, width]` input, by default with ImageNet's statistics. */
export function normalised(
  pixels: hc.Tensor<'uint8' | hc.FloatType>,
  dtype: hc.FloatType,
  statistics = IMAGENET,
): hc.Tensor {
  // Float32 holds whole thousandths of a level exactly, so only the division rounds.
  const thousandths = (shares: readonly number[]): hc.Tensor => hc.tensor(shares.map((share) => 255_000 * share));
  return hc.scope(() => {
    const centred = pixels.to('float32').mul(1000).sub(thousandths(statistics.mean));
    return centred.div(thousandths(statistics.std)).to(dtype).permute([0, 3, 1, 2]);
  });
}

export const imagesOf = (samples: readonly Picture[], dtype: hc.FloatType): hc.Tensor =>
  hc.scope(() => normalised(pixelsOf(samples), dtype));
