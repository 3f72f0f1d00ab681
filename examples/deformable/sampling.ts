// The sampling of a 3×3 deformable convolution (Dai et al., 2017), as kernels of one's own.
//   image    [batch, channels, height, width]
//   offsets  [batch, 18, height, width]: for each tap, how far it moves down and across
//   samples  [batch, channels × 9, height, width]: bilinear, and zero off the image
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import * as hc from 'halfcore';

const TAPS = 9;
const BLOCK = 128;

/** A package would ship the PTX, so that its users need only a driver. */
function compiledPtx(): string {
  const source = fileURLToPath(
    new URL('examples/deformable/sampling.cu', import.meta.resolve('halfcore/package.json')),
  );
  return execFileSync(process.env.CUDACXX ?? 'nvcc', ['--ptx', '-arch=compute_75', '-o', '-', source], {
    encoding: 'utf8',
  });
}

const cuda = hc.defaultDevice() === 'cpu' ? undefined : { ptx: compiledPtx() };

/** One of the four pixels that a sample blends. The first three are indices: into the samples, the image and the offsets. */
type Visit = (sample: number, source: number, offset: number, weight: number, slopeY: number, slopeX: number) => void;

function forEachCorner(offsets: Float32Array, sizes: readonly number[], visit: Visit): void {
  const [batch, channels, height, width] = sizes as [number, number, number, number];
  const pixels = height * width;
  for (let sample = 0; sample < batch * channels * TAPS * pixels; sample++) {
    const [plane, tap, pixel] = [
      Math.floor(sample / (TAPS * pixels)),
      Math.floor(sample / pixels) % TAPS,
      sample % pixels,
    ];
    const offset = (Math.floor(plane / channels) * TAPS + tap) * 2 * pixels + pixel;
    const y = Math.floor(pixel / width) + Math.floor(tap / 3) - 1 + (offsets[offset] as number);
    const x = (pixel % width) + (tap % 3) - 1 + (offsets[offset + pixels] as number);
    for (let corner = 0; corner < 4; corner++) {
      const [isLower, isRight] = [corner >> 1, corner & 1];
      const [row, column] = [Math.floor(y) + isLower, Math.floor(x) + isRight];
      if (!(row >= 0 && row < height && column >= 0 && column < width)) continue;
      const [rowWeight, columnWeight] = [1 - Math.abs(y - row), 1 - Math.abs(x - column)];
      const [slopeY, slopeX] = [isLower ? columnWeight : -columnWeight, isRight ? rowWeight : -rowWeight];
      visit(sample, plane * pixels + row * width + column, offset, rowWeight * columnWeight, slopeY, slopeX);
    }
  }
}

type Arrays = [Float32Array, Float32Array, Float32Array];
const read = (array: Float32Array, index: number): number => array[index] as number;

function addTo(array: Float32Array, index: number, value: number): void {
  array[index] = read(array, index) + value;
}

const sampleTaps = hc.kernel({
  name: 'sampleTaps',
  cuda,
  cpu({ inputs, outputs, ints }) {
    const [image, offsets, samples] = [...inputs, ...outputs] as Arrays;
    forEachCorner(offsets, ints, (sample, source, _, weight) => addTo(samples, sample, weight * read(image, source)));
  },
});

const imageGradient = hc.kernel({
  name: 'imageGradient',
  cuda,
  cpu({ inputs, outputs, ints }) {
    const [upstream, offsets, gradient] = [...inputs, ...outputs] as Arrays;
    forEachCorner(offsets, ints, (sample, source, _, weight) =>
      addTo(gradient, source, weight * read(upstream, sample)),
    );
  },
});

const offsetGradient = hc.kernel({
  name: 'offsetGradient',
  cuda,
  cpu({ inputs, outputs, ints }) {
    const [[upstream, image, offsets], [gradient]] = [inputs as Arrays, outputs as Arrays];
    const [, , height = 0, width = 0] = ints;
    forEachCorner(offsets, ints, (sample, source, offset, _, slopeY, slopeX) => {
      const product = read(upstream, sample) * read(image, source);
      addTo(gradient, offset, slopeY * product);
      addTo(gradient, offset + height * width, slopeX * product);
    });
  },
});

const sampleFloats = hc.customOp('deformedSamples', (image: hc.Tensor, offsets: hc.Tensor) => {
  const ints = image.shape;
  const [batch, channels, height, width] = ints as [number, number, number, number];
  const run = (kernel: hc.Kernel, inputs: hc.Tensor[], shape: readonly number[], threads: number): hc.Tensor =>
    kernel(inputs, { outputs: [{ shape, dtype: 'float32' }], ints, block: BLOCK, grid: Math.ceil(threads / BLOCK) })[0];
  return {
    output: run(sampleTaps, [image, offsets], [batch, channels * TAPS, height, width], image.numel * TAPS),
    saved: [image, offsets],
    backward: (upstream, [savedImage, savedOffsets]) => [
      run(imageGradient, [upstream, savedOffsets], savedImage.shape, batch * channels),
      run(offsetGradient, [upstream, savedImage, savedOffsets], savedOffsets.shape, savedOffsets.numel / 2),
    ],
  };
});

/** A kernel trusts its arguments, so the shapes and dtypes are settled here. */
export function deformedSamples(image: hc.Tensor, offsets: hc.Tensor): hc.Tensor {
  const expected = [image.shape[0], 2 * TAPS, ...image.shape.slice(2)];
  if (image.ndim !== 4 || `${offsets.shape}` !== `${expected}` || image.numel * 2 * TAPS >= 2 ** 31) {
    throw new RangeError(
      `deformedSamples: expected a 4-d image of under 2^31 / 18 elements and offsets [${expected}], got [${image.shape}] and [${offsets.shape}]`,
    );
  }
  return sampleFloats(image.to('float32'), offsets.to('float32'));
}

/** As torchvision's `deform_conv2d` with a padding of 1. `weight` is `[outputs, channels, 3, 3]`. */
export function deformableConv2d(image: hc.Tensor, offsets: hc.Tensor, weight: hc.Tensor): hc.Tensor {
  return deformedSamples(image, offsets).conv2d(weight.reshape([weight.size(0), -1, 1, 1]));
}
