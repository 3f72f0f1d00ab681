export type Padding = number | number[] | 'valid' | 'same';

/** `[before, after]` along axis 0 (height) or 1 (width), for a window that covers `span` pixels. */
export function margins(padding: Padding, axis: number, size: number, span: number, stride: number): number[] {
  if (padding === 'valid') return [0, 0];
  if (padding === 'same') {
    const both = Math.max((Math.ceil(size / stride) - 1) * stride + span - size, 0);
    return [Math.floor(both / 2), Math.ceil(both / 2)];
  }
  if (typeof padding === 'number') return [padding, padding];
  return padding.length === 2 ? [padding[axis], padding[axis]] : padding.slice(2 * axis, 2 * axis + 2);
}
