import { Output } from '../autograd/graph.js';
import { leafOf } from '../autograd/leaf.js';
import { context } from '../context.js';
import { transferred } from '../core/arrange.js';
import { checkArray, checkFloat, checkNumber, checkRecord, checkTensor, isRecord } from '../core/checks.js';
import { markAsOurs } from '../core/copies.js';
import { describe, fail, named } from '../core/errors.js';
import { refuseInRecording, type StateWatch, variable } from '../core/host-state.js';
import { at } from '../core/layout.js';
import { operation } from '../core/scope.js';
import type { Tensor } from '../core/tensor.js';
import { logChange } from '../core/undo-log.js';
import { checkWritable } from '../ops/convert.js';
import type { Algorithm, GroupOptions } from './algorithm.js';
import { groupByDevice } from './list-launches.js';
import { gradientOf, ParameterState, type SavedParameterState } from './parameter-state.js';
import { checkGroupRates, RateSetting, type Rates } from './rates.js';
import { userAlgorithm } from './user-algorithm.js';

/** Parameters with options of their own. */
export type ParameterGroup<Options> = Options & { params: readonly Tensor[] };
export type ParameterList<Options> = readonly Tensor[] | readonly ParameterGroup<Options>[];

export interface OptimizerState {
  kind: string;
  lr: number;
  /** The `lr` that the groups' own rates are relative to. */
  baseLr: number;
  /** An `lr` and each group's rate at it, if a schedule's floor has changed their ratios. */
  scheduled?: { lr: number; groups: number[] };
  groups: { options: Record<string, unknown>; parameters: SavedParameterState[] }[];
}

/** What `update` gets of its group's options. `lr` is the rate of this step, as a 0-d tensor. */
export type UpdateOptions<Options> = Omit<Options, 'lr'> & { readonly lr: Tensor };

interface Group {
  readonly options: GroupOptions;
  readonly states: readonly ParameterState[];
}

function configuredRates(lr: number, groups: readonly Group[]): Rates {
  return { lr, groups: groups.map(({ options }) => options.lr) };
}

function loadRates({ lr, baseLr, scheduled }: OptimizerState, groups: readonly Group[]): RateSetting {
  const configured = configuredRates(checkNumber(baseLr, 'baseLr', 0), groups);
  if (scheduled !== undefined) checkRecord(scheduled, 'scheduled');
  return new RateSetting(
    checkNumber(lr, 'lr', 0),
    configured,
    scheduled && {
      lr: checkNumber(scheduled.lr, 'scheduled.lr', 0),
      groups: checkGroupRates(scheduled.groups, 'scheduled.groups', groups.length),
    },
  );
}

/**
 * Keeps the state, and a float32 master copy of each 16-bit parameter. For a rule of your own, extend it and implement
 * `update`.
 */
export abstract class Optimizer<Options extends { lr?: number } = { lr?: number }> {
  readonly #algorithm: Algorithm;
  #groups: readonly Group[];
  /** @internal */
  rates: RateSetting;
  /** @internal The momentum, or first beta, that a schedule has put in place of every group's own. */
  cycledMomentum: number | undefined;

