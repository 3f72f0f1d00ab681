// Kernels that users write. A call is a launch like any other, so checkpoints, profiles and compiled steps see it.
import { recordJoint } from '../autograd/graph.js';
import { arranged } from '../core/arrange.js';
import {
  checkArray,
  checkDtype,
  checkFunction,
  checkInteger,
  checkOptions,
  checkSameDevice,
  checkShape,
  checkTensor,
  runSynchronous,
} from '../core/checks.js';
import { type Device, defaultDevice } from '../core/device.js';
import type { DType, FloatType } from '../core/dtype.js';
import { describe, fail, named, translateError } from '../core/errors.js';
import { Layout } from '../core/layout.js';
import { filled } from '../core/map.js';
import { operation } from '../core/scope.js';
import type { AnyTensor, Tensor } from '../core/tensor.js';
import { launch } from '../launch/launch.js';
import { addCpuKernel, addGpuKernel, compileCuda } from '../native/user-kernels.js';
import { checkArguments, findEntry, type PtxEntry, withOffendingLine } from './kernel-ptx.js';

/** A tensor's own memory, in row-major order. Halves are their bits in a `Uint16Array`, and bools are bytes. */
export type KernelArray = Float32Array | Uint16Array | Int32Array | BigInt64Array | Uint8Array;

/** The arrays are detached when the function returns. It must not write to `inputs`, or use any tensor. */
export interface CpuKernelArguments<Elements extends KernelArray = Float32Array> {
  inputs: Elements[];
  outputs: Elements[];
  ints: number[];
  /** Rounded to float32, as a GPU gets them. */
  floats: number[];
}

export interface KernelDefinition<Elements extends KernelArray = Float32Array> {
  /** Names it in errors and profiles, and is the name of the CUDA kernel. */
  name: string;
  cpu?(call: CpuKernelArguments<Elements>): void;
  /** The kernel takes the inputs' pointers, the outputs' pointers, the ints and the floats. `source` needs NVRTC. */
  cuda?: { ptx: string } | { source: string };
}

export interface KernelOutput<D extends DType = DType> {
  shape: readonly number[];
  dtype: D;
}

export interface KernelOptions<Outputs extends readonly KernelOutput[] = readonly KernelOutput<FloatType>[]> {
  /** They arrive zeroed. A tensor stands for its shape and dtype. */
  outputs: Outputs;
  /** Up to 64 int32s. */
  ints?: readonly number[];
  /** Up to 64 float32s. */
  floats?: readonly number[];
  /** Blocks, in up to three dims. By default, enough for a thread to each element of the first output. */
  grid?: number | readonly number[];
  /** Threads in a block, in up to three dims. Default 256. */
  block?: number | readonly number[];
  /** Dynamic shared memory for each block. */
  sharedBytes?: number;
}

export type Kernel = <const Outputs extends readonly KernelOutput[]>(
  inputs: readonly AnyTensor[],
  options: KernelOptions<Outputs>,
) => { -readonly [Index in keyof Outputs]: Tensor<Outputs[Index]['dtype']> };

/** A kernel as one device has it. */
interface Loaded {
  readonly number: number;
  readonly gpu?: { readonly ptx: string; readonly entry: PtxEntry };
}

type LaunchSize = { x: number; y: number; z: number };

/** native/core/families/user_kernel.h has the same number. */
const mostScalars = 64;
const mostThreads = 1024;
const gridLimits = [2 ** 31 - 1, 65_535, 65_535];
const blockLimits = [mostThreads, mostThreads, 64];

function checkDefinition(definition: KernelDefinition<KernelArray>): KernelDefinition<KernelArray> {
  const { name, cpu, cuda } = checkOptions(definition, ['name', 'cpu', 'cuda']);
  if (typeof name !== 'string' || name === '') fail('ARGUMENT', `expected a name, got ${describe(name)}`);
  if (cpu === undefined && cuda === undefined) fail('ARGUMENT', 'expected a cpu function, cuda code or both');
  if (cpu !== undefined) checkFunction(cpu, 'cpu');
  if (cuda === undefined) return { name, cpu };
  const texts = Object.values(checkOptions(cuda as { ptx?: string; source?: string }, ['ptx', 'source']));
  if (texts.length !== 1 || typeof texts[0] !== 'string') {
    fail('ARGUMENT', 'expected cuda to have either `ptx` or `source`, as a string');
  }
  return { name, cpu, cuda: { ...cuda } };
}

function load({ name, cpu, cuda }: KernelDefinition<KernelArray>, device: Device): Loaded {
  if (device === 'cpu') {
    if (cpu === undefined) fail('DEVICE', 'the tensors are on the CPU, and the kernel has no cpu function');
    return {
      number: addCpuKernel(name, (inputs, outputs, ints, floats) =>
        runSynchronous(name, () => cpu({ inputs, outputs, ints, floats })),
      ),
    };
  }
  if (cuda === undefined) fail('DEVICE', `the tensors are on ${device}, and the kernel has no cuda code`);
  const ptx = 'ptx' in cuda ? cuda.ptx : compileCuda(device, name, cuda.source);
  const entry = findEntry(ptx, name);
  return { number: addGpuKernel(device, name, entry.symbol, ptx), gpu: { ptx, entry } };
}

