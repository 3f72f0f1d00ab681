// Runs a 3-d convolution's passes on the 2-d kernels. The planes that a window spans are laid side by side as channels,
// so each output is still one sum in float32. That copy is made a slab of planes at a time, which bounds its memory.
import { arranged, isAligned, narrowed, permuted } from '../core/arrange.js';
import { sizeOf } from '../core/dtype.js';
import { at, Layout, type Order, product } from '../core/layout.js';
import { copyInto, mapInto } from '../core/map.js';
import { operation } from '../core/scope.js';
import { empty, type Tensor, view } from '../core/tensor.js';
import { type ConvAxis, type ConvGeometry, type PassOptions, type RunPass, runPlanarPass } from './conv-passes.js';

/** [out, kh, kw, kd, in]: a 2-d filter whose channels are those of its planes. */
export const volumeFilterOrder: Order = [0, 3, 4, 2, 1];

/** A CPU finds a small slab still in its cache, while a GPU needs a large one to fill it. */
const slabBytesFor = ({ device }: Tensor): number => (device === 'cpu' ? 2 ** 23 : 2 ** 25);

/** Each of `count` windows reads the planes `window * step + offset`, which are zeros outside the volume. */
interface Windows {
  count: number;
  step: number;
  offsets: readonly number[];
}

/** Whole samples, or some of one sample's windows. */
interface Slab {
  firstSample: number;
  samples: number;
  firstWindow: number;
  windows: number;
}

/** [samples, planes, pixels, channels] */
function asPlanes(volume: Tensor): Tensor {
  const [batch, channels, depth, ...sides] = volume.sizes as [number, number, number];
  return view(volume, Layout.dense([batch, depth, product(sides), channels]));
}

function partOf(planes: Tensor, { firstSample, samples, firstWindow, windows }: Slab): Tensor {
  return narrowed(narrowed(planes, 0, firstSample, samples), 1, firstWindow, windows);
}

/** `visit`'s temporaries are freed after each slab. */
function forEachSlab(source: Tensor, { count, offsets }: Windows, visit: (slab: Slab, isFirst: boolean) => void): void {
  const windowBytes = offsets.length * source.size(2) * source.size(3) * sizeOf(source.dtype);
  const evenShare = (total: number, most: number): number => Math.ceil(total / Math.ceil(total / Math.max(1, most)));
  const fitting = Math.floor(slabBytesFor(source) / windowBytes);
  const batch = source.size(0);
  const [samples, windows] = [evenShare(batch, Math.floor(fitting / count)), evenShare(count, fitting)];
  for (let firstSample = 0; firstSample < batch; firstSample += samples) {
    for (let firstWindow = 0; firstWindow < count; firstWindow += windows) {
      const sizes = {
        samples: Math.min(samples, batch - firstSample),
        windows: Math.min(windows, count - firstWindow),
      };
      operation('conv3d', () => visit({ firstSample, firstWindow, ...sizes }, firstSample + firstWindow === 0));
    }
  }
}

/** A slab's windows as images, whose channels are [groups, offsets, channels of a group]. */
function unfold(source: Tensor, groups: number, { count, step, offsets }: Windows, slab: Slab): Tensor {
  const [batch, depth, pixels, channels] = source.sizes as [number, number, number, number];
  if (offsets.length === 1 && offsets[0] === 0 && step === 1 && count <= depth)
    return arranged(partOf(source, slab), source.dtype);
  const grouped = view(source, Layout.dense([batch, depth, pixels, groups, 1, channels / groups]));
  const samples = narrowed(grouped, 0, slab.firstSample, slab.samples);
  const shape = [slab.samples, slab.windows, pixels, groups, offsets.length, channels / groups];
  const unfolded = empty(Layout.dense(shape), source.dtype, source.device);
  for (const [tap, offset] of offsets.entries()) {
    const firstPlane = slab.firstWindow * step + offset;
    const firstWindowFrom = (plane: number): number =>
      Math.min(slab.windows, Math.max(0, Math.ceil((plane - firstPlane) / step)));
    const [begin, end] = [firstWindowFrom(0), firstWindowFrom(depth)];
    const part = (from: number, until: number): Tensor =>
      narrowed(narrowed(unfolded, 4, tap, 1), 1, from, until - from);
    copyInto(part(0, begin), 0);
    copyInto(part(begin, end), narrowed(samples, 1, firstPlane + begin * step, end - begin, step));
    copyInto(part(end, slab.windows), 0);
  }
  return unfolded;
}

