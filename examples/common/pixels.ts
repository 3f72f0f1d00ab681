// Images go to the device as bytes, and become floats there.
import * as hc from 'halfcore';
import type { Sample } from './dataset.js';

// ImageNet's statistics, which published weights expect.
const MEAN = [0.485, 0.456, 0.406].map((share) => 255 * share);
const GAIN = [0.229, 0.224, 0.225].map((deviation) => 1 / (255 * deviation));

/** Stacks on the device, since joining the arrays first would be one more copy by the host. */
export function uploadStacked(arrays: readonly Uint8Array[], shape: readonly number[]): hc.Tensor<'uint8'> {
  return hc.scope(() => hc.stack(arrays.map((values) => hc.tensor(values, { shape }))));
}

/** `[batch, size, size, 3]` */
export function pixelsOf(samples: readonly Pick<Sample, 'size' | 'pixels'>[]): hc.Tensor<'uint8'> {
  const size = samples[0]?.size ?? 0;
  return uploadStacked(
    samples.map(({ pixels }) => pixels),
    [size, size, 3],
  );
}

/** `[batch, height, width, 3]` bytes to a network's `[batch, 3, height, width]` input. */
export function normalised(pixels: hc.Tensor<'uint8'>, dtype: hc.FloatType): hc.Tensor {
  return hc.scope(() => pixels.sub(hc.tensor(MEAN)).mul(hc.tensor(GAIN)).to(dtype).permute([0, 3, 1, 2]));
}

export const imagesOf = (samples: readonly Sample[], dtype: hc.FloatType): hc.Tensor =>
  hc.scope(() => normalised(pixelsOf(samples), dtype));
