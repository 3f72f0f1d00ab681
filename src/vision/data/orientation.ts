// Labels may have been drawn on a photo as it is stored, by a tool that ignores its EXIF tag.
import { InputError } from '../errors.js';
import type { Box, Size } from './dataset.js';
import { type ImageFile, sameSize } from './images.js';

/** Whether labels for an image of this size are for the file as it is stored, and not as it is shown. */
export function isLabelledAsStored({ path, size, orientation }: ImageFile, labelled: Size | undefined): boolean {
  if (labelled === undefined || sameSize(labelled, size)) return false;
  if (orientation >= 5 && sameSize(labelled, [size[1], size[0]])) return true;
  throw new InputError(`${path} is ${size.join('×')}, but its labels are for ${labelled.join('×')}`);
}

/** Whether the sizes cannot tell which way up the labels are. */
export const isOrientationOpen = ({ size, orientation }: ImageFile, labelled: Size | undefined): boolean =>
  orientation > 1 && (labelled === undefined || orientation < 5 || size[0] === size[1]);

// Orientations 5 to 8 swap the axes, and then mirror none, x, both, or y.

function mirrored([left, top, right, bottom]: Box, { size: [width, height], orientation }: ImageFile): Box {
  const [x1, x2] = orientation === 6 || orientation === 7 ? [width - right, width - left] : [left, right];
  const [y1, y2] = orientation >= 7 ? [height - bottom, height - top] : [top, bottom];
  return [x1, y1, x2, y2];
}

const swapped = ([left, top, right, bottom]: Box): Box => [top, left, bottom, right];

export const uprightBox = (stored: Box, file: ImageFile): Box => mirrored(swapped(stored), file);
export const storedBox = (upright: Box, file: ImageFile): Box => swapped(mirrored(upright, file));

export function uprightMask(stored: Uint8Array, file: ImageFile): Uint8Array {
  const [width, height] = file.size;
  return stored.map((_, pixel) => {
    const [x, y] = [pixel % width, Math.floor(pixel / width)];
    const [column, row] = storedBox([x, y, x + 1, y + 1], file);
    return stored[row * height + column] as number;
  });
}
