import { type Activation, activate, activationSlope } from './activations.ts';
import { along, eachIndex, Nd, product } from './array.ts';
import { margins, type Padding } from './padding.ts';

export interface ConvOptions {
  bias?: Nd;
  stride?: number | number[];
  padding?: Padding;
  outputPadding?: number | number[];
  dilation?: number | number[];
  groups?: number;
  activation?: Activation;
}

/** A convolution from `input` to `output`. A transposed one is the same geometry, run backwards. */
interface Geometry {
  input: number[];
  output: number[];
  weight: number[];
  before: number[];
  stride: number[];
  dilation: number[];
}

function geometry(shape: number[], weight: number[], options: ConvOptions, transposed: boolean): Geometry {
  const { padding = 0, groups = 1 } = options;
  const sides = shape.slice(2);
  const [stride, dilation] = [options.stride, options.dilation].map((value) =>
    sides.map((_, axis) => along(value ?? 1, axis)),
  );
  const axes = sides.map((size, axis) => {
    const step = stride[axis];
    const span = dilation[axis] * (weight[2 + axis] - 1) + 1;
    const [before, after] = margins(padding, [axis, sides.length], transposed ? size * step : size, span, step);
    if (!transposed) return { before, size: Math.floor((size + before + after - span) / step) + 1 };
    if (padding === 'same') return { before, size: size * step };
    return { before, size: (size - 1) * step + span - before - after + along(options.outputPadding ?? 0, axis) };
  });
  const other = [shape[0], transposed ? weight[1] * groups : weight[0], ...axes.map((axis) => axis.size)];
  const [input, output] = transposed ? [other, shape] : [shape, other];
  return { input, output, weight, stride, dilation, before: axes.map((axis) => axis.before) };
}

/** The pixel pairs, flat within one channel, that each filter tap joins. */
function pixelPairs({ input, output, weight, before, stride, dilation }: Geometry) {
  const taps: { inputs: number[]; outputs: number[] }[] = [];
  const channel = new Nd(input.slice(2));
  eachIndex(weight.slice(2), (tap) => {
    const pairs = { inputs: [], outputs: [] };
    eachIndex(output.slice(2), (at, position) => {
      const source = at.map((i, axis) => i * stride[axis] - before[axis] + tap[axis] * dilation[axis]);
      if (source.some((i, axis) => i < 0 || i >= channel.shape[axis])) return;
      pairs.inputs.push(channel.offset(source));
      pairs.outputs.push(position);
    });
    taps.push(pairs);
  });
  return taps;
}

/** The three passes differ only in which of the three arrays is the unknown. */
function solve(unknown: 'input' | 'weight' | 'output', shapes: Geometry, known: Record<string, Nd>): Nd {
  const { input, output, weight } = shapes;
  const result = new Nd(shapes[unknown]);
  const [x, w, y] = ['input', 'weight', 'output'].map((name) => (known[name] ?? result).data);
  const filtersPerGroup = output[1] / (input[1] / weight[1]);
  const taps = pixelPairs(shapes);
  const [inputPixels, outputPixels] = [input, output].map((shape) => product(shape.slice(2)));
  eachIndex([input[0], weight[0], weight[1], taps.length], ([n, filter, channel, tap]) => {
    const inputChannel = Math.floor(filter / filtersPerGroup) * weight[1] + channel;
    const inputPlane = (n * input[1] + inputChannel) * inputPixels;
    const outputPlane = (n * output[1] + filter) * outputPixels;
    const inWeight = (filter * weight[1] + channel) * taps.length + tap;
    const { inputs, outputs } = taps[tap];
    for (let k = 0; k < inputs.length; k++) {
      const inX = inputPlane + inputs[k];
      const inY = outputPlane + outputs[k];
      if (unknown === 'output') y[inY] += x[inX] * w[inWeight];
      else if (unknown === 'input') x[inX] += y[inY] * w[inWeight];
      else w[inWeight] += y[inY] * x[inX];
    }
  });
  return result;
}

const channelAt = ({ shape }: Nd, position: number) => Math.floor(position / product(shape.slice(2))) % shape[1];

function convolve(x: Nd, weight: Nd, options: ConvOptions, transposed: boolean): Nd {
  const shapes = geometry(x.shape, weight.shape, options, transposed);
  const y = transposed ? solve('input', shapes, { output: x, weight }) : solve('output', shapes, { input: x, weight });
  return y.map((value, position) => value + (options.bias?.data[channelAt(y, position)] ?? 0));
}

export const conv2d = (x: Nd, weight: Nd, options: ConvOptions = {}) =>
  convolve(x, weight, options, false).map((value) => activate(value, options.activation));

export const convTranspose2d = (x: Nd, weight: Nd, options: ConvOptions = {}) => convolve(x, weight, options, true);

export function convGradients(x: Nd, weight: Nd, options: ConvOptions, upstream: Nd, transposed: boolean) {
  const shapes = geometry(x.shape, weight.shape, options, transposed);
  const before = options.activation && convolve(x, weight, options, transposed);
  const flow = before ? before.map((z, i) => upstream.data[i] * activationSlope(z, options.activation)) : upstream;
  const bias = new Nd([flow.shape[1]]);
  flow.data.forEach((value, position) => {
    bias.data[channelAt(flow, position)] += value;
  });
  return {
    x: transposed ? solve('output', shapes, { input: flow, weight }) : solve('input', shapes, { output: flow, weight }),
    weight: solve('weight', shapes, transposed ? { input: flow, output: x } : { input: x, output: flow }),
    bias,
  };
}
