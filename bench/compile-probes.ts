// What `compile` costs, other than a step's time. Each needs a process to itself, and returns one number.
import * as hc from 'halfcore';
import { median } from '#timing';
import { STEPS } from './compiled.js';
import { inference, peakOf } from './memory-probes.js';
import { untilReplayed } from './workload.js';

export const INFERENCE_SIDE = 800;
/** ResNet-50's first stage has 256 channels at a quarter of the side. */
export const LARGEST_ACTIVATION_BYTES = 4 * 256 * (INFERENCE_SIDE / 4) ** 2;
/** Compiling takes as long at any size, and a short step hides less of it. */
const SMALL_SIDE = 128;
const WATCHED_CALLS = 10;

/** Compiles the work, and calls it up to its first replay. */
function replaying(work: () => hc.Tensor): hc.Compiled<[], hc.Tensor> {
  const compiled = hc.compile(work);
  untilReplayed(compiled, () => void compiled());
  return compiled;
}

function millisecondsOf(work: () => unknown): number {
  const start = performance.now();
  hc.scope(() => void work());
  return performance.now() - start;
}

const usualMilliseconds = (work: () => unknown) => median(Array.from({ length: 7 }, () => millisecondsOf(work)));

export const compileProbes = {
  /** With the model and its optimizer. */
  stepPeak(network: keyof typeof STEPS, isCompiled: boolean): number {
    const step = STEPS[network]('float32');
    return peakOf(isCompiled ? replaying(step) : step, true);
  },

  /** Beyond the image, the weights and their packed copies. */
  compiledInferencePeak(): number {
    const forward = inference(INFERENCE_SIDE, INFERENCE_SIDE, 'float32');
    hc.scope(() => void forward());
    const resident = hc.memoryStats().liveBytes;
    return peakOf(replaying(forward), true) - resident;
  },

  /** The milliseconds of the calls up to the first replay, less what their steps take anyway. */
  compileTime(): number {
    const step = STEPS.efficientDet('float32', SMALL_SIDE);
    const eagerMs = usualMilliseconds(step);
    const start = performance.now();
    const compiled = replaying(step);
    const totalMs = performance.now() - start;
    return totalMs - compiled.stats.recordings * eagerMs - usualMilliseconds(compiled);
  },

  /** The longest that a timer of 1 ms waits from one tick to the next, while calls follow each other. */
  async longestStall(): Promise<number> {
    const compiled = replaying(inference(INFERENCE_SIDE, INFERENCE_SIDE, 'float32'));
    (await compiled.async()).dispose();
    let [last, longest] = [performance.now(), 0];
    const tick = () => {
      const now = performance.now();
      [last, longest] = [now, Math.max(longest, now - last)];
    };
    const timer = setInterval(tick, 1);
    for (let call = 0; call < WATCHED_CALLS; call++) (await compiled.async()).dispose();
    clearInterval(timer);
    tick();
    return longest;
  },
};
