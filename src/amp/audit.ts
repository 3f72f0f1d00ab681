import { within } from '../context.js';
import { checkChoice, checkFunction, checkOptions, runSynchronous } from '../core/checks.js';
import { type FloatType, type HalfType, isFloat } from '../core/dtype.js';
import { fail, named } from '../core/errors.js';
import { sameNumbers } from '../core/layout.js';
import { map } from '../core/map.js';
import { withForkedStream } from '../core/random.js';
import { operation, scope } from '../core/scope.js';
import { type AnyTensor, untrackedView } from '../core/tensor.js';
import { tensorsIn } from '../core/tree.js';
import { checkModule, type Module } from '../nn/module.js';
import { AuditReport, isFault, Tally } from './audit-report.js';
import { castInputs } from './autocast.js';

export interface AuditOptions {
  /** Default 'float16'. */
  dtype?: HalfType;
  /** Whether to test autocast over float32 weights (the default), or the model converted by `to(dtype)`. */
  mode?: 'autocast' | 'weights';
}

interface Trial {
  weights: FloatType;
  autocast: HalfType | undefined;
  /** Gets the float tensors that each module call returns. */
  observe(name: string, outputs: AnyTensor[]): void;
}

/** Runs on copies of the model's tensors, and then puts back the originals, the modes and the random state. */
function runTrial(model: Module, run: () => unknown, { weights, autocast, observe }: Trial): void {
  const modules = model.namedModules().map(([name, module]) => ({ name, module, training: module.training }));
  const originals = [...new Set(model.tensorMembers().map(({ value }) => value))].map(
    (x) => [x, untrackedView(x)] as const,
  );
  let depth = 0;
  const removers = modules.map(({ name, module }) =>
    module.wrapForward((inputs, proceed) => {
      // Float32 inputs would widen a half model's arithmetic, and half ones would blur the reference.
      const given = depth++ === 0 && autocast === undefined ? castInputs(inputs, weights) : inputs;
      try {
        // `run` may have an autocast of its own, which must not reach a trial that has none.
        const output = autocast === undefined ? within({ autocast }, () => proceed(given)) : proceed(given);
        observe(
          name,
          [...tensorsIn(output)].filter((x) => isFloat(x.dtype)),
        );
        return output;
      } finally {
        depth--;
      }
    }),
  );
  try {
    operation('audit', () => {
      for (const [x] of originals) if (x.role !== 'parameter') x.rebind(map('copy', x.dtype, [x]));
      model.to(weights);
    });
    withForkedStream(() =>
      scope(
        () =>
          void within({ autocast, recordsGradients: false, allowsReplay: false }, () => runSynchronous('audit', run)),
      ),
    );
  } finally {
    for (const remove of removers) remove();
    for (const { module, training } of modules) module.training = training;
    for (const [x, original] of originals) {
      x.rebind(original);
      original.dispose();
    }
  }
}

/**
 * Finds where a model goes wrong in half precision. It calls `run`, which should call the model, once in float32 and
 * once in half, and compares every module's outputs. The report prints as a table. The model is left as it was.
 */
export function audit(model: Module, run: () => unknown, options?: AuditOptions): AuditReport {
  const { dtype, mode } = named('audit', () => {
    checkModule(model, 'the model');
    checkFunction(run, 'run');
    const given = checkOptions(options, ['dtype', 'mode']);
    return {
      dtype: checkChoice(given.dtype ?? 'float16', 'dtype', ['float16', 'bfloat16'] as const, 'DTYPE'),
      mode: checkChoice(given.mode ?? 'autocast', 'mode', ['autocast', 'weights'] as const),
    };
  });
  /** By module, each call's float32 outputs. */
  const references = new Map<string, AnyTensor[][]>();
  const tallies = new Map<string, Tally>();
  let firstFault: string | null = null;

  const remember = (name: string, outputs: AnyTensor[]): void => {
    references.set(name, [...(references.get(name) ?? []), outputs.map((x) => untrackedView(x))]);
  };
  const compare = (name: string, outputs: AnyTensor[]): void => {
    const tally = tallies.get(name) ?? new Tally();
    const call = new Tally();
    tallies.set(name, tally);
    for (const [index, exact] of (references.get(name)?.shift() ?? []).entries()) {
      const half = outputs[index];
      // A result whose size depends on the data, as after NMS, has nothing to be compared with.
      if (half !== undefined && half.numel > 0 && sameNumbers(half.shape, exact.shape)) {
        operation('audit', () => call.add(exact, half));
      }
      exact.dispose();
    }
    tally.merge(call);
    if (firstFault === null && isFault(call.summary(name))) firstFault = name;
  };
  try {
    runTrial(model, run, { weights: 'float32', autocast: undefined, observe: remember });
    if (references.size === 0)
      named('audit', () => fail('ARGUMENT', 'expected run to call the model, but it called no forward of it'));
    const half =
      mode === 'weights' ? { weights: dtype, autocast: undefined } : { weights: 'float32' as const, autocast: dtype };
    runTrial(model, run, { ...half, observe: compare });
  } finally {
    for (const exact of tensorsIn(references)) exact.dispose();
  }
  return new AuditReport(
    Array.from(tallies, ([name, tally]) => tally.summary(name)),
    firstFault,
  );
}
