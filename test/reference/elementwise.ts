import { lift, type Nd } from './array.ts';
import { roundHalfToEven } from './rounding.ts';

const predicate = (holds: (a: number, b: number) => boolean) => lift((a, b) => Number(holds(a, b)));

// C's pow, which PyTorch follows, gives 1 in two places where JavaScript's gives NaN.
const power = (a: number, b: number) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b);

function floorRemainder(a: number, b: number): number {
  const truncated = a % b;
  return truncated !== 0 && truncated < 0 !== b < 0 ? truncated + b : truncated;
}

export const elementwise = {
  add: lift((a, b) => a + b),
  sub: lift((a, b) => a - b),
  mul: lift((a, b) => a * b),
  div: lift((a, b) => a / b),
  floorDiv: lift((a, b) => (b === 0 ? a / b : Math.round((a - floorRemainder(a, b)) / b))),
  remainder: lift(floorRemainder),
  pow: lift(power),
  minimum: lift(Math.min),
  maximum: lift(Math.max),
  neg: lift((x) => -x),
  abs: lift(Math.abs),
  sign: lift((x) => Number(x > 0) - Number(x < 0)),
  square: lift((x) => x * x),
  sqrt: lift(Math.sqrt),
  rsqrt: lift((x) => 1 / Math.sqrt(x)),
  exp: lift(Math.exp),
  log: lift(Math.log),
  log1p: lift(Math.log1p),
  sin: lift(Math.sin),
  cos: lift(Math.cos),
  atan: lift(Math.atan),
  atan2: lift(Math.atan2),
  floor: lift(Math.floor),
  ceil: lift(Math.ceil),
  round: lift(roundHalfToEven),
  clamp: (x: Nd, { min = -Infinity, max = Infinity }) => x.map((value) => Math.min(Math.max(value, min), max)),
  eq: predicate((a, b) => a === b),
  ne: predicate((a, b) => a !== b),
  lt: predicate((a, b) => a < b),
  le: predicate((a, b) => a <= b),
  gt: predicate((a, b) => a > b),
  ge: predicate((a, b) => a >= b),
  logicalAnd: predicate((a, b) => a !== 0 && b !== 0),
  logicalOr: predicate((a, b) => a !== 0 || b !== 0),
  logicalNot: predicate((x) => x === 0),
  isNaN: predicate(Number.isNaN),
  isFinite: predicate(Number.isFinite),
  where: lift((condition, a, b) => (condition ? a : b)),
  maskedFill: lift((x, mask, value) => (mask ? value : x)),
};
