// COCO's evaluation of boxes, as pycocotools defines it.
import { writeFile } from 'node:fs/promises';
import { areaOf, type Dataset, type Detection, type OriginalLabels, overlapOf, type Sample } from '../data/dataset.js';
import { average, type Metric } from './metric.js';

const THRESHOLDS = Array.from({ length: 10 }, (_, index) => 0.5 + index * ((0.95 - 0.5) / 9));
const RECALLS = Array.from({ length: 101 }, (_, index) => index * 0.01);
const MOST_DETECTIONS = 100;

/** All objects; then small, medium and large ones. */
const AREAS = [
  [0, 1e10],
  [0, 32 ** 2],
  [32 ** 2, 96 ** 2],
  [96 ** 2, 1e10],
] as const;
const [ALL, SMALL, MEDIUM, LARGE] = [0, 1, 2, 3];

const [WRONG, RIGHT, IGNORED] = [0, 1, 2];

interface Judged {
  score: number;
  /** Among its image's detections of its class. */
  rank: number;
  /** For each range of areas, at each threshold. */
  verdicts: Uint8Array;
}

interface Tally {
  /** For each range of areas. */
  objects: number[];
  judged: Judged[];
}

type Truth = OriginalLabels['objects'];

/** Gives each detection, best first, the free object that it overlaps most, or failing that an ignored one. */
function judge(ious: number[][], truth: Truth, isIgnored: boolean[], threshold: number): (number | undefined)[] {
  const isTaken = truth.map(() => false);
  return ious.map((row) => {
    for (const amongIgnored of [false, true]) {
      let [best, bestIou] = [-1, threshold];
      row.forEach((iou, object) => {
        if (isIgnored[object] === amongIgnored && !isTaken[object] && iou >= bestIou) [best, bestIou] = [object, iou];
      });
      if (best < 0) continue;
      isTaken[best] = !truth[best]?.crowd;
      return amongIgnored ? IGNORED : RIGHT;
    }
    return undefined;
  });
}

function addImage(tally: Tally, truth: Truth, found: readonly Detection[]): void {
  const ious = found.map(({ box }) =>
    truth.map((object) => {
      const overlap = overlapOf(box, object.box);
      return overlap / (areaOf(box) + (object.crowd ? 0 : areaOf(object.box) - overlap));
    }),
  );
  const judged = found.map(({ score }, rank) => ({
    score,
    rank,
    verdicts: new Uint8Array(AREAS.length * THRESHOLDS.length),
  }));
  for (const [range, [least, most]] of AREAS.entries()) {
    const isOutside = (area: number): boolean => area < least || area > most;
    const isIgnored = truth.map(({ crowd = false, area, box }) => crowd || isOutside(area ?? areaOf(box)));
    tally.objects[range] = (tally.objects[range] ?? 0) + isIgnored.filter((each) => !each).length;
    for (const [step, threshold] of THRESHOLDS.entries()) {
      judge(ious, truth, isIgnored, threshold).forEach((verdict, rank) => {
        const unmatched = isOutside(areaOf((found[rank] as Detection).box)) ? IGNORED : WRONG;
        (judged[rank] as Judged).verdicts[range * THRESHOLDS.length + step] = verdict ?? unmatched;
      });
    }
  }
  tally.judged.push(...judged);
}

/** The precision is the mean, over the levels of recall, of the best at that recall or beyond. */
function curveOf(
  { objects, judged }: Tally,
  range: number,
  step: number,
  most: number,
): { precision: number; recall: number } {
  const count = objects[range] ?? 0;
  const precisions: number[] = [];
  let counted = 0;
  for (const { rank, verdicts } of judged) {
    const verdict = verdicts[range * THRESHOLDS.length + step];
    if (rank < most && verdict !== IGNORED) counted++;
    if (rank < most && verdict === RIGHT) precisions.push((precisions.length + 1) / counted);
  }
  let [best, found] = [0, precisions.length];
  const atEachRecall = RECALLS.toReversed().map((recall) => {
    for (; found > 0 && found / count >= recall; found--) best = Math.max(best, precisions[found - 1] as number);
    return best;
  });
  return { precision: count > 0 ? average(atEachRecall) : Number.NaN, recall: precisions.length / count };
}

