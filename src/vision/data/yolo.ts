// YOLO: a text file for each image, in labels/ or beside it, with a line for each object in fractions of the image.
import { existsSync, statSync } from 'node:fs';
import { dirname, join, parse, resolve } from 'node:path';
import { InputError, messageOf } from '../errors.js';
import { loadYamlParser } from '../peers.js';
import type { Box } from './dataset.js';
import { checkImages, type Source, type WrittenBox, type WrittenImage } from './entries.js';
import { findFile, isImage, listFiles, splitFolderOf, splitFoldersOf, stemOf, withoutExtension } from './files.js';
import type { Findings } from './findings.js';
import { type Fields, isFields, linesOf, numberOf, readLines, readText } from './text.js';

const SPLITS = ['train', 'val', 'valid', 'test'];
const NAMES_FILE = /(^|\/)(classes\.txt|[^/]*\.names|_darknet\.labels)$/;
/** Coordinates a little outside come from rounding, and from boxes that cross the edge. */
const LARGEST_FRACTION = 2;
const MOST_CLASSES = 100_000;

async function readSettings(path: string): Promise<Fields> {
  const [{ parse: parseYaml }, text] = [await loadYamlParser(), await readText(path)];
  try {
    // Every value stays text, since a class may well be called 007 or no.
    const settings: unknown = parseYaml(text, { schema: 'failsafe', logLevel: 'error' });
    return isFields(settings) ? settings : {};
  } catch (error) {
    throw new InputError(`${path} cannot be read as YAML: ${messageOf(error).split('\n')[0]}`);
  }
}

function namesIn({ names, nc }: Fields, path: string): string[] {
  if (!isFields(names)) throw new InputError(`${path} should list its classes under 'names'`);
  const keys = Object.keys(names);
  if (keys.some((key, label) => key !== String(label)))
    throw new InputError(
      `${path} should number its classes from 0 with no gaps, but has ${keys.slice(0, 9).join(', ')}`,
    );
  if (nc !== undefined && numberOf(nc) !== keys.length)
    throw new InputError(`${path} has ${keys.length} names, but its nc is ${nc}`);
  return Object.values(names).map(String);
}

/** The images in a folder, or in a list of paths, that was named on another machine. */
async function imagesAt(written: string, folders: string[], findings: Findings): Promise<string[]> {
  const path = findFile(written, folders);
  if (path === undefined) throw new InputError(`${findings.source} names ${written}, which is not in ${folders[0]}`);
  if (statSync(path).isDirectory()) return (await listFiles(path)).filter(isImage).map((file) => join(path, file));
  return (await readLines(path)).flatMap((line) => {
    const image = findFile(line, [dirname(path), ...folders]);
    if (image === undefined) findings.fault(`${path} names ${line}, which is missing`);
    return image ?? [];
  });
}

