// The built-in rules, whose step is a few launches for all the parameters.
import { checkOptions } from '../core/checks.js';
import { type UpdateRule, update } from '../core/gradient-kernels.js';
import { variable } from '../core/host-state.js';
import type { Tensor } from '../core/tensor.js';
import { type Algorithm, type Batch, overlaid } from './algorithm.js';
import { inLaunchOrder } from './list-launches.js';
import { gradientOf } from './parameter-state.js';

function stageLaunch(rule: UpdateRule, { device, members, rate, readMomentum, firstOverflow }: Batch) {
  const isSgd = rule.kind === 'sgd';
  const moments = !isSgd ? 2 : rule.momentum || readMomentum ? 1 : 0;
  const momentum = readMomentum && variable('float32', device, isSgd ? readMomentum : () => 1 - readMomentum());
  const tensors = members.map((state) => state.stageUpdate(gradientOf(state.parameter) as Tensor, moments));
  return { device, rule, scheduled: { rate, momentum }, tensors, firstOverflow };
}

/** `toRule` checks the options too. */
export function fusedAlgorithm<Options extends { lr?: number }>(
  name: string,
  defaults: Required<Options> & { lr: number },
  toRule: (options: Required<Options>) => UpdateRule,
): Algorithm {
  const ruleOf = (options: object): UpdateRule => toRule(options as Required<Options>);
  return {
    name,
    defaults,
    merge(base, given) {
      const merged = overlaid(base, checkOptions(given as Record<string, unknown> | undefined, Object.keys(base)));
      ruleOf(merged);
      return structuredClone(merged);
    },
    stage(batches) {
      const launches = batches.map((batch) => stageLaunch(ruleOf(batch.options), batch));
      return () => {
        for (const { rule, scheduled, tensors, firstOverflow } of inLaunchOrder(launches)) {
          update(rule, scheduled, tensors, firstOverflow);
          for (const staged of tensors) staged.finish();
        }
      };
    },
  };
}