/** Has `write` fill `target`, through a copy if a kernel cannot take it as it lies. */
function writeDense(target: Tensor, write: (out: Tensor) => void): void {
  const isReady = target.layout.isDense && isAligned(target);
  const out = isReady ? target : empty(Layout.dense(target.sizes), target.dtype, target.device);
  write(out);
  if (!isReady) copyInto(target, out);
}

function planarGeometry(geometry: ConvGeometry, slab: Slab, unfolded: Partial<ConvGeometry>): ConvGeometry {
  return { ...geometry, ...unfolded, batch: slab.samples * slab.windows };
}

function outputWindows({ output, kernel, stride, padBefore, dilation }: ConvAxis): Windows {
  return {
    count: output,
    step: stride,
    offsets: Array.from({ length: kernel }, (_, tap) => tap * dilation - padBefore),
  };
}

function forward(geometry: ConvGeometry, x: Tensor, w: Tensor, y: Tensor, options?: PassOptions): void {
  const windows = outputWindows(at(geometry.axes, 0));
  const inChannels = geometry.inChannels * windows.offsets.length;
  forEachSlab(x, windows, (slab) => {
    const [planar, images] = [
      planarGeometry(geometry, slab, { inChannels }),
      unfold(x, geometry.groups, windows, slab),
    ];
    writeDense(partOf(y, slab), (out) => runPlanarPass('forward', planar, images, w, out, options));
  });
}

function weightGradient(geometry: ConvGeometry, x: Tensor, y: Tensor, w: Tensor): void {
  const windows = outputWindows(at(geometry.axes, 0));
  const inChannels = geometry.inChannels * windows.offsets.length;
  forEachSlab(x, windows, (slab, isFirst) => {
    const [planar, images] = [
      planarGeometry(geometry, slab, { inChannels }),
      unfold(x, geometry.groups, windows, slab),
    ];
    const part = isFirst ? w : empty(w.layout, w.dtype, w.device);
    runPlanarPass('weight', planar, images, arranged(partOf(y, slab), y.dtype), part);
    if (!isFirst) mapInto(w, 'add', [w, part]);
  });
}

/** Planes of x that lie a stride apart are read by the same taps, so each such phase is a convolution of stride 1. */
function dataGradient(geometry: ConvGeometry, y: Tensor, w: Tensor, x: Tensor, options?: PassOptions): void {
  const { groups, inChannels, outChannels } = geometry;
  const depth = at(geometry.axes, 0);
  const { stride, kernel } = depth;
  const { offsets } = outputWindows(depth);
  const filters = view(
    w,
    Layout.dense([groups, outChannels / groups, w.size(3) * w.size(4), kernel, inChannels / groups]),
  );
  for (let phase = 0; phase < Math.min(stride, depth.input); phase++) {
    const count = Math.ceil((depth.input - phase) / stride);
    const planes = narrowed(x, 1, phase, count, stride);
    const taps = [...offsets.keys()].filter((tap) => (phase - at(offsets, tap)) % stride === 0);
    const [first, second] = taps;
    if (first === undefined) {
      copyInto(planes, options?.bias ?? 0);
      continue;
    }
    const chosen = narrowed(filters, 3, first, taps.length, (second ?? first) - first);
    const stacked = arranged(permuted(chosen, [0, 3, 1, 2, 4]), w.dtype);
    const windows = { count, step: 1, offsets: taps.map((tap) => (phase - at(offsets, tap)) / stride) };
    forEachSlab(y, windows, (slab) => {
      const planar = planarGeometry(geometry, slab, { outChannels: outChannels * taps.length });
      const images = unfold(y, groups, windows, slab);
      writeDense(partOf(planes, slab), (out) =>
        runPlanarPass('data', planar, images, stacked, out, { bias: options?.bias }),
      );
    });
  }
}

export const runVolumePass: RunPass = (pass, geometry, a, b, out, options) => {
  if (pass === 'forward') forward(geometry, asPlanes(a), b, asPlanes(out), options);
  else if (pass === 'data') dataGradient(geometry, asPlanes(a), b, asPlanes(out), options);
  else weightGradient(geometry, asPlanes(a), asPlanes(b), out);
};
