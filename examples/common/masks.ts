import { readdir } from 'node:fs/promises';
import { join, parse } from 'node:path';
import sharp from 'sharp';
import type { Dataset } from './dataset.js';
import { InputError, messageOf } from './errors.js';
import { decoding, Faults, type ImageFile, inspectImage, readSquare } from './images.js';

const MOST_CLASSES = 254;
const IMAGE_NAME = /^[^.].*\.(png|jpe?g|webp|tiff?|gif|avif|bmp)$/i;

interface Pair {
  image: ImageFile;
  mask: ImageFile;
  colours: Set<number>;
  /** Those that fill a square of 2×2 pixels. */
  solid: Set<number>;
}

const colourAt = (rgb: Uint8Array, pixel: number): number =>
  ((rgb[3 * pixel] as number) << 16) | ((rgb[3 * pixel + 1] as number) << 8) | (rgb[3 * pixel + 2] as number);

/** A grey is named by its level. */
const nameOf = (colour: number): string =>
  colour % 0x010101 === 0 ? String(colour & 0xff) : `#${colour.toString(16).padStart(6, '0')}`;

/** The paths of a folder's images, by name without the extension or a last `_mask`. */
async function listImages(folder: string, faults: Faults): Promise<Map<string, string>> {
  const names = await readdir(folder).catch((error) => {
    throw new InputError(`${faults.source} should be a folder with images/ and masks/ in it: ${messageOf(error)}`);
  });
  const paths = new Map<string, string>();
  for (const name of names.filter((each) => IMAGE_NAME.test(each)).sort()) {
    const stem = parse(name)
      .name.normalize()
      .replace(/_mask$/, '');
    if (paths.has(stem)) faults.add(`${paths.get(stem)} and ${name} share a name`);
    paths.set(stem, join(folder, name));
  }
  return paths;
}

async function coloursIn(path: string): Promise<Pick<Pair, 'colours' | 'solid'>> {
  const { format, depth, width } = await decoding(path, () => sharp(path).metadata());
  if (format === 'jpeg') throw new InputError(`${path} is a JPEG, which does not keep a mask's values; use PNG`);
  if (depth !== 'uchar') throw new InputError(`${path} has more than 8 bits a channel; save masks with 8`);
  const rgb = await decoding(path, () => sharp(path, { ignoreIcc: true }).flatten().raw().toBuffer());
  const [colours, solid] = [new Set<number>(), new Set<number>()];
  for (let pixel = 0, last = 0; pixel < rgb.length / 3; pixel++) {
    const colour = colourAt(rgb, pixel);
    if (colour !== 0 && !solid.has(colour)) {
      colours.add(colour);
      if (colour === last && colour === colourAt(rgb, pixel + width) && colour === colourAt(rgb, pixel + width - 1))
        solid.add(colour);
    }
    last = colour;
    if (colours.size > MOST_CLASSES) throw new InputError(`${path} has over ${MOST_CLASSES} colours, so is no mask`);
  }
  return { colours, solid };
}

function classColours(folder: string, pairs: Pair[]): number[] {
  const colours = [...new Set(pairs.flatMap((pair) => [...pair.colours]))].sort((a, b) => a - b);
  if (colours.length === 0) throw new InputError(`Every mask in ${folder} is black, so there is nothing to learn`);
  if (colours.length > MOST_CLASSES) {
    throw new InputError(`The masks in ${folder} have ${colours.length} colours; at most ${MOST_CLASSES} are classes`);
  }
  const thin = new Faults(folder);
  for (const colour of colours.filter((each) => !pairs.some(({ solid }) => solid.has(each)))) {
    thin.add(`${nameOf(colour)}, as in ${pairs.find((pair) => pair.colours.has(colour))?.mask.path}`);
  }
  thin.warn('has classes that are nowhere 2 pixels wide, so its masks may have been smoothed or compressed');
  return colours;
}

/**
 * Opens a folder that holds `images` and `masks`, whose files pair up by name. Black is the background, and each other
 * colour or grey level is a class, so masks of 0 and 255, of class numbers and with a palette all serve.
 */
export async function openMasks(folder: string, size: number, imageFolder = join(folder, 'images')): Promise<Dataset> {
  const faults = new Faults(folder);
  const images = await listImages(imageFolder, faults);
  const masks = await listImages(join(folder, 'masks'), faults);
  if (images.size === 0) throw new InputError(`${imageFolder} has no images`);
  for (const [stem, path] of masks) if (!images.has(stem)) faults.add(`${path} has no image of its name`);
  const pairs = await faults.survey([...images], async ([stem, imagePath]): Promise<Pair> => {
    const maskPath = masks.get(stem);
    if (maskPath === undefined) throw new InputError(`${imagePath} has no mask of its name`);
    const mask = await inspectImage(maskPath);
    return { mask, image: await inspectImage(imagePath, mask), ...(await coloursIn(maskPath)) };
  });
  faults.throwIfAny();

  const colours = classColours(folder, pairs);
  const values = new Map(colours.map((colour, label) => [colour, 1 + label]));
  return {
    classes: colours.map(nameOf),
    length: pairs.length,
    async load(index) {
      const pair = pairs[index] as Pair;
      const [pixels, rgb] = await Promise.all([
        readSquare(pair.image, size, 'linear'),
        readSquare(pair.mask, size, 'nearest'),
      ]);
      const mask = new Uint8Array(size * size).map((_, pixel) => values.get(colourAt(rgb, pixel)) ?? 0);
      return { size, pixels, objects: [], mask };
    },
  };
}
