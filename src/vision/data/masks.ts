// A folder of images and a folder of masks, whose files pair up by name.
import { basename, join } from 'node:path';
import { InputError } from '../errors.js';
import { IGNORED, type Size } from './dataset.js';
import type { Entry, Source } from './entries.js';
import { isImage, listFiles, splitFolderOf, splitFoldersOf, stemOf, withoutExtension } from './files.js';
import type { Findings } from './findings.js';
import { inspectImage } from './images.js';
import { checkMaskFormat, readMaskPixels } from './mask-files.js';
import { isLabelledAsStored, isOrientationOpen, uprightMask } from './orientation.js';
import { imageSetsIn, namedIn } from './voc.js';

const MOST_CLASSES = 254;
const IMAGE_FOLDER = /(^|\/)(images|JPEGImages)\//i;
const MASK_FOLDERS = ['masks', 'SegmentationClass', 'labels', 'annotations'].map(
  (name) => new RegExp(`(^|/)${name}/`, 'i'),
);
const [GREY_STEP, WHITE] = [0x010101, 0xffffff];
/** Levels under this are class numbers, beside which 255 is void. Levels that are spread for the eye start higher. */
const LEAST_SPREAD_LEVEL = 50;

interface Mask {
  path: string;
  size: Size;
  palette?: number[];
  values: Set<number>;
  /** Those that fill a square of 2×2 pixels. */
  solid: Set<number>;
  /** With a palette: the count of pixels at index 0, less that of the other black ones. */
  leadOfIndexZero: number;
}

const isGrey = (colour: number): boolean => colour % GREY_STEP === 0;
/** A grey is named by its level. */
const nameOf = (colour: number): string =>
  isGrey(colour) ? String(colour & 0xff) : `#${colour.toString(16).padStart(6, '0')}`;

async function surveyMask(path: string, asIndices: boolean): Promise<Mask> {
  const { size, values: pixels, palette } = await readMaskPixels(path, asIndices);
  const [values, solid] = [new Set<number>(), new Set<number>()];
  for (let pixel = 0, settled = -1; pixel < pixels.length; pixel++) {
    const [value, below] = [pixels[pixel] as number, pixel + size[0]];
    if (value === settled) continue;
    values.add(value);
    if (value === pixels[pixel - 1] && value === pixels[below] && value === pixels[below - 1]) solid.add(value);
    if (solid.has(value)) settled = value;
    if (values.size > MOST_CLASSES + 2) throw new InputError(`${path} has over ${MOST_CLASSES} colours, so is no mask`);
  }
  const leadOfIndexZero = palette
    ? pixels.reduce((lead, index) => lead + (index === 0 ? 1 : palette[index] ? 0 : -1), 0)
    : 0;
  return { path, size, palette, values, solid, leadOfIndexZero };
}

/** Each index's colour, unless they differ between files, as after a PNG optimiser. */
function commonPalette(masks: readonly Mask[]): Map<number, number> | undefined {
  const colours = new Map<number, number>();
  for (const { values, palette } of masks) {
    for (const index of values) {
      const colour = palette?.[index] ?? 0;
      if ((colours.get(index) ?? colour) !== colour) return undefined;
      colours.set(index, colour);
    }
  }
  return colours;
}

async function surveyMasks(paths: readonly string[], findings: Findings) {
  const formats = await findings.survey(paths, async (path) => ({ path, hasPalette: await checkMaskFormat(path) }));
  const read = (asIndices: boolean) => findings.survey(formats, ({ path }) => surveyMask(path, asIndices));
  const indexed = formats.every(({ hasPalette }) => hasPalette) ? await read(true) : undefined;
  const palette = indexed && commonPalette(indexed);
  // A quantiser numbers the colours as it likes, which shows when black is another index and outweighs index 0.
  if (indexed && palette && indexed.reduce((lead, mask) => lead + mask.leadOfIndexZero, 0) >= 0)
    return { palette, masks: indexed };
  if (indexed) {
    const reason = palette ? "more black than their palette's index 0" : 'palettes that differ';
    findings.warn(`has masks with ${reason}, so colours are the classes, and not indices`, paths[0] as string);
  }
  return { palette: undefined, masks: await read(false) };
}

