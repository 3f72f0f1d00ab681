import { IGNORED, type Sample } from '../data/dataset.js';
import { InputError } from '../errors.js';
import { average, type Metric } from './metric.js';

/** IoU and Dice of each class's pixels in all samples. The means leave out the background, and classes that never occur. */
export class MaskMetric implements Metric<Uint8Array> {
  readonly #intersections = new Float64Array(256);
  readonly #unions = new Float64Array(256);

  add({ mask }: Pick<Sample, 'mask'>, prediction: Uint8Array): void {
    if (mask?.length !== prediction.length)
      throw new InputError(`expected a sample with a mask of ${prediction.length} pixels, as predicted`);
    const count = (tally: Float64Array, value: number): void => {
      tally[value] = (tally[value] as number) + 1;
    };
    mask.forEach((actual, pixel) => {
      if (actual === IGNORED) return;
      count(this.#unions, actual);
      count(prediction[pixel] === actual ? this.#intersections : this.#unions, prediction[pixel] as number);
    });
  }

  byClass(): Map<number, { IoU: number; Dice: number }> {
    const present = [...this.#unions.entries()].filter(([value, union]) => value > 0 && union > 0);
    return new Map(
      present.map(([value, union]) => {
        const shared = this.#intersections[value] as number;
        return [value - 1, { IoU: shared / union, Dice: (2 * shared) / (shared + union) }];
      }),
    );
  }

  scores(): { IoU: number; Dice: number } {
    const classes = [...this.byClass().values()];
    return { IoU: average(classes.map(({ IoU }) => IoU)), Dice: average(classes.map(({ Dice }) => Dice)) };
  }
}
