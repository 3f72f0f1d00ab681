import { Nd } from '../reference/array.ts';
import { differentiate, type Gradient } from '../reference/differences.ts';
import { reference } from '../reference/index.ts';
import { isFloat } from '../reference/rounding.ts';
import { Random } from '../support/random.ts';
import { Input, type Row } from './table/row.ts';

/** One case of the table with its inputs drawn: everything that needs no device. */
export interface Trial {
  row: Row;
  args: unknown[];
  label: string;
  inputs: { array: Nd; dtype: string; wantsGradient: boolean }[];
  outputs: { array: Nd; dtype: string; upstream: Nd }[];
  /** One for each input; undefined where none is wanted. */
  gradients: (Gradient | undefined)[];
}

/** The dtypes of the inputs that have none of their own: the first one's, and the others'. */
export type Dtypes = [first: string, rest: string];

export const isOptions = (value: unknown): value is object => value?.constructor === Object;

/** A copy of the arguments, with the n-th `Input` among them replaced. */
export function substitute(args: unknown[], replace: (input: Input, n: number) => unknown): unknown[] {
  let count = 0;
  const visit = (value: unknown): unknown => {
    if (value instanceof Input) return replace(value, count++);
    if (Array.isArray(value)) return value.map(visit);
    return isOptions(value) ? Object.fromEntries(Object.entries(value).map(([key, v]) => [key, visit(v)])) : value;
  };
  return args.map(visit);
}

export function inputsOf(args: unknown[]): Input[] {
  const found: Input[] = [];
  substitute(args, (input) => found.push(input));
  return found;
}

/** The tensors or arrays that an op returned, alone, in a list or in named fields. */
export function resultsOf<T>(result: T | T[] | Record<string, T>): T[] {
  if (Array.isArray(result)) return result;
  if (!isOptions(result)) return [result];
  return ['values', 'indices', 'counts'].filter((name) => name in result).map((name) => result[name]);
}

export function describeCall(op: string, args: unknown[], dtypes: string[]): string {
  const shown = substitute(args, (input, n) => `${dtypes[n]}[${input.shape}]`);
  return `${op}(${JSON.stringify(shown).slice(1, -1).replaceAll('"', '')})`;
}

function widest(inputs: Trial['inputs']): string {
  const floats = inputs.filter(({ dtype }) => isFloat(dtype));
  const larger = floats.filter(({ array }) => array.shape.length > 0);
  const dtypes = new Set((larger.length > 0 ? larger : floats).map(({ dtype }) => dtype));
  return dtypes.size === 1 ? [...dtypes][0] : 'float32';
}

function resultDtype(row: Row, args: unknown[], inputs: Trial['inputs'], [first]: Dtypes, position: number): string {
  if (typeof row.result === 'function') return row.result(args);
  const rules = [(isFloat(first) ? row.result : row.integers?.[first]) ?? 'widest'].flat();
  const rule = rules[position] ?? rules[0];
  if (rule === 'first') return inputs[0].dtype;
  return rule === 'widest' ? widest(inputs) : rule;
}

export function drawInputs(args: unknown[], [first, rest]: Dtypes, random: Random): Trial['inputs'] {
  const specs = inputsOf(args);
  const leader = specs.findIndex((input) => !input.traits.dtype);
  return specs.map((input, n) => {
    const dtype = input.traits.dtype ?? (n === leader ? first : rest);
    const array = Object.assign(input.draw(random, dtype), { isBool: dtype === 'bool' });
    return { array, dtype, wantsGradient: isFloat(dtype) && !input.traits.constant };
  });
}

const evaluate = ({ row, args, inputs }: Pick<Trial, 'row' | 'args' | 'inputs'>): Nd[] =>
  resultsOf(reference[row.op](...substitute(args, (_, n) => inputs[n].array)));

/** Draws the inputs and upstream gradients, and works out the reference's results. */
export function draw(row: Row, args: unknown[], dtypes: Dtypes, random: Random): Trial {
  const inputs = drawInputs(args, dtypes, random);
  const outputs = evaluate({ row, args, inputs }).map((array, position) => {
    const dtype = resultDtype(row, args, inputs, dtypes, position);
    // Upstream gradients suit the narrowest dtype, so that they are exact whatever autocast makes of the result.
    return { array, dtype, upstream: isFloat(dtype) ? random.reals(array.shape, dtypes[0]) : new Nd(array.shape) };
  });
  if (row.differentiable === false || !outputs.some(({ dtype }) => isFloat(dtype))) {
    for (const input of inputs) input.wantsGradient = false;
  }
  const label = describeCall(
    row.op,
    args,
    inputs.map(({ dtype }) => dtype),
  );
  return { row, args, label, inputs, outputs, gradients: [] };
}

/** A trial with gradients, drawn again for as long as its inputs sit on a kink. */
export function prepare(row: Row, args: unknown[], dtypes: Dtypes, seed = ''): Trial {
  const random = new Random(seed + describeCall(row.op, args, dtypes));
  for (let attempt = 0; attempt < 100; attempt++) {
    const trial = draw(row, args, dtypes, random);
    const upstream = trial.outputs.flatMap((output) => [...output.upstream.data]);
    const flatResult = () => {
      const arrays = evaluate(trial);
      return arrays.length === 1 ? arrays[0].data.slice() : arrays.flatMap((array) => [...array.data]);
    };
    const gradients = trial.inputs.map(({ array, wantsGradient }) =>
      wantsGradient ? differentiate(flatResult, array, upstream) : undefined,
    );
    if (!gradients.includes(null)) return { ...trial, gradients };
  }
  throw new Error(`${describeCall(row.op, args, dtypes)} has a kink at every input drawn`);
}
