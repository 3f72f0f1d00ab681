// Which rows the benchmark has on a device.
import type * as hc from 'halfcore';
import { runPeakLoop } from '#diagnostics';
import { attentionWorkloads } from './attention.js';
import { compiledWorkloads } from './compiled.js';
import { convWorkloads } from './conv.js';
import { elementwiseWorkloads } from './elementwise.js';
import { matmulWorkloads } from './matmul.js';
import { modelWorkloads } from './models.js';
import { nmsWorkloads } from './nms.js';
import { normWorkloads } from './norm.js';
import { opWorkloads } from './ops.js';
import { sameDtypeWorkloads } from './same-dtype.js';
import { sampleNormWorkloads } from './sample-norms.js';
import { samplingWorkloads } from './sampling.js';
import { volumeWorkloads } from './volumes.js';
import type { Setting, Workload } from './workload.js';

const FAMILIES = [
  matmulWorkloads,
  convWorkloads,
  normWorkloads,
  nmsWorkloads,
  attentionWorkloads,
  sampleNormWorkloads,
  samplingWorkloads,
  volumeWorkloads,
  opWorkloads,
  modelWorkloads,
  compiledWorkloads,
  elementwiseWorkloads,
  sameDtypeWorkloads,
];

/** With dot products, one instruction does twice the operations. */
const hasBFloat16Dot = () => runPeakLoop('cpu', 'bfloat16', 1) > runPeakLoop('cpu', 'float32', 1);

export function settingFor(device: hc.Device, wantsGpuRows: boolean): Setting {
  const scaledDown = device === 'cpu' && wantsGpuRows;
  const suite = device === 'cpu' && !scaledDown ? 'cpu' : 'gpu';
  return { device, suite, scaledDown, hasFastBFloat16: suite === 'gpu' || hasBFloat16Dot() };
}

export const workloadsOf = (setting: Setting): Workload[] => FAMILIES.flatMap((family) => family(setting));
