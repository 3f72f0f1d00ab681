// What every format's reader gives, and the checks of boxes that they share.
import { areaOf, type Box, cutTo, type LabelledBox, type Sample, type Size, scaled } from './dataset.js';
import type { Findings } from './findings.js';
import { type ImageFile, inspectImage } from './images.js';
import { isLabelledAsStored, isOrientationOpen, storedBox, uprightBox } from './orientation.js';

export interface Entry extends Pick<Sample, 'id' | 'objects' | 'original'> {
  file: ImageFile;
  readMask?(): Promise<Uint8Array>;
}

export interface Contents {
  classes: string[];
  categoryIds?: (number | string)[];
  entries: Entry[];
}

/** A data set that has been recognised, but not read. */
export interface Source {
  splits: readonly string[];
  /** With no split, all of it. */
  read(split: string | undefined, findings: Findings): Promise<Contents>;
}

export interface WrittenBox extends LabelledBox {
  /** For messages. */
  describe(): string;
  /** Degrees about its centre. */
  rotation?: number;
  area?: number;
}

/** An image as its labels give it. */
export interface WrittenImage {
  id: Sample['id'];
  path: string;
  size?: Size;
  boxes: WrittenBox[];
}

export const sizeIfGiven = (width: number, height: number): Size | undefined =>
  width > 0 && height > 0 ? [width, height] : undefined;

function enclosing([left, top, right, bottom]: Box, degrees: number): Box {
  const [cos, sin] = [Math.abs(Math.cos((degrees * Math.PI) / 180)), Math.abs(Math.sin((degrees * Math.PI) / 180))];
  const [x, y, width, height] = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top];
  const [across, down] = [(width * cos + height * sin) / 2, (width * sin + height * cos) / 2];
  return [x - across, y - down, x + across, y + down];
}

/** The box in pixels, cut to the image, unless it cannot be used. */
function checkBox(written: WrittenBox, size: Size, isFraction: boolean, findings: Findings): Box | undefined {
  const { describe, rotation } = written;
  const given = isFraction ? scaled(written.box, ...size) : written.box;
  const [left, top, right, bottom] = given;
  if (right < left || bottom < top) return void findings.fault(`${describe()} has a negative size`);
  if (left > size[0] || top > size[1] || right < 0 || bottom < 0)
    return void findings.fault(`${describe()} lies outside the ${size.join('×')} image`);
  if (rotation) findings.warn('has rotated boxes, and the upright box around each is used', describe());
  const box = cutTo(size, rotation ? enclosing(given, rotation) : given);
  return areaOf(box) > 0
    ? box
    : void findings.warn('has boxes that are left out', `${describe()} has no area in the image`);
}

/** Checks every image and every box. The boxes are in pixels, unless the format has `fractions` of the image. */
export async function checkImages(
  images: readonly WrittenImage[],
  findings: Findings,
  fractions = false,
): Promise<Entry[]> {
  const first = images.find(({ boxes }) => boxes.length > 0)?.boxes[0];
  const areTiny = images.every(({ boxes }) => boxes.every(({ box }) => Math.max(...box) < 1.01));
  if (first && areTiny && !fractions)
    findings.warn('has no box beyond its first pixel, so all are read as fractions of their image', first.describe());

  return findings.survey(images, async ({ id, path, size: labelled, boxes }): Promise<Entry> => {
    const file = await inspectImage(path, findings);
    const isStored = isLabelledAsStored(file, labelled);
    if (boxes.length > 0 && isOrientationOpen(file, labelled))
      findings.warn('has photos that an EXIF tag turns, whose boxes are taken to be for the turned photo', path);
    const objects = boxes.flatMap((written) => {
      const box = checkBox(written, labelled ?? file.size, fractions || areTiny, findings);
      return box
        ? [{ box, label: written.label, crowd: written.crowd ?? false, area: areTiny ? undefined : written.area }]
        : [];
    });
    return {
      id,
      file,
      objects: objects.map(({ box, label, crowd }) => ({ box: isStored ? uprightBox(box, file) : box, label, crowd })),
      original: { objects, place: (box) => (isStored ? storedBox(box, file) : box) },
    };
  });
}
