import { type Activation, activate, activationSlope } from './activations.ts';
import { eachIndex, Nd, pair, range } from './array.ts';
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
  const [stride, dilation] = [pair(options.stride ?? 1), pair(options.dilation ?? 1)];
  const axes = [0, 1].map((axis) => {
    const [size, step] = [shape[2 + axis], stride[axis]];
    const span = dilation[axis] * (weight[2 + axis] - 1) + 1;
    const [before, after] = margins(padding, axis, transposed ? size * step : size, span, step);
    if (!transposed) return { before, size: Math.floor((size + before + after - span) / step) + 1 };
    if (padding === 'same') return { before, size: size * step };
    return { before, size: (size - 1) * step + span - before - after + pair(options.outputPadding ?? 0)[axis] };
  });
  const other = [shape[0], transposed ? weight[1] * groups : weight[0], axes[0].size, axes[1].size];
  const [input, output] = transposed ? [other, shape] : [shape, other];
  return { input, output, weight, stride, dilation, before: axes.map((axis) => axis.before) };
}

/** The pixel pairs, flat within one plane, that each filter tap joins. */
function pixelPairs({ input, output, weight, before, stride, dilation }: Geometry) {
  return range(weight[2] * weight[3]).map((tap) => {
    const pairs = { inputs: [] as number[], outputs: [] as number[] };
    eachIndex(output.slice(2), ([i, j], position) => {
      const row = i * stride[0] - before[0] + Math.floor(tap / weight[3]) * dilation[0];
      const column = j * stride[1] - before[1] + (tap % weight[3]) * dilation[1];
      if (row < 0 || row >= input[2] || column < 0 || column >= input[3]) return;
      pairs.inputs.push(row * input[3] + column);
      pairs.outputs.push(position);
    });
    return pairs;
  });
}

/** The three passes differ only in which of the three arrays is the unknown. */
function solve(unknown: 'input' | 'weight' | 'output', shapes: Geometry, known: Record<string, Nd>): Nd {
  const { input, output, weight } = shapes;
  const result = new Nd(shapes[unknown]);
  const [x, w, y] = ['input', 'weight', 'output'].map((name) => (known[name] ?? result).data);
  const filtersPerGroup = output[1] / (input[1] / weight[1]);
  const taps = pixelPairs(shapes);
  eachIndex([input[0], weight[0], weight[1], taps.length], ([n, filter, channel, tap]) => {
    const inputChannel = Math.floor(filter / filtersPerGroup) * weight[1] + channel;
    const inputPlane = (n * input[1] + inputChannel) * input[2] * input[3];
    const outputPlane = (n * output[1] + filter) * output[2] * output[3];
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

const channelAt = ({ shape }: Nd, position: number) => Math.floor(position / (shape[2] * shape[3])) % shape[1];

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
