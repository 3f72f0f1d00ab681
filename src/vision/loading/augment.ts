// The host draws a few numbers for each image, and moves its boxes. The device moves the pixels and the masks.
import * as hc from 'halfcore';
import { areaOf, type Box, cutTo, IGNORED, type Sample } from '../data/dataset.js';
import { checkOptions, InputError } from '../errors.js';
import type { Random } from '../random.js';

export interface Augmentation {
  /** Mirrors half of the images from left to right. */
  mirror?: boolean;
  /** Mirrors half of them from top to bottom, as suits microscopes and satellites. */
  flip?: boolean;
  /** The least and the greatest zoom. A larger image is cropped at random, and a smaller one placed at random. */
  scale?: readonly [number, number];
  /** The share by which brightness, contrast and saturation may each change. */
  colour?: number;
}

/** Along one axis, `place * scale + shift`, as shares of the canvas. A negative scale mirrors. */
export interface Motion {
  scale: number;
  shift: number;
}

/** What was drawn for one image. */
export interface Transform {
  across: Motion;
  down: Motion;
  /** Brightness, contrast and saturation, as factors. */
  colour?: readonly number[];
  source: Augmentation;
}

/** Its boxes have been moved. Its pixels and its mask have not: `augmented` does that. */
export interface TrainingSample extends Sample {
  transform?: Transform;
}

/** A box that is cropped to less than this share of its area is dropped. */
const LEAST_VISIBLE = 0.25;
const LUMA = [0.299, 0.587, 0.114];
const MID_GREY = 128;

export function checkAugmentation(augmentation: Augmentation): void {
  checkOptions('augment', augmentation, ['mirror', 'flip', 'scale', 'colour']);
  const { scale = [1, 1], colour = 0 } = augmentation;
  if (!(scale[0] > 0 && scale[1] >= scale[0] && scale[1] < Infinity))
    throw new InputError(`expected scale to be [least, greatest], above 0, got ${scale}`);
  if (!(colour >= 0 && colour <= 1)) throw new InputError(`expected colour to be from 0 to 1, got ${colour}`);
}

function drawTransform(sample: Sample, source: Augmentation, random: Random): Transform {
  const { mirror, flip, scale, colour } = source;
  const [mirrors, flips] = [random.below(2) === 1 && mirror, random.below(2) === 1 && flip];
  const zoom = scale ? scale[0] * (scale[1] / scale[0]) ** random.between(0, 1) : 1;
  const motion = (filled: number, isReversed = false): Motion => {
    const shift = scale ? random.between(0, 1 - zoom * filled) : 0;
    return isReversed ? { scale: -zoom, shift: 1 - shift } : { scale: zoom, shift };
  };
  const [width, height] = sample.content ?? [sample.width, sample.height];
  return {
    across: motion(width / sample.width, mirrors),
    down: motion(height / sample.height, flips),
    colour: colour ? [0, 1, 2].map(() => random.between(1 - colour, 1 + colour)) : undefined,
    source,
  };
}

export function withTransform(sample: Sample, augmentation: Augmentation, random: Random): TrainingSample {
  const { width, height } = sample;
  const transform = drawTransform(sample, augmentation, random);
  const moved = ({ scale, shift }: Motion, side: number, low: number, high: number): [number, number] =>
    scale > 0
      ? [low * scale + shift * side, high * scale + shift * side]
      : [high * scale + shift * side, low * scale + shift * side];
  const objects = sample.objects.flatMap((object) => {
    const [left, right] = moved(transform.across, width, object.box[0], object.box[2]);
    const [top, bottom] = moved(transform.down, height, object.box[1], object.box[3]);
    const whole: Box = [left, top, right, bottom];
    const box = cutTo([width, height], whole);
    return areaOf(box) > LEAST_VISIBLE * areaOf(whole) ? [{ ...object, box }] : [];
  });
  return { ...sample, objects, transform, original: undefined };
}

