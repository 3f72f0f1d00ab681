// The CPU's rows for `compile`. Each is timed beside the same step run eagerly.
import * as hc from 'halfcore';
import { detectorStep, EFFICIENTDET } from './detectors.js';
import { MOBILE_BLOCKS, MOBILE_LEARNING_RATE, mobileStep } from './mobile.js';
import { type PeerSpec, type Prepared, peerDtype, type Setting, type Workload } from './workload.js';

type Step = () => hc.Tensor;

/** Enough to record a step, and for a replay's update to show in a later loss. */
const CHECKED_STEPS = 6;
const MOBILE = { batch: 16, side: 224 };
const EFFICIENTDET_BATCH = 2;

/** A perceptron of three narrow layers, with Adam. */
function tinyStep(): Step {
  const { Linear, ReLU, Sequential } = hc.nn;
  const model = new Sequential(new Linear(8, 16), new ReLU(), new Linear(16, 16), new ReLU(), new Linear(16, 4));
  const optimizer = new hc.optim.Adam(model.parameters());
  const [x, labels] = [hc.randn([4, 8]), hc.arange(0, 4, { dtype: 'int32' })];
  return () => {
    optimizer.zeroGrad();
    const loss = hc.crossEntropy(model.forward(x), labels);
    loss.backward();
    optimizer.step();
    return loss;
  };
}

/** The steps that `compile` is measured on. */
export const STEPS = {
  mobile: (dtype: 'float32' | 'bfloat16') => mobileStep(MOBILE.batch, MOBILE.side, dtype),
  efficientDet: (dtype: hc.FloatType, side = EFFICIENTDET.side) =>
    detectorStep({ ...EFFICIENTDET, batch: EFFICIENTDET_BATCH, side }, dtype),
};

function compiledBesideEager(build: () => Step): Prepared {
  const twin = () => {
    hc.manualSeed(0);
    return build();
  };
  const [eager, run] = [twin(), hc.compile(twin())];
  const lossesOf = (step: Step) => {
    hc.manualSeed(1);
    return Array.from({ length: CHECKED_STEPS }, () => hc.scope(() => step().item()));
  };
  const check = () => {
    const [wanted, got] = [lossesOf(eager), lossesOf(run)];
    if (got.some((loss, index) => loss !== wanted[index])) throw new Error(`the losses are ${got}; eager's, ${wanted}`);
    if (!(Math.min(...got.slice(1)) < (got[0] ?? 0))) throw new Error(`the losses do not fall: ${got}`);
    if (run.stats.replays < 2) throw new Error(`only ${run.stats.replays} of ${CHECKED_STEPS} steps were replays`);
  };
  return { run, eager, check };
}

function workload(group: string, shape: string, build: () => Step, peer: PeerSpec, dtype = peer.dtype): Workload {
  const prepare = () => compiledBesideEager(build);
  return { group, shape, dtype, work: undefined, isNetwork: true, peer: () => peer, prepare };
}

export function compiledWorkloads(setting: Setting): Workload[] {
  if (setting.suite !== 'cpu') return [];
  const networks = (['float32', 'bfloat16'] as const).flatMap((dtype) => [
    workload(
      'compiled step',
      `MobileNetV3, batch ${MOBILE.batch}`,
      () => STEPS.mobile(dtype),
      { kind: 'mobile', dtype: peerDtype(setting, dtype), blocks: MOBILE_BLOCKS, ...MOBILE, lr: MOBILE_LEARNING_RATE },
      dtype,
    ),
    workload(
      'compiled step',
      `${EFFICIENTDET.name}, ${EFFICIENTDET_BATCH}×${EFFICIENTDET.side}²`,
      () => STEPS.efficientDet(dtype),
      { kind: EFFICIENTDET.kind, dtype },
    ),
  ]);
  return [
    ...networks,
    workload('compiled tiny step', 'perceptron', tinyStep, { kind: 'perceptron', dtype: 'float32' }),
  ];
}
