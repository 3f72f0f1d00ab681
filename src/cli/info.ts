import { release } from 'node:os';
import { availableGpus, type Device, defaultDevice, setDefaultDevice } from '../core/device.js';
import { describeDevice, threadCount } from '../native/diagnostics.js';
import { packageVersion } from '../native/loader.js';
import { formatColumns, messageOf, type Outcome, type Request } from './command.js';

export interface MachineReport {
  halfcore: string;
  node: string;
  platform: string;
  cpu: { name: string; instructionSet: string; threads: number };
  gpus: { device: Device; name: string; architecture: string; simulated: boolean }[];
  /** Why there is no GPU, or why some are left out. */
  cudaProblems: string[];
  device: Device;
  environment: Record<string, string | undefined>;
}

/** Makes the requested device the default one. Throws if it is not available. */
export function chooseDevice({ device }: Request): Device {
  if (device !== undefined) setDefaultDevice(device as Device);
  return defaultDevice();
}

export function describeMachine(device: Device): MachineReport {
  const { name, architecture } = describeDevice('cpu');
  const { usable, complaints } = availableGpus();
  const settings = Object.entries(process.env).filter(([key]) => /^(HALFCORE_|CUDA_VISIBLE_DEVICES$)/.test(key));
  return {
    halfcore: packageVersion(),
    node: process.versions.node,
    platform: `${process.platform}-${process.arch} ${release()}`,
    cpu: { name, instructionSet: architecture, threads: threadCount() },
    gpus: usable.map((gpu) => ({ device: gpu, ...describeDevice(gpu) })),
    cudaProblems: complaints,
    device,
    environment: Object.fromEntries(settings),
  };
}

export function formatMachine({ cpu, gpus, cudaProblems, environment, ...machine }: MachineReport): string {
  return formatColumns([
    ['halfcore', machine.halfcore],
    ['Node', `${machine.node} on ${machine.platform}`],
    ['CPU', `${cpu.name} (${cpu.instructionSet}, ${cpu.threads} thread${cpu.threads === 1 ? '' : 's'})`],
    ...gpus.map((gpu) => [gpu.simulated ? 'Simulator' : 'GPU', `${gpu.device} ${gpu.name} (${gpu.architecture})`]),
    ...cudaProblems.map((problem) => [gpus.length === 0 ? 'No CUDA' : 'Left out', problem]),
    ['Device', machine.device],
    ...Object.entries(environment).map(([key, value]) => ['Setting', `${key}=${value}`]),
  ]);
}

export function run(request: Request): Outcome {
  let device: Device;
  try {
    device = chooseDevice(request);
  } catch (cause) {
    // The rest of the report is most needed now.
    const machine = describeMachine('cpu');
    const error = messageOf(cause);
    const text = `${formatMachine(machine).replace(/^(Device +).*/m, '$1none')}\n\n${error}`;
    return { report: { ...machine, device: null, error }, text, succeeded: false };
  }
  const machine = describeMachine(device);
  return { report: machine, text: formatMachine(machine), succeeded: true };
}
