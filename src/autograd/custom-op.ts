import { checkFloat, checkFunction, checkSameDevice, checkTensor, runSynchronous } from '../core/checks.js';
import { describe, fail, formatShape, named, renamed } from '../core/errors.js';
import { broadcastsTo } from '../core/layout.js';
import { operation } from '../core/scope.js';
import { type AnyTensor, Tensor, view } from '../core/tensor.js';
import { closeScope, holdsSince, openScope } from '../core/tracking.js';
import { type Gradients, type Node, needsGrad, record, type Wants } from './graph.js';
import { withRecording } from './mode.js';
import { HeldTensor, type SavedTensor } from './saved.js';

export interface CustomResult {
  output: Tensor;
  /** Gives one gradient or `null` for each input. With one input, the array may be left out. */
  backward(gradient: Tensor): Tensor | null | readonly (Tensor | null)[];
}

interface Saved {
  backward: CustomResult['backward'];
}

function customRule(gradient: Tensor, { backward }: Saved, wants: Wants): Gradients {
  const returned = renamed(undefined, () => backward(view(gradient)));
  const gradients: readonly unknown[] = Array.isArray(returned) ? returned : [returned];
  if (gradients.length !== wants.length) {
    fail('AUTOGRAD', `expected ${wants.length} gradients, one for each input, got ${gradients.length}`);
  }
  return wants.map((want, index) => {
    const given = gradients[index];
    if (want === undefined || given === null) return undefined;
    checkFloat(given, `gradient ${index}`);
    checkSameDevice(gradient, given);
    if (!broadcastsTo(want.shape, given.shape)) {
      fail(
        'SHAPE',
        `expected gradient ${index} to have shape ${formatShape(want.shape)}, got ${formatShape(given.shape)}`,
      );
    }
    return given;
  });
}

/** Keeps alive a tensor object that `backward` may have closed over, as well as its values. */
function capture(tensor: AnyTensor): SavedTensor {
  const values = new HeldTensor(tensor);
  tensor.hold();
  return {
    check: () => values.check(),
    open: () => tensor,
    release() {
      values.release();
      tensor.release();
    },
  };
}

/**
 * Makes an op with a gradient of your own. `forward` runs without recording. Its inputs and the tensors that it makes
 * stay alive until `backward` has run, even across `scope`.
 */
export function customOp<Inputs extends unknown[]>(
  name: string,
  forward: (...inputs: Inputs) => CustomResult,
): (...inputs: Inputs) => Tensor {
  named('customOp', () => {
    if (typeof name !== 'string') fail('ARGUMENT', `expected the name to be a string, got ${describe(name)}`);
    checkFunction(forward, 'forward');
  });
  return (...inputs) =>
    operation(name, () => {
      const tensors = inputs.map((input) => (Tensor.is(input) ? input : undefined));
      for (const [index, tensor] of tensors.entries()) if (tensor) checkTensor(tensor, `input ${index}`);
      const mark = openScope();
      let output: Tensor | undefined;
      try {
        // Views, so that the caller may dispose its own tensors before backward.
        const views = inputs.map((input) => (Tensor.is(input) ? view(input) : input)) as Inputs;
        const result = withRecording(false, () => runSynchronous(name, () => forward(...views)));
        checkFloat(result?.output, 'the `output` that forward returns');
        checkFunction(result.backward, 'the `backward` that forward returns');
        output = record(view(result.output), tensors, customRule, { backward: result.backward });
        if (tensors.some(needsGrad)) {
          const made = holdsSince(mark).filter((held) => held !== output);
          (output.history as Node).alsoSave(
            made
              .filter(Tensor.is)
              .filter((held) => !held.isDisposed)
              .map(capture),
          );
        }
        return output;
      } finally {
        closeScope(mark, output);
      }
    });
}