function checkScalars(values: unknown, what: string, check: (value: unknown) => number): { value: number }[] {
  checkArray(values, what);
  if (values.length > mostScalars) fail('ARGUMENT', `expected at most ${mostScalars} ${what}, got ${values.length}`);
  return Array.from(values, (value) => ({ value: check(value) }));
}

const checkInt32 = (value: unknown): number => checkInteger(value, 'each of ints', -(2 ** 31), 2 ** 31 - 1);
const checkReal = (value: unknown): number =>
  typeof value === 'number'
    ? value
    : fail('ARGUMENT', `expected each of floats to be a number, got ${describe(value)}`);

function checkLaunchSize(given: unknown, what: string, lowest: number, limits: readonly number[]): LaunchSize {
  const sizes = Array.isArray(given) ? given : [given];
  if (sizes.length < 1 || sizes.length > 3)
    fail('ARGUMENT', `expected ${what} to have 1 to 3 dims, got ${describe(given)}`);
  const [x = 1, y = 1, z = 1] = Array.from(sizes, (size, dim) =>
    checkInteger(size, `${what}'s dim ${dim}`, lowest, limits[dim]),
  );
  return { x, y, z };
}

const volumeOf = ({ x, y, z }: LaunchSize): number => x * y * z;

function refuseGradient(_gradients: unknown, { name }: { name: string }): never {
  return fail('AUTOGRAD', `the kernel ${name} has no gradient; give it one with customOp, or detach its inputs`);
}

function call(
  name: string,
  loadedOn: (device: Device) => Loaded,
  inputs: unknown,
  options: KernelOptions,
): AnyTensor[] {
  checkArray(inputs, 'the inputs');
  const tensors = Array.from(inputs, (input, index) => {
    checkTensor(input, `input ${index}`);
    return input;
  });
  if (tensors[0]) checkSameDevice(tensors[0], ...tensors);
  const device = tensors[0]?.device ?? defaultDevice();
  const given = checkOptions(options, ['outputs', 'ints', 'floats', 'grid', 'block', 'sharedBytes']);
  checkArray(given.outputs, 'outputs');
  if (given.outputs.length === 0) fail('ARGUMENT', 'expected at least one output');
  const forms = Array.from(given.outputs as (Partial<KernelOutput> | undefined)[], (output) => ({
    layout: Layout.dense(checkShape(output?.shape)),
    dtype: checkDtype(output?.dtype),
  }));
  const ints = checkScalars(given.ints ?? [], 'ints', checkInt32);
  const floats = checkScalars(given.floats ?? [], 'floats', checkReal);
  const block = checkLaunchSize(given.block ?? 256, 'block', 1, blockLimits);
  checkInteger(volumeOf(block), "a block's threads", 1, mostThreads);
  const covering = Math.ceil((forms[0]?.layout.numel ?? 0) / volumeOf(block));
  const grid = checkLaunchSize(given.grid ?? covering, 'grid', 0, gridLimits);
  const sharedBytes = checkInteger(given.sharedBytes ?? 0, 'sharedBytes', 0, 2 ** 20);
  const { number, gpu } = loadedOn(device);
  if (gpu)
    checkArguments(gpu.entry, { pointer: tensors.length + forms.length, int: ints.length, float: floats.length });

  const outputs = forms.map(({ layout, dtype }) => filled(layout, dtype, device, 0));
  if (volumeOf(grid) > 0 && outputs.some(({ numel }) => numel > 0)) {
    const operands = {
      inputs: tensors.map((input) => ({ value: arranged(input, input.dtype) })),
      outputs: outputs.map((value) => ({ value })),
    };
    try {
      launch('userKernel', { kernel: number, ints, floats, grid, block, sharedBytes }, operands);
    } catch (error) {
      throw gpu ? withOffendingLine(translateError(error), gpu.ptx) : error;
    }
  }
  recordJoint(outputs, tensors, refuseGradient, { name });
  return outputs;
}

/**
 * Makes a function that runs code of your own on tensors' memory: `cpu` on the CPU, and `cuda` on a GPU. Inputs arrive
 * row-major and dense. It has no gradient until `customOp` gives it one. Make each kernel once, as it is never freed.
 */
export function kernel<Elements extends KernelArray = Float32Array>(definition: KernelDefinition<Elements>): Kernel {
  const checked = named('kernel', () => checkDefinition(definition as KernelDefinition<KernelArray>));
  const loaded = new Map<Device, Loaded>();
  const loadedOn = (device: Device): Loaded => {
    if (!loaded.has(device)) loaded.set(device, load(checked, device));
    return loaded.get(device) as Loaded;
  };
  return ((inputs: unknown, options: KernelOptions) =>
    operation(checked.name, () => call(checked.name, loadedOn, inputs, options))) as Kernel;
}