/** The classes' names, and what each value in the files becomes. */
function classesOf(masks: readonly Mask[], palette: Map<number, number> | undefined, findings: Findings) {
  const found = [...new Set(masks.flatMap(({ values }) => [...values]))]
    .filter((value) => value !== 0)
    .sort((a, b) => a - b);
  const isSolid = (value: number): boolean => masks.some(({ solid }) => solid.has(value));
  const colourOf = (value: number): number => palette?.get(value) ?? value;
  const exampleOf = (value: number): string =>
    `${nameOf(colourOf(value))}, as in ${masks.find(({ values }) => values.has(value))?.path}`;
  const highest = palette ? IGNORED : WHITE;
  const others = found.filter((value) => value !== highest);
  const isSmoothed = isSolid(highest) && others.length > 2 && !others.some(isSolid);
  const hasVoid = palette
    ? others.length > 0
    : others.every(isGrey) && (others[0] ?? WHITE) < LEAST_SPREAD_LEVEL * GREY_STEP && !isSmoothed;
  const values = hasVoid ? others : found;
  if (values.length === 0)
    throw new InputError(`Every mask in ${findings.source} is black, so there is nothing to learn`);
  if (values.length > MOST_CLASSES)
    throw new InputError(
      `The masks in ${findings.source} have ${values.length} colours; at most ${MOST_CLASSES} are classes`,
    );
  for (const value of values) {
    if (!isSolid(value))
      findings.warn(
        'has classes that are nowhere 2 pixels wide, so its masks may have been smoothed or compressed',
        exampleOf(value),
      );
    if (colourOf(value) === 0)
      findings.warn("has a black class, since the palette's index 0 is the background", exampleOf(value));
  }
  const names = values.map((value) => nameOf(colourOf(value)));
  return {
    classes: new Set(names).size === names.length ? names : values.map(String),
    meanings: new Map([[highest, IGNORED], ...values.map((value, label) => [value, 1 + label] as const)]),
  };
}

/** By their path without the kind's folder, the extension or a last `_mask`. */
function byName(root: string, files: readonly string[], folder: RegExp, findings: Findings): Map<string, string> {
  const paths = new Map<string, string>();
  for (const file of files) {
    const name = withoutExtension(file)
      .replace(folder, '$1')
      .replace(/_mask$/, '');
    if (paths.has(name)) findings.fault(`${paths.get(name)} and ${join(root, file)} share a name`);
    paths.set(name, join(root, file));
  }
  return paths;
}

export function maskFolder(root: string, files: readonly string[], imageFolder?: string): Source | undefined {
  const pictures = files.filter(isImage);
  const folder = MASK_FOLDERS.find((pattern) => pictures.some((file) => pattern.test(file)));
  if (folder === undefined) return undefined;
  const [maskFiles, lists] = [pictures.filter((file) => folder.test(file)), imageSetsIn(files, 'Segmentation')];
  return {
    splits: lists.size > 0 ? [...lists.keys()] : splitFoldersOf(maskFiles),
    async read(split, findings) {
      const photos =
        imageFolder === undefined
          ? pictures.filter((file) => IMAGE_FOLDER.test(file) && !folder.test(file))
          : (await listFiles(imageFolder)).filter(isImage);
      const [images, maskPaths] = [
        byName(imageFolder ?? root, photos, IMAGE_FOLDER, findings),
        byName(root, maskFiles, folder, findings),
      ];
      if (images.size === 0) throw new InputError(`${imageFolder ?? join(root, 'images')} has no images`);
      for (const [name, path] of maskPaths) if (!images.has(name)) findings.fault(`${path} has no image of its name`);
      const isInSplit = (name: string): boolean =>
        split === undefined || lists.size > 0 || splitFolderOf(name) === split;
      // VOC itself has masks for only some of its images.
      for (const [name, path] of lists.size > 0 ? [] : images)
        if (isInSplit(name) && !maskPaths.has(name)) findings.fault(`${path} has no mask of its name`);

      // All are read whatever the split, so that every split has the same classes.
      const { masks, palette } = await surveyMasks([...maskPaths.values()], findings);
      const byPath = new Map(masks.map((mask) => [mask.path, mask]));
      const names = [...images.keys()].filter((name) => isInSplit(name) && byPath.has(maskPaths.get(name) ?? ''));
      const list = split && lists.get(split);
      const chosen = list
        ? await namedIn(join(root, list), new Map(names.map((name) => [basename(name), name])), findings)
        : names;
      const pairs = await findings.survey(chosen, async (name) => {
        const [mask, file] = [
          byPath.get(maskPaths.get(name) as string) as Mask,
          await inspectImage(images.get(name) as string, findings),
        ];
        if (isOrientationOpen(file, mask.size))
          findings.warn(
            'has photos that an EXIF tag turns, whose masks are taken to be for the turned photo',
            file.path,
          );
        return { mask, file, isStored: isLabelledAsStored(file, mask.size) };
      });
      findings.throwIfFaulty();

      const { classes, meanings } = classesOf(masks, palette, findings);
      const entries = pairs.map(
        ({ mask, file, isStored }): Entry => ({
          id: stemOf(file.path),
          file,
          objects: [],
          async readMask() {
            const { values } = await readMaskPixels(mask.path, palette !== undefined);
            const labels = new Uint8Array(values.length);
            for (let pixel = 0; pixel < values.length; pixel++) {
              const value = values[pixel] as number;
              labels[pixel] = value === values[pixel - 1] ? (labels[pixel - 1] as number) : (meanings.get(value) ?? 0);
            }
            return isStored ? uprightMask(labels, file) : labels;
          },
        }),
      );
      return { classes, entries };
    },
  };
}
