// Launches the fused programs of a scenario, each in a section of its own.
import * as hc from 'halfcore';
import { addon } from '../../../dist/native/binding.js';
import {
  DTYPES,
  describeFormulas,
  resultsOf,
  runFused,
  runSeparately,
  usualPrograms,
} from '../../support/fused-programs.js';
import { section, unscopedSection } from './section.js';

const zeros = (shape, dtype) => hc.zeros(shape, { dtype });
const random = (shape, dtype) => hc.rand(shape).mul(3).to(dtype);
const launchIn = (name, program) => section(name, () => runFused(program));

function launchUsual(extents, dtype) {
  for (const { name, build } of usualPrograms(extents, dtype, zeros)) launchIn(name, build());
}

/** Each step reads the one before, so that none is dead code. */
function chain(name, extents, inputs, steps) {
  const linked = steps.map((step, index) => ({ ...step, of: [inputs.length + index - 1, ...step.of] }));
  linked.at(-1).into = zeros(extents, linked.at(-1).dtype);
  launchIn(name, { extents, inputs, steps: linked });
}

function launchEveryFormulaAndCast() {
  const { formulas, integerFormulas, arities } = describeFormulas();
  const stepOf = (dtype, integer) => (formula) => ({
    formula,
    of: [0, 1].slice(0, arities[formula] - 1),
    dtype,
    integer,
  });
  const inputsOf = (dtype) => [0, 1, 2].map(() => zeros([9], dtype));
  for (let first = 0; first < formulas.length; first += 40) {
    chain('formulas', [9], inputsOf('float32'), formulas.slice(first, first + 40).map(stepOf('float32', false)));
  }
  chain('integer formulas', [9], inputsOf('int64'), integerFormulas.map(stepOf('int64', true)));
  for (const integer of [false, true]) {
    const from = integer ? 'int64' : 'float32';
    for (const dtype of DTYPES) {
      chain('cast', [301], [zeros([301], from)], [{ formula: 'copy', of: [], dtype, integer }]);
    }
  }
}

function launchLargest() {
  const extents = [64, 819];
  for (const sum of [undefined, { from: 0, to: 1, into: zeros([819], 'float32') }]) {
    const inputs = Array.from({ length: 20 }, (_, n) => zeros(n % 4 === 3 ? [819] : extents, DTYPES[n % 3]));
    const steps = Array.from({ length: 40 }, (_, n) => {
      const into = n % 10 === 9 ? zeros(extents, DTYPES[n % 3]) : undefined;
      return { formula: 'fma', of: [19 + n, n % 20, (7 * n) % 20], dtype: DTYPES[n % 3], into };
    });
    launchIn('the most operands', { extents, inputs, steps, sum });
  }
}

/** Each output is the other's input, and the sum reads one of them last. */
function swap() {
  const [a, b] = [random([40, 24], 'float32'), random([40, 24], 'float32')];
  const step = (formula, of, into) => ({ formula, of, dtype: 'float32', into });
  const steps = [step('exp', [0], b), step('sub', [1, 2], a), step('mul', [0, 3])];
  return { extents: [40, 24], inputs: [a, b], steps, sum: { from: 0, to: 1, into: zeros([24], 'float16') } };
}

function compiledSections(name, fn) {
  const step = hc.compile(fn);
  section(`${name}, eager`, step);
  section(`${name}, recorded`, () => {
    while (step.stats.replays === 0) step();
  });
  section(`${name}, replayed`, step);
  const facts = {};
  section(`${name}, profiled`, () => Object.assign(facts, { launches: hc.profile(step).launches }), facts);
}

const SCENARIOS = {
  everything() {
    launchUsual([2, 16, 24, 90], 'float16');
    launchUsual([1, 3, 3, 819], 'bfloat16');
    launchEveryFormulaAndCast();
    launchLargest();
  },

  channels(count) {
    launchUsual([8, 16, 16, Number(count)], 'float16');
  },

  sizes() {
    for (const [extents, alpha, number] of [
      [[2, 8, 8, 64], 0.1, 3],
      [[5, 3, 7, 1152], 0.2, -0.5],
    ]) {
      const x = zeros([9, ...extents], 'float16').select(0, extents[0]);
      const steps = [
        { formula: 'mulAdd', of: [0, 1, 2], dtype: 'float16' },
        { formula: 'leakyRelu', of: [3], dtype: 'float16', alpha, into: zeros(extents, 'float16') },
      ];
      launchIn('sized', { extents, inputs: [x, zeros([extents[0], 1, 1, extents[3]], 'float32'), number], steps });
    }
  },

  huge() {
    const x = zeros([2, 2 ** 30], 'uint8');
    for (const view of [x, x.slice(1, 0, 8), x.select(0, 0)]) {
      const steps = [{ formula: 'neg', of: [0], dtype: 'uint8', integer: true, into: view }];
      launchIn('huge', { extents: view.shape, inputs: [view], steps });
    }
  },

  compiled() {
    const [x, y, bias] = [[1024, 72], [1024, 72], [72]].map((shape) => random(shape, 'float16'));
    compiledSections('a chain', () => x.mul(y).add(x).silu());
    compiledSections('a sum', () => x.mul(y).sum({ dim: 0 }));
    compiledSections('a broadcast', () => x.add(bias).mul(y));
  },

  lone() {
    const [x, bias] = [zeros([2 ** 14 + 1, 90], 'float16'), zeros([90], 'float16')];
    compiledSections('a bias', () => x.add(bias));
  },

  bits() {
    for (const { name, build } of [...usualPrograms([2, 5, 7, 18], 'float16', random), { name: 'swap', build: swap }]) {
      const [fused, separate] = [0, 1].map(() => {
        hc.manualSeed(1);
        return build();
      });
      runSeparately(separate);
      const facts = {};
      unscopedSection(
        name,
        () => {
          runFused(fused);
          [facts.got, facts.wanted] = [fused, separate].map((program) => resultsOf(program).map((x) => [...x.data()]));
        },
        facts,
      );
    }
  },
};

const [scenario, ...args] = process.argv.slice(2);
SCENARIOS[scenario](...args);
section('warnings', () => {}, { warnings: addon.takeWarnings() ?? [] });