/** A centre and a size, perhaps with a confidence or keypoints after them, or else the corners of a polygon. */
function boxOf(numbers: number[], hasKeypoints: boolean): Box | undefined {
  const [x = 0, y = 0, width = 0, height = 0] = numbers;
  if (numbers.length < 4) return undefined;
  if (numbers.length <= 5 || hasKeypoints) return [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
  if (numbers.length % 2 === 1) return undefined;
  const extreme = (pick: (a: number, b: number) => number, axis: number): number =>
    numbers.filter((_, place) => place % 2 === axis).reduce((a, b) => pick(a, b));
  return [extreme(Math.min, 0), extreme(Math.min, 1), extreme(Math.max, 0), extreme(Math.max, 1)];
}

async function readBoxes(
  path: string,
  classCount: number,
  hasKeypoints: boolean,
  findings: Findings,
): Promise<WrittenBox[]> {
  return linesOf(await readText(path)).flatMap((line, index) => {
    if (line === '' || line.startsWith('#')) return [];
    const describe = (): string => `line ${index + 1} of ${path}, "${line.slice(0, 60)}",`;
    const [label = -1, ...numbers] = line.split(/\s+/).map(numberOf);
    const box = numbers.every(Number.isFinite) ? boxOf(numbers, hasKeypoints) : undefined;
    if (box === undefined || !Number.isInteger(label) || label < 0)
      findings.fault(
        `${describe()} is not a class's number and then x, y, width and height, with spaces between and decimal points`,
      );
    else if (label >= classCount)
      findings.fault(`${describe()} has class ${label}, but they go from 0 to ${classCount - 1}`);
    else if (Math.max(...box) > LARGEST_FRACTION) findings.fault(`${describe()} is not in fractions of the image`);
    else return [{ box, label, describe }];
    return [];
  });
}

function labelFileOf(image: string, root: string): string | undefined {
  const beside = join(dirname(image), `${parse(image).name}.txt`);
  const apart = beside.replace(/^(.*[\\/])(images|JPEGImages)(?=[\\/])/i, '$1labels');
  return [apart, beside, join(root, 'labels', parse(beside).base)].find(existsSync);
}

interface Layout {
  splits: string[];
  names: string[] | undefined;
  hasKeypoints?: boolean;
  imagesOf(split: string | undefined, findings: Findings): Promise<string[]>;
}

function sourceOf(
  root: string,
  { splits, names, hasKeypoints = false, imagesOf }: Layout,
  labelFiles: readonly string[],
): Source {
  return {
    splits,
    async read(split, findings) {
      const paths = [...new Set(await imagesOf(split, findings))];
      const boxesIn = (file: string) => readBoxes(file, names?.length ?? MOST_CLASSES, hasKeypoints, findings);
      const unlabelled = paths.filter((path) => labelFileOf(path, root) === undefined);
      if (paths.length > 0 && unlabelled.length === paths.length)
        throw new InputError(`${findings.source} has no label file for any of its images, such as ${paths[0]}`);
      for (const path of unlabelled) findings.warn('has images with no label file, which count as background', path);
      const images = await findings.survey(paths, async (path): Promise<WrittenImage> => {
        const file = labelFileOf(path, root);
        return { id: stemOf(path), path, boxes: file === undefined ? [] : await boxesIn(file) };
      });
      // Without names, only all the splits together tell how many classes there are.
      const others =
        names || split === undefined ? [] : await findings.survey(labelFiles, (file) => boxesIn(join(root, file)));
      const count = [...images.flatMap(({ boxes }) => boxes), ...others.flat()].reduce(
        (most, { label }) => Math.max(most, label + 1),
        0,
      );
      if (!names) findings.warn('does not name its classes, so they are numbered', 'a YAML file or classes.txt would');
      const classes = names ?? Array.from({ length: count }, (_, label) => String(label));
      return { classes, entries: await checkImages(images, findings, true) };
    },
  };
}

/** Ultralytics's data.yaml. */
export async function yoloFile(path: string, imageFolder?: string): Promise<Source> {
  const [settings, root] = [await readSettings(path), dirname(path)];
  const folders = [
    imageFolder ?? [],
    root,
    typeof settings.path === 'string' ? resolve(root, settings.path) : [],
  ].flat();
  const placesOf = (split: string): string[] => [settings[split] ?? []].flat().map(String).filter(Boolean);
  // Roboflow names all three splits, also those that it has no folder for.
  const splits = SPLITS.filter((split) => placesOf(split).some((place) => findFile(place, folders)));
  const imagesOf = async (split: string | undefined, findings: Findings): Promise<string[]> => {
    const places = (split === undefined ? (splits.length > 0 ? splits : SPLITS) : [split]).flatMap(placesOf);
    return (
      await Promise.all((places.length > 0 ? places : ['.']).map((place) => imagesAt(place, folders, findings)))
    ).flat();
  };
  return sourceOf(
    root,
    { splits, names: namesIn(settings, path), hasKeypoints: 'kpt_shape' in settings, imagesOf },
    [],
  );
}

export async function yoloFolder(
  root: string,
  files: readonly string[],
  imageFolder?: string,
): Promise<Source | undefined> {
  const photos = (imageFolder === undefined ? files : await listFiles(imageFolder)).filter(isImage);
  const stems = new Set(photos.map(stemOf));
  const labelFiles = files.filter((file) => file.endsWith('.txt') && stems.has(stemOf(file)));
  if (labelFiles.length === 0) return undefined;
  for (const file of files.filter((each) => /^([^/]*\/)?[^/]*\.ya?ml$/.test(each))) {
    if ('names' in (await readSettings(join(root, file)))) return yoloFile(join(root, file), imageFolder);
  }
  const namesFile = files.find((file) => NAMES_FILE.test(file));
  const names = namesFile === undefined ? undefined : await readLines(join(root, namesFile));
  if (names?.length === 0)
    throw new InputError(`${join(root, namesFile ?? '')} should name a class on each line, but is empty`);
  // Darknet lists each split's images in a file.
  const lists = files.filter((file) => file.endsWith('.txt') && SPLITS.includes(withoutExtension(file)));
  const imagesOf = async (split: string | undefined, findings: Findings): Promise<string[]> => {
    if (split !== undefined && lists.length > 0)
      return imagesAt(`${split}.txt`, [root, join(root, 'images')], findings);
    return photos
      .filter((file) => split === undefined || splitFolderOf(file) === split)
      .map((file) => join(imageFolder ?? root, file));
  };
  const splits = lists.length > 0 ? lists.map(stemOf) : splitFoldersOf(photos);
  return sourceOf(root, { splits, names, imagesOf }, labelFiles);
}