/** A batch's transforms on the device. Which fields it has depends only on the `Augmentation`. */
export interface Transforms {
  /** `[batch]`, for each axis that may be reversed, if no image is zoomed. */
  mirrors?: hc.Tensor<'bool'>;
  flips?: hc.Tensor<'bool'>;
  /** `[batch, 2, 3]`, for `affineGrid`, if any may be. */
  warps?: hc.Tensor;
  /** `[batch, 3]` */
  colours?: hc.Tensor;
}

export function transformsOf(samples: readonly TrainingSample[]): Transforms {
  const drawn = samples.flatMap(({ transform }) => transform ?? []);
  const [first] = drawn;
  if (first === undefined) return {};
  const colours = first.colour && hc.tensor(drawn.map(({ colour = [] }) => colour));
  const { mirror, flip, scale: zoom } = first.source;
  const reversals = (axis: 'across' | 'down') => hc.tensor(drawn.map((each) => each[axis].scale < 0));
  if (!zoom)
    return { colours, mirrors: mirror ? reversals('across') : undefined, flips: flip ? reversals('down') : undefined };
  // The inverse motion, on places from -1 to 1.
  const offset = ({ scale, shift }: Motion): number => (1 - 2 * shift) / scale - 1;
  const warps = drawn.map(({ across, down }) => [
    [1 / across.scale, 0, offset(across)],
    [0, 1 / down.scale, offset(down)],
  ]);
  return { colours, warps: hc.tensor(warps) };
}

function recoloured(pixels: hc.Tensor, colours: hc.Tensor): hc.Tensor {
  const [brightness, contrast, saturation] = colours.reshape([-1, 1, 1, 3]).split([1, 1, 1], 3);
  const grey = pixels
    .split(1, 3)
    .map((channel, index) => channel.mul(LUMA[index] as number))
    .reduce((a, b) => a.add(b));
  const saturated = pixels.sub(grey).mul(saturation).add(grey);
  return saturated.sub(MID_GREY).mul(contrast).add(MID_GREY).mul(brightness).clamp({ min: 0, max: 255 });
}

/** For `[batch, height, width, values]`, as is the next. Bytes are the cheapest form to move. */
function mirrored(bytes: hc.Tensor<'uint8'>, { mirrors, flips }: Transforms): hc.Tensor<'uint8'> {
  return [flips, mirrors].reduce(
    (soFar, isReversed, axis) =>
      isReversed ? hc.where(isReversed.reshape([-1, 1, 1, 1]), soFar.flip(1 + axis), soFar) : soFar,
    bytes,
  );
}

function warped(values: hc.Tensor, { warps }: Transforms, mode: 'bilinear' | 'nearest'): hc.Tensor {
  if (warps === undefined) return values;
  const images = values.permute([0, 3, 1, 2]);
  return images.gridSample(warps.affineGrid(images.shape), { mode }).permute([0, 2, 3, 1]);
}

/** `[batch, height, width, 3]` bytes to float32 levels. What comes into view is black. It can be compiled. */
export function augmented(pixels: hc.Tensor<'uint8'>, transforms: Transforms): hc.Tensor {
  const levels = mirrored(pixels, transforms).to('float32');
  return warped(transforms.colours ? recoloured(levels, transforms.colours) : levels, transforms, 'bilinear');
}

/** Moves `[batch, height, width]` masks as `augmented` moves their images. What comes into view is ignored. */
export function augmentedMasks(masks: hc.Tensor<'uint8'>, transforms: Transforms): hc.Tensor<'uint8'> {
  // Counted back from 255, which the zeros outside then stand for.
  const distances = hc.sub(IGNORED, mirrored(masks.unsqueeze(3), transforms).to('float32'));
  return hc
    .sub(IGNORED, warped(distances, transforms, 'nearest'))
    .squeeze(3)
    .to('uint8');
}
