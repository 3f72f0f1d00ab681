// Pascal VOC: an XML file for each image, in Annotations/ or beside it.
import { dirname, join } from 'node:path';
import { InputError } from '../errors.js';
import { loadXmlParser } from '../peers.js';
import type { Box } from './dataset.js';
import { checkImages, type Source, sizeIfGiven, type WrittenImage } from './entries.js';
import { findFile, isImage, listFiles, splitFolderOf, splitFoldersOf, stemOf, withoutExtension } from './files.js';
import type { Findings } from './findings.js';
import { type Fields, isFields, naturalOrder, numberOf, readLines, readText } from './text.js';

interface Annotation {
  file: string;
  fields: Fields;
  objects: Fields[];
}

const listOf = (value: unknown): Fields[] => [value].flat().filter(isFields);
const nameOf = (object: Fields): string => (typeof object.name === 'string' ? object.name.normalize() : '');

async function readAnnotation(root: string, file: string): Promise<Annotation> {
  const { XMLParser, XMLValidator } = await loadXmlParser();
  const path = join(root, file);
  const text = (await readText(path)).trimStart();
  const verdict = XMLValidator.validate(text);
  if (verdict !== true) throw new InputError(`${path} is not XML: on line ${verdict.err.line}, ${verdict.err.msg}`);
  const { annotation }: Fields = new XMLParser({ parseTagValue: false, htmlEntities: true }).parse(text);
  if (!isFields(annotation)) throw new InputError(`${path} is not in the Pascal VOC format: it has no <annotation>`);
  return { file, fields: annotation, objects: listOf(annotation.object) };
}

/** The lists in ImageSets/<task>/, by split. Those of one class, as `cat_train.txt`, are left out. */
export function imageSetsIn(files: readonly string[], task: string): Map<string, string> {
  const lists = files.filter((file) => file.endsWith('.txt') && dirname(file).endsWith(`ImageSets/${task}`));
  const names = new Set(lists.map(stemOf));
  return new Map(
    lists.filter((file) => !names.has(stemOf(file).replace(/^.*_|.*/, ''))).map((file) => [stemOf(file), file]),
  );
}

/** The items that a list of ImageSets names, in its order. */
export async function namedIn<Item>(
  list: string,
  items: ReadonlyMap<string, Item>,
  findings: Findings,
): Promise<Item[]> {
  return [...new Set(await readLines(list))].flatMap((line) => {
    const item = items.get(line.normalize()) ?? items.get(stemOf(line.replaceAll('\\', '/')));
    if (item === undefined) findings.fault(`${list} names ${line}, which has no labels`);
    return item === undefined ? [] : [item];
  });
}

const keyOf = (file: string): string =>
  withoutExtension(file).replace(/(^|\/)(Annotations|JPEGImages|images)\//i, '$1');

function writtenImage(
  root: string,
  { file, fields, objects }: Annotation,
  path: string,
  classes: string[],
  findings: Findings,
): WrittenImage {
  const boxes = objects.flatMap((object, position) => {
    const [corners = {}] = listOf(object.bndbox);
    const written = [corners.xmin, corners.ymin, corners.xmax, corners.ymax];
    const describe = (): string => `object ${position + 1} of ${join(root, file)}, at ${written.join(' ')},`;
    const box = written.map(numberOf) as unknown as Box;
    const label = classes.indexOf(nameOf(object));
    if (label < 0) findings.fault(`${describe()} has no name`);
    else if (!box.every(Number.isFinite)) findings.fault(`${describe()} lacks a number for xmin, ymin, xmax or ymax`);
    else {
      const rotation = listOf(listOf(object.attributes)[0]?.attribute).find(({ name }) => name === 'rotation')?.value;
      return [
        { box, label, crowd: /^(1|true)$/i.test(String(object.difficult)), rotation: numberOf(rotation), describe },
      ];
    }
    return [];
  });
  const [size = {}] = listOf(fields.size);
  return { id: stemOf(file), path, size: sizeIfGiven(numberOf(size.width), numberOf(size.height)), boxes };
}

export function vocFolder(root: string, files: readonly string[], imageFolder?: string): Source | undefined {
  const documents = files.filter((file) => /\.xml$/i.test(file)).sort(naturalOrder);
  if (documents.length === 0) return undefined;
  const lists = imageSetsIn(files, 'Main');
  return {
    splits: lists.size > 0 ? [...lists.keys()] : splitFoldersOf(documents),
    async read(split, findings) {
      // All are read whatever the split, so that every split has the same classes.
      const all = await findings.survey(documents, (file) => readAnnotation(root, file));
      const classes = [...new Set(all.flatMap(({ objects }) => objects.map(nameOf)))]
        .filter(Boolean)
        .sort(naturalOrder);
      const list = split && lists.get(split);
      const chosen = list
        ? await namedIn(join(root, list), new Map(all.map((each) => [stemOf(each.file), each])), findings)
        : all.filter(({ file }) => split === undefined || splitFolderOf(file) === split);

      const folder = imageFolder ?? root;
      const photos = (imageFolder === undefined ? files : await listFiles(imageFolder)).filter(isImage);
      const byKey = new Map(photos.map((file) => [keyOf(file), join(folder, file)]));
      const folders = [...new Set(photos.map((file) => join(folder, dirname(file))))];
      const images = chosen.flatMap((annotation) => {
        // Files are often renamed after they were labelled, so the name inside comes last.
        const { file, fields } = annotation;
        const path =
          byKey.get(keyOf(file)) ??
          byKey.get(stemOf(file)) ??
          (fields.filename ? findFile(String(fields.filename), folders) : undefined);
        if (path === undefined) findings.fault(`${join(root, file)} has no image of its name in ${folder}`);
        return path === undefined ? [] : [writtenImage(root, annotation, path, classes, findings)];
      });
      return { classes, entries: await checkImages(images, findings) };
    },
  };
}
