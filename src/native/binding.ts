import { loadAddon } from './loader.js';

declare const handleBrand: unique symbol;

/** Keeps a native buffer alive. Kernels take it as a call argument, so that it cannot be collected during the call. */
export interface Handle {
  readonly [handleBrand]: true;
}

export type HostArray = Float32Array | Int32Array | BigInt64Array | Uint8Array;

/** A tensor's own memory. Halves are their bits. */
export type KernelArray = HostArray | Uint16Array;
export type CpuKernelCallback = (
  inputs: KernelArray[],
  outputs: KernelArray[],
  ints: number[],
  floats: number[],
) => void;

export interface DeviceInfo {
  name: string;
  /** The CPU's instruction set in use, or a GPU's `sm_NN`. */
  architecture: string;
  simulated: boolean;
  /** 0 for the CPU. */
  multiprocessors: number;
}

export interface MemoryStats {
  /** Held by tensors, including unreachable ones that have not been reclaimed yet. */
  liveBytes: number;
  peakBytes: number;
  /** Free, and kept for reuse. */
  cachedBytes: number;
  /** All that is held from the device: live and cached memory, and the gaps between tensors. */
  reservedBytes: number;
}

/** From a matrix product's description to its plan. */
export type TunedPlans = Record<string, string>;

export interface KernelSpan {
  name: string;
  /** False for a kernel that only prepares or finishes the work of others, such as one that adds partial sums. */
  isMain: boolean;
  /** What it reads and writes for such work, besides its share of the launch's operands. */
  helperBytes: number;
  /** Milliseconds since the device's first kernel. */
  start: number;
  end: number;
}

/** A device is 0 for the CPU and 1 + n for GPU n. Only this folder calls these. */
interface Addon {
  readonly formulas: readonly string[];
  useNumbers(numbers: Float64Array): void;
  submit(...handles: (Handle | undefined)[] | [Handle[]]): void;
  configure(poison: boolean, exactSizes: boolean): void;
  loadCuda(path: string): number;
  deviceInfo(device: number): DeviceInfo;
  synchronize(device: number): void;
  threads(): number;
  setThreads(count: number): void;
  allocate(device: number, bytes: number): Handle;
  window(whole: Handle, byteOffset: number, bytes: number): Handle;
  free(handle: Handle): void;
  findCopy(source: Handle, key: readonly number[]): Handle | undefined;
  keepCopy(source: Handle, key: readonly number[], copy: Handle): void;
  copy(target: Handle, source: Handle): void;
  upload(source: HostArray, target: Handle, byteOffset: number): void;
  download(target: HostArray, source: Handle, byteOffset: number): void;
  downloadAsync(bytes: number, source: Handle, byteOffset: number): Promise<ArrayBuffer>;
  addProgram(device: number, program: number, description: Float64Array): void;
  removeProgram(device: number, program: number): void;
  bindSlot(device: number, program: number, slot: number, buffer: Handle | undefined, byteOffset: number): void;
  copyIntoSlot(device: number, program: number, slot: number, source: Handle, byteOffset: number): void;
  copyFromSlot(device: number, program: number, slot: number, target: Handle, byteOffset: number): void;
  slotWindow(device: number, program: number, slot: number): Handle;
  beginReplay(device: number, program: number, inBackground: boolean, refilled: Int32Array): boolean;
  endReplay(device: number): void;
  prepareLaunches(device: number, program: number, first: number, end: number): void;
  runLaunches(device: number, program: number, first: number, end: number, only: number): void;
  lastDispatched(device: number, program: number): number;
  startInBackground(device: number, program: number): () => Promise<void>;
  reapBackground(): void;
  releaseArenas(): void;
  takeWarnings(): string[] | undefined;
  addCpuKernel(name: string, run: CpuKernelCallback): number;
  addGpuKernel(device: number, name: string, entry: string, ptx: string): number;
  compileCuda(library: string, fileName: string, source: string, capability: number): string;
  memoryStats(device: number): MemoryStats;
  resetPeakMemory(device: number): void;
  setMemoryLimit(device: number, bytes: number): void;
  emptyCache(device: number): void;
  collectGarbage(): void;
  forcedCollections(full: boolean): number;
  setCollector(collect: (full: boolean) => void): void;
  addWeakly(list: number, value: object): void;
  takeWeakList(list: number): (object | undefined)[];
  startTrace(): void;
  stopTrace(): string[];
  requestPlan(name: string, multiprocessors: number): void;
  addTunedPlans(device: number, plans: TunedPlans): void;
  startTuning(device: number): void;
  stopTuning(device: number): TunedPlans;
  markTime(device: number): void;
  takeTimeMarks(device: number): number[];
  startProfile(): void;
  profiledKernels(): number;
  stopProfile(): KernelSpan[];
  runPeakLoop(device: number, dtype: number, iterations: number): number;
  joinJob(path: string): { rank: number; worldSize: number; localRank: number };
  connectGpu(device: number, ncclLibrary: string): string;
  startCollective(
    ...call: [
      label: string,
      kind: number,
      count: number,
      root: number,
      background: boolean,
      tally: number,
      data: Handle,
      dtype: number,
      offset: number,
    ]
  ): number;
  finishCollective(ticket: number): number;
  leaveJob(exitCode: number): void;
}

export const addon = loadAddon() as Addon;

export const isPoisoning = process.env.HALFCORE_POISON === '1';

addon.configure(isPoisoning, process.env.HALFCORE_EXACT_ALLOCATIONS === '1');
