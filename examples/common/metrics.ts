import { areaOf, type LabelledBox, overlapOf, type Sample } from './dataset.js';

export interface Detection extends LabelledBox {
  score: number;
}

/** Adds up a score over held-out samples. */
export interface Metric<Prediction> {
  add(sample: Sample, prediction: Prediction): void;
  /** By name, the main one first. NaN if no sample held anything. */
  scores(): Record<string, number>;
}

const average = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

// COCO's: ten IoU thresholds from 0.5 to 0.95, and 101 levels of recall.
const THRESHOLDS = Array.from({ length: 10 }, (_, index) => 0.5 + index * ((0.95 - 0.5) / 9));
const RECALLS = Array.from({ length: 101 }, (_, index) => index * 0.01);
const MOST_DETECTIONS = 100;

type Verdict = 'right' | 'wrong' | 'ignored';

/** Gives each detection, best first, the free object that it overlaps most. */
function judge(detections: Detection[], objects: LabelledBox[], threshold: number): Verdict[] {
  const free = new Set(objects.filter(({ crowd }) => !crowd));
  return detections.map(({ box }) => {
    let [best, bestIou]: [LabelledBox | undefined, number] = [undefined, threshold];
    for (const object of free) {
      const overlap = overlapOf(box, object.box);
      const iou = overlap / (areaOf(box) + areaOf(object.box) - overlap);
      if (iou >= bestIou) [best, bestIou] = [object, iou];
    }
    if (best !== undefined && free.delete(best)) return 'right';
    return objects.some((each) => each.crowd && overlapOf(box, each.box) / areaOf(box) >= threshold)
      ? 'ignored'
      : 'wrong';
  });
}

/** The mean, over the levels of recall, of the best precision at that recall or beyond. */
function averagePrecision(verdicts: Verdict[], objects: number): number {
  const precisions: number[] = [];
  for (const [rank, verdict] of verdicts.filter((each) => each !== 'ignored').entries()) {
    if (verdict === 'right') precisions.push((precisions.length + 1) / (rank + 1));
  }
  let [best, found] = [0, precisions.length];
  return average(
    RECALLS.toReversed().map((recall) => {
      for (; found > 0 && found / objects >= recall; found--) best = Math.max(best, precisions[found - 1] as number);
      return best;
    }),
  );
}

const bestFirst = (a: { score: number }, b: { score: number }): number => b.score - a.score;

/** Mean average precision as COCO defines it, over the classes that have an object. */
export class MeanAveragePrecision implements Metric<Detection[]> {
  readonly #classes = new Map<number, { objects: number; judged: { score: number; verdicts: Verdict[] }[] }>();

  add({ objects }: Pick<Sample, 'objects'>, detections: Detection[]): void {
    for (const label of new Set([...objects, ...detections].map((each) => each.label))) {
      const truth = objects.filter((each) => each.label === label);
      const found = detections
        .filter((each) => each.label === label)
        .sort(bestFirst)
        .slice(0, MOST_DETECTIONS);
      const byThreshold = THRESHOLDS.map((threshold) => judge(found, truth, threshold));
      const tally = this.#classes.get(label) ?? { objects: 0, judged: [] };
      this.#classes.set(label, tally);
      tally.objects += truth.filter(({ crowd }) => !crowd).length;
      tally.judged.push(
        ...found.map(({ score }, at) => ({ score, verdicts: byThreshold.map((all) => all[at] as Verdict) })),
      );
    }
  }

  scores(): Record<string, number> {
    const present = [...this.#classes.values()].filter(({ objects }) => objects > 0);
    for (const { judged } of present) judged.sort(bestFirst);
    const means = THRESHOLDS.map((_, at) =>
      average(
        present.map(({ objects, judged }) =>
          averagePrecision(
            judged.map(({ verdicts }) => verdicts[at] as Verdict),
            objects,
          ),
        ),
      ),
    );
    return { 'mAP@0.5': means[0] as number, 'mAP@0.5:0.95': average(means) };
  }
}

/** Intersection over union of each class's pixels in all samples, averaged over the classes but the background. */
export class MeanIou implements Metric<Uint8Array> {
  readonly #intersections = new Float64Array(256);
  readonly #unions = new Float64Array(256);

  add(sample: Pick<Sample, 'mask'>, prediction: Uint8Array): void {
    const count = (tally: Float64Array, value: number) => {
      tally[value] = (tally[value] as number) + 1;
    };
    prediction.forEach((predicted, pixel) => {
      const actual = sample.mask?.[pixel] ?? 0;
      count(this.#unions, actual);
      count(predicted === actual ? this.#intersections : this.#unions, predicted);
    });
  }

  scores(): Record<string, number> {
    const ious = Array.from(this.#unions, (union, value) => (this.#intersections[value] as number) / union);
    return { IoU: average(ious.slice(1).filter((iou) => !Number.isNaN(iou))) };
  }
}
