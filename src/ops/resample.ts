// What pooling and resizing share. Both are separable, so a volume takes one pass over its planes and one across them.
import { needsGrad, type Rule, record } from '../autograd/graph.js';
import { arranged } from '../core/arrange.js';
import type { FloatType } from '../core/dtype.js';
import { Layout, product, replaced, type Shape, withDimLast } from '../core/layout.js';
import { type AnyTensor, empty, type Tensor } from '../core/tensor.js';
import type { FamilyScalars } from '../launch/families.js';
import { launch } from '../launch/launch.js';

type Geometry = FamilyScalars<'resample'>;
export type ResampleAxis = Partial<Geometry['height']> & { input: number; output: number };

const unitAxis = {
  input: 1,
  output: 1,
  kernel: 1,
  stride: 1,
  padBefore: 0,
  padAfter: 0,
  scale: 0,
  alignCorners: false,
  countsPadding: true,
};

const resampleRule: Rule<{ geometry: Geometry; winners?: AnyTensor }> = (gradient, saved, [want]) => {
  if (want === undefined) return [];
  const order = withDimLast(gradient.ndim, 1);
  const upstream = arranged(gradient, gradient.dtype, order);
  const out = empty(Layout.dense(want.shape, order), want.dtype, want.device);
  if (out.numel > 0)
    launch('resample', { ...saved.geometry, backward: true }, { source: upstream, savedWinners: saved.winners, out });
  return [out];
};

const takesMaximum = (kind: Geometry['kind']): boolean => kind === 'max' || kind === 'adaptiveMax';

function recordPass(x: Tensor, geometry: Geometry, shape: Shape, dtype: FloatType): Tensor {
  const order = withDimLast(x.ndim, 1);
  const input = arranged(x, x.dtype, order);
  const output = empty(Layout.dense(shape, order), dtype, x.device);
  const winnerType = geometry.height.kernel * geometry.width.kernel > 256 ? 'int32' : 'uint8';
  const winners = takesMaximum(geometry.kind) && needsGrad(x) ? empty(output.layout, winnerType, x.device) : undefined;
  if (output.numel > 0) launch('resample', geometry, { source: input, out: output, winners });
  return record(output, [x], resampleRule, { geometry, winners });
}

/** Large windows that overlap, as in spatial pyramid pooling, take far fewer taps one axis at a time. */
const isQuickerByAxes = (height: Geometry['height'], width: Geometry['width']): boolean =>
  height.kernel * width.kernel > 2 * (height.stride * width.kernel + height.kernel);

/** Resamples [N, C, ...] along its one to three axes. */
export function resample(kind: Geometry['kind'], x: Tensor, axes: readonly ResampleAxis[]): Tensor {
  const [batch, channels] = [x.size(0), x.size(1)];
  const [depth, height = unitAxis, width = unitAxis] = [-3, -2, -1].map((side) => {
    const axis = axes.at(side);
    return axis && { ...unitAxis, ...axis };
  });
  const shape = [batch, channels, ...axes.map(({ output }) => output)];
  const planar = { kind, backward: false, batch: batch * (depth?.input ?? 1), channels, height, width };
  if (depth === undefined && kind === 'max' && axes.length === 2 && isQuickerByAxes(height, width)) {
    // Rows first, so that the first of equals in row-major order still wins. Gradients add up in between.
    const alongRows = { ...planar, height: { ...unitAxis, input: height.input, output: height.input } };
    const rows = recordPass(x, alongRows, replaced(shape, 2, height.input), needsGrad(x) ? 'float32' : x.dtype);
    return recordPass(
      rows,
      { ...planar, width: { ...unitAxis, input: width.output, output: width.output } },
      shape,
      x.dtype,
    );
  }
  if (depth === undefined) return recordPass(x, planar, shape, x.dtype);
  const onlySelects = takesMaximum(kind) || kind === 'nearest' || kind === 'nearestExact';
  const planes = recordPass(x, planar, replaced(shape, 2, depth.input), onlySelects ? x.dtype : 'float32');
  const planeSize = product(replaced(shape, 2).slice(1));
  return recordPass(planes, { ...planar, batch, channels: planeSize, height: depth, width: unitAxis }, shape, x.dtype);
}
