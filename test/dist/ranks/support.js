import * as hc from 'halfcore';

export const summary = (x) => x && { dtype: x.dtype, shape: [...x.shape], values: [...x.data()] };
export const valuesOf = (x) => x && [...x.data()];

export const stateOf = (model) =>
  Object.fromEntries(Object.entries(model.stateDict()).map(([name, x]) => [name, valuesOf(x.to('float32'))]));
export const gradientsOf = (model) =>
  Object.fromEntries(model.namedParameters().map(([name, x]) => [name, valuesOf(x.grad)]));

/** The code and message of what `work` throws, or null. */
export function errorOf(work) {
  try {
    work();
    return null;
  } catch ({ code, message }) {
    return { code, message };
  }
}

export function warningsOf(work) {
  const messages = [];
  const listener = ({ message }) => messages.push(message);
  process.on('warning', listener);
  work();
  process.off('warning', listener);
  return messages;
}

/** The same numbers in [-1, 1) on every rank, without the random stream. */
export function fixedValues(shape, seed) {
  const count = shape.reduce((a, b) => a * b, 1);
  const values = Array.from({ length: count }, (_, index) => Math.sin((index + 1) * (seed + 12.9898)) * 43758.5453);
  return hc.tensor(
    values.map((value) => 2 * (value - Math.floor(value)) - 1),
    { shape },
  );
}

/** A module whose parameters, of ones, have these names and sizes. */
export function weights(sizes) {
  const entries = Object.entries(sizes).map(([name, size]) => [name, hc.nn.parameter(hc.ones([size]))]);
  return Object.assign(new hc.nn.Module(), Object.fromEntries(entries));
}
