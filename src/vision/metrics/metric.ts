import type { Sample } from '../data/dataset.js';

/** Adds up a score over held-out samples. */
export interface Metric<Prediction> {
  add(sample: Sample, prediction: Prediction): void;
  /** By name, the main one first, from 0 to 1. NaN if no sample held anything. */
  scores(): Record<string, number>;
  /** The same for each class, by its label. */
  byClass(): Map<number, Record<string, number>>;
}

/** Of those that are numbers. */
export function average(values: readonly number[]): number {
  const known = values.filter((value) => !Number.isNaN(value));
  return known.reduce((sum, value) => sum + value, 0) / known.length;
}