const bestFirst = (a: { score: number }, b: { score: number }): number => b.score - a.score;

function figuresOf(tallies: readonly Tally[]): CocoScores {
  for (const { judged } of tallies) judged.sort(bestFirst);
  const mean = (
    figure: 'precision' | 'recall',
    range: number,
    most = MOST_DETECTIONS,
    steps = [...THRESHOLDS.keys()],
  ): number => average(tallies.flatMap((tally) => steps.map((step) => curveOf(tally, range, step, most)[figure])));
  return {
    'mAP@0.5': mean('precision', ALL, MOST_DETECTIONS, [0]),
    'mAP@0.5:0.95': mean('precision', ALL),
    'mAP@0.75': mean('precision', ALL, MOST_DETECTIONS, [5]),
    'mAP small': mean('precision', SMALL),
    'mAP medium': mean('precision', MEDIUM),
    'mAP large': mean('precision', LARGE),
    'AR@1': mean('recall', ALL, 1),
    'AR@10': mean('recall', ALL, 10),
    'AR@100': mean('recall', ALL),
    'AR small': mean('recall', SMALL),
    'AR medium': mean('recall', MEDIUM),
    'AR large': mean('recall', LARGE),
  };
}

/** NaN where there is no object, for which pycocotools prints -1. */
export type CocoScores = Record<
  `mAP@${'0.5' | '0.5:0.95' | '0.75'}` | `AR@${1 | 10 | 100}` | `${'mAP' | 'AR'} ${'small' | 'medium' | 'large'}`,
  number
>;

/** A number that was too large for JavaScript goes back to being one. */
const idText = (id: number | string): string =>
  /^[1-9]\d+$/.test(`${id}`) && !Number.isSafeInteger(+id) ? `${id}` : JSON.stringify(id);

/** COCO's twelve figures, in the coordinates of the label files. */
export class CocoMetric implements Metric<Detection[]> {
  readonly #tallies = new Map<number, Tally>();
  readonly #images: { id: Sample['id']; detections: Detection[] }[] = [];

  add(
    { id = this.#images.length, objects, original }: Pick<Sample, 'objects' | 'original'> & Partial<Sample>,
    predicted: readonly Detection[],
  ): void {
    const truth = original?.objects ?? objects;
    const detections = predicted
      .map((each) => ({ ...each, box: original?.place(each.box) ?? each.box }))
      .sort(bestFirst);
    this.#images.push({ id, detections });
    for (const label of new Set([...truth, ...detections].map((each) => each.label))) {
      const tally = this.#tallies.get(label) ?? { objects: [], judged: [] };
      this.#tallies.set(label, tally);
      const isOwn = (each: { label: number }): boolean => each.label === label;
      addImage(tally, truth.filter(isOwn), detections.filter(isOwn).slice(0, MOST_DETECTIONS));
    }
  }

  scores(): CocoScores {
    return figuresOf([...this.#tallies.values()]);
  }

  byClass(): Map<number, CocoScores> {
    return new Map([...this.#tallies].sort(([a], [b]) => a - b).map(([label, tally]) => [label, figuresOf([tally])]));
  }

  /** Writes the detections for pycocotools' `loadRes`. A class that has no id in the data set is its label plus 1. */
  async writeResults(path: string, { categoryIds }: Pick<Dataset, 'categoryIds'>): Promise<void> {
    const images = this.#images.filter(({ detections }) => detections.length > 0);
    function* pieces(): Generator<string> {
      for (const [index, { id, detections }] of images.entries()) {
        const lines = detections.map(({ box: [left, top, right, bottom], label, score }) => {
          const ids = `"image_id":${idText(id)},"category_id":${idText(categoryIds?.[label] ?? label + 1)}`;
          return `{${ids},"bbox":${JSON.stringify([left, top, right - left, bottom - top])},"score":${score}}`;
        });
        yield `${index === 0 ? '[' : ','}\n${lines.join(',\n')}`;
      }
      yield images.length > 0 ? '\n]\n' : '[]\n';
    }
    await writeFile(path, pieces());
  }
}