  /** `options` are JSON values, and each group's defaults. `lr` is 1e-3 unless given. */
  constructor(parameters: ParameterList<Partial<Options>>, options?: Options);
  /** @internal */
  constructor(parameters: unknown, options: object | undefined, builtIn: Algorithm);
  constructor(parameters: unknown, options?: object, builtIn?: Algorithm) {
    const algorithm = builtIn ?? userAlgorithm(new.target.name || 'Optimizer', () => this.update?.bind(this));
    this.#algorithm = algorithm;
    const shared = named(algorithm.name, () => algorithm.merge(algorithm.defaults, options));
    this.#groups = operation(algorithm.name, () => this.#makeGroups(parameters, shared));
    this.rates = new RateSetting(shared.lr, configuredRates(shared.lr, this.#groups), undefined, true);
  }

  /**
   * Returns a parameter's new value, from its float32 value and gradient. `state` is the parameter's own, empty at first,
   * and keeps the tensors that are put in it. `SGD`, `Adam` and `AdamW` are fused kernels, and never call this.
   */
  update?(
    parameter: Tensor,
    gradient: Tensor,
    state: Record<string, Tensor | undefined>,
    options: UpdateOptions<Options>,
  ): Tensor;

  /** The learning rate. Setting it keeps the ratio of each group's rate to this one. */
  get lr(): number {
    const { lr } = this.rates;
    // The caller may build it into a launch.
    context.recorder?.watch(this.rates, () => ({ check: () => (this.rates.lr === lr ? 'holds' : 'differs') }));
    return lr;
  }

  set lr(value: number) {
    named(this.#algorithm.name, () => {
      refuseInRecording('set the learning rate', 'set it between calls');
      this.rates = this.rates.withLr(value);
    });
  }

  /** Updates each parameter that has a gradient. Nothing changes when it throws. */
  step(): void {
    operation(`${this.#algorithm.name}.step`, () => this.stageStep(undefined)());
  }

  /** Sets each parameter's `grad` to null. */
  zeroGrad(): void {
    for (const parameter of this.parameters()) if (!parameter.isDisposed) leafOf(parameter).replaceGradient(undefined);
  }

  /** The options and state. Its tensors are views of the optimizer's own. */
  stateDict(): OptimizerState {
    const { lr, configured, scheduled } = this.rates;
    return operation(`${this.#algorithm.name}.stateDict`, () => ({
      kind: this.#algorithm.name,
      lr,
      baseLr: configured.lr,
      ...(scheduled && { scheduled: { lr: scheduled.lr, groups: [...scheduled.groups] } }),
      groups: this.#groups.map(({ options, states }) => ({
        options: structuredClone(options),
        parameters: states.map((state) => state.save()),
      })),
    }));
  }

  /** Takes over the options and a copy of the state. Nothing changes when it throws. */
  loadStateDict(state: OptimizerState): void {
    const { name, defaults, merge } = this.#algorithm;
    operation(`${name}.loadStateDict`, () => {
      refuseInRecording("load an optimizer's state", 'load it between calls');
      checkRecord(state, 'the state');
      if (state.kind !== name) fail('ARGUMENT', `expected the state of ${name}, got that of ${describe(state.kind)}`);
      checkArray(state.groups, "the state's groups");
      const [expected, got] = [
        this.#groups.map(({ states }) => states.length),
        Array.from(state.groups, (group) => group?.parameters?.length),
      ];
      if (String(expected) !== String(got)) {
        fail('ARGUMENT', `expected groups of ${describe(expected)} parameters, got ${describe(got)}`);
      }
      const saved = (index: number) => state.groups[index] as OptimizerState['groups'][number];
      const groups = this.#groups.map(({ states }, index) => ({
        options: merge(defaults, saved(index).options),
        states,
      }));
      const rates = loadRates(state, groups);
      const installers = groups.flatMap(({ states }, index) =>
        states.map((each, position) =>
          each.stageLoad(
            saved(index).parameters[position] as SavedParameterState,
            `parameter ${position} of group ${index}`,
          ),
        ),
      );
      for (const install of installers) install();
      const previous = [this.#groups, this.rates] as const;
      [this.#groups, this.rates] = [groups, rates];
      logChange({
        undo: () => {
          [this.#groups, this.rates] = previous;
        },
      });
    });
  }

  /** @internal */
  parameters(): Tensor[] {
    return this.#groups.flatMap(({ states }) => states.map((state) => state.parameter));
  }

  /**
   * @internal Makes a step's checks and tensors, and returns the function that takes it, to be called in the same scope.
   * The device skips the step unless `firstOverflow` says that there was none.
   */
  stageStep(firstOverflow: Tensor<'int32'> | undefined): () => void {
    for (const parameter of this.parameters()) checkTensor(parameter, 'a parameter');
    context.recorder?.watch(this, () => this.#watchGroups());
    const readMomentum = this.cycledMomentum === undefined ? undefined : () => this.cycledMomentum as number;
    const batches = this.#groups.flatMap(({ options, states }, index) => {
      const active = states.filter(({ parameter }) => parameter.numel > 0 && gradientOf(parameter));
      return Array.from(
        groupByDevice(active, (state) => state.parameter),
        ([device, members]) => ({
          device,
          options,
          members,
          rate: variable('float32', device, this.#rateOf(index)),
          readMomentum,
          firstOverflow: firstOverflow && transferred(firstOverflow, device),
        }),
      );
    });
    const takeStep = this.#algorithm.stage(batches);
    return () => {
      takeStep();
      // Only now, as parameters that share a buffer would take each other's updates for overwrites.
      for (const { members } of batches) for (const state of members) state.noteMatch();
    };
  }

  #watchGroups(): StateWatch {
    const [groups, wasCycled] = [this.#groups, this.cycledMomentum !== undefined];
    return {
      check: () => (this.#groups === groups && wasCycled === (this.cycledMomentum !== undefined) ? 'holds' : 'expired'),
    };
  }

  #rateOf(group: number): () => number {
    return () => at(this.rates.current.groups, group);
  }

  #makeGroups(parameters: unknown, shared: GroupOptions): Group[] {
    checkArray(parameters, 'the parameters');
    const seen = new Set<Tensor>();
    const groups = Array.from(isRecord(parameters[0]) ? parameters : [{ params: parameters }], (group) => {
      checkRecord(group, 'each group');
      const { params, ...own } = group;
      checkArray(params, "a group's params");
      const options = this.#algorithm.merge(shared, own);
      const states = Array.from(params, (parameter) => {
        checkFloat(parameter, 'each parameter');
        checkWritable(parameter, 'a parameter');
        if (parameter.history instanceof Output)
          fail('AUTOGRAD', "expected leaf tensors, got an op's result, which gets no grad");
        if (seen.has(parameter)) fail('ARGUMENT', `parameter ${seen.size} was given before`);
        seen.add(parameter);
        return new ParameterState(parameter);
      });
      return { options, states };
    });
    if (seen.size === 0) fail('ARGUMENT', 'expected at least one parameter, got none');
    for (const parameter of seen) {
      if (parameter.role === undefined) parameter.hold().role = 'parameter';
      parameter.storage.isWeight = true;
      leafOf(parameter).conformGradient();
    }
    return groups;
  }
}

markAsOurs(Optimizer);

export function checkOptimizer(value: unknown): asserts value is Optimizer {
  if (!(value instanceof Optimizer)) fail('ARGUMENT', `expected an optimizer, got ${describe(value)}`);
}
