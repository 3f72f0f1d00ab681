// Bringing images of many sizes to the one size of a batch.
import { checkCount, InputError } from '../errors.js';
import { loadSharp } from '../peers.js';
import { type Box, type Dataset, type Sample, type Size, scaled } from './dataset.js';
import { fitted, ontoCanvas, sameSize } from './images.js';

/** A number is a square. */
export function canvasOf(size: number | Size): Size {
  const [width, height] = Array.isArray(size) ? size : [size, size];
  return [checkCount("the size's width", width), checkCount("the size's height", height)];
}

/** The least canvas, in multiples of `stride`, that holds every image once its longer side is `side`. */
export function tightCanvas(dataset: Dataset, side: number, stride: number): Size {
  let [width, height] = [1, 1];
  for (let index = 0; index < dataset.length; index++) {
    const content = fitted(dataset.sizeOf?.(index) ?? [side, side], [side, side]);
    [width, height] = [Math.max(width, content[0]), Math.max(height, content[1])];
  }
  return [stride * Math.ceil(width / stride), stride * Math.ceil(height / stride)];
}

/** All of a sample on a canvas but its pixels and its mask. */
export function labelsOnCanvas(sample: Omit<Sample, 'pixels'>, canvas: Size): Omit<Sample, 'pixels'> {
  const { id, width, height, objects, original } = sample;
  const content = fitted([width, height], canvas);
  const [across, down] = [content[0] / width, content[1] / height];
  const unscaled = (box: Box): Box => scaled(box, 1 / across, 1 / down);
  return {
    id,
    width: canvas[0],
    height: canvas[1],
    content,
    objects: objects.map((object) => ({ ...object, box: scaled(object.box, across, down) })),
    original: {
      objects: original?.objects ?? objects,
      place: (box) => original?.place(unscaled(box)) ?? unscaled(box),
    },
  };
}

/** The padding is 255, and so is ignored. */
export async function maskOnCanvas(mask: Uint8Array, size: Size, canvas: Size): Promise<Uint8Array> {
  if (sameSize(size, canvas)) return mask;
  const image = (await loadSharp())(mask, { raw: { width: size[0], height: size[1], channels: 1 } });
  return ontoCanvas(image, size, canvas, 'nearest', 'white').extractChannel(0).raw().toBuffer();
}

/** Scales a sample into the top left of a black canvas. Its boxes and its mask follow. */
export async function onCanvas(sample: Sample, canvas: Size): Promise<Sample> {
  const { id, width, height, pixels, mask } = sample;
  if (pixels?.length !== 3 * width * height || (mask && mask.length !== width * height)) {
    throw new InputError(`Image ${id} is ${width}×${height}, so it should have 3 bytes a pixel, and 1 in a mask`);
  }
  if (sameSize([width, height], canvas)) return sample;
  const image = (await loadSharp())(pixels, { raw: { width, height, channels: 3 } });
  return {
    ...labelsOnCanvas(sample, canvas),
    pixels: await ontoCanvas(image, [width, height], canvas, 'linear').raw().toBuffer(),
    mask: mask && (await maskOnCanvas(mask, [width, height], canvas)),
  };
}
