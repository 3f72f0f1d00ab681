export type Padding = number | number[] | 'valid' | 'same';

/** `[before, after]` along one of `axes`, for a window that covers `span` pixels. */
export function margins(
  padding: Padding,
  [axis, axes]: number[],
  size: number,
  span: number,
  stride: number,
): number[] {
  if (padding === 'valid') return [0, 0];
  if (padding === 'same') {
    const both = Math.max((Math.ceil(size / stride) - 1) * stride + span - size, 0);
    return [Math.floor(both / 2), Math.ceil(both / 2)];
  }
  if (typeof padding === 'number') return [padding, padding];
  return padding.length === axes ? [padding[axis], padding[axis]] : padding.slice(2 * axis, 2 * axis + 2);
}
