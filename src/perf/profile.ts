import { context, type ModuleCall, within } from '../context.js';
import { runSynchronous } from '../core/checks.js';
import { dtypes, sizeOf } from '../core/dtype.js';
import { fail, named } from '../core/errors.js';
import { installNewWatchers } from '../core/owners.js';
import type { StorageView } from '../launch/description.js';
import type { Launch, LaunchObserver, Located } from '../launch/launch.js';
import type { KernelSpan } from '../native/binding.js';
import { type Device, deviceInfo, profiledKernels, startProfile, stopProfile } from '../native/devices.js';
import type { Module } from '../nn/module.js';
import { Profile, type TimedLaunch } from './report.js';

/** One launch, which a GPU may run as several kernels. */
interface Entry {
  op: string;
  moduleCall: ModuleCall | undefined;
  device: Device;
  shapes: number[][];
  bytes: number;
  flops: number;
  /** Its range of the profile's kernels. */
  first: number;
  end: number;
}

/** A broadcast element counts once. */
function distinctBytes({ layout: { shape, strides }, dtypeCode }: StorageView<Located>): number {
  const count = shape.reduce((product, size, dim) => (strides[dim] === 0 ? product : product * size), 1);
  return count * sizeOf(dtypes[dtypeCode] ?? 'uint8');
}

function costOf({
  family,
  scalars,
  operands,
  roles,
}: Launch<Located>): Pick<Entry, 'device' | 'shapes' | 'bytes' | 'flops'> {
  const shapes: number[][] = [];
  let [device, bytes, largest] = ['cpu' as Device, 0, 0];
  for (const [index, operand] of operands.entries()) {
    if (typeof operand !== 'object') continue;
    const access = roles[index]?.access;
    device = operand.storage.device;
    shapes.push([...operand.layout.shape]);
    bytes += distinctBytes(operand) * (access === 'read' || access === 'write' ? 1 : 2);
    largest = Math.max(largest, operand.layout.numel);
  }
  return { device, shapes, bytes, flops: family.description.flops?.(scalars as never) ?? largest };
}

class Profiler implements LaunchObserver<Located> {
  readonly entries: Entry[] = [];

  observe(launch: Launch<Located>, proceed: () => void): void {
    const [before, entriesBefore] = [profiledKernels(), this.entries.length];
    proceed();
    // A launch may first have to recompute an operand, and those kernels have entries of their own.
    const first = this.entries.length > entriesBefore ? (this.entries.at(-1) as Entry).end : before;
    const { op = launch.family.name, moduleCall } = context;
    this.entries.push({ op, moduleCall, first, end: profiledKernels(), ...costOf(launch) });
  }
}

/** A module that no search finds, as in a `#private` field, counts as its caller. */
function pathOf(call: ModuleCall | undefined, searched: Set<object>): string | null {
  if (call === undefined) return null;
  const callerPath = pathOf(call.caller, searched);
  const module = call.module as Module;
  // A search gives each module inside its path.
  if (callerPath === null && !searched.has(module)) module.namedModules();
  if (callerPath === null) searched.add(module);
  return module.dottedPath || (callerPath ?? '');
}

/** The main kernels share the launch's own bytes and arithmetic equally. */
function kernelsOf(
  entry: Entry,
  spans: readonly KernelSpan[],
  module: string | null,
  hasClock: boolean,
): TimedLaunch[] {
  const own = spans.slice(entry.first, entry.end);
  const mainCount = own.filter(({ isMain }) => isMain).length;
  return own.map(({ name, isMain, helperBytes, start, end }) => ({
    device: entry.device,
    start: hasClock ? start : null,
    launch: {
      op: entry.op,
      module,
      kernel: name,
      shapes: entry.shapes,
      milliseconds: hasClock ? end - start : null,
      bytes: helperBytes + (isMain ? entry.bytes / mainCount : 0),
      flops: isMain ? entry.flops / mainCount : 0,
    },
  }));
}

/**
 * Runs `fn`, and reports every kernel that it launches, backward included, timed by the device's own clock. It changes
 * no result. The report prints as a table of the costliest ops and layers.
 */
export function profile(fn: () => unknown): Profile {
  if (context.profiler !== undefined) named('profile', () => fail('ARGUMENT', 'another profile is being taken'));
  const profiler = new Profiler();
  let spans: KernelSpan[];
  installNewWatchers();
  startProfile();
  try {
    within({ profiler }, () => runSynchronous('profile', fn));
  } finally {
    spans = named('profile', stopProfile);
  }
  const devices = new Set(profiler.entries.map(({ device }) => device));
  const simulated = new Set([...devices].filter((device) => deviceInfo(device).simulated));
  const searched = new Set<object>();
  return new Profile(
    profiler.entries.flatMap((entry) =>
      kernelsOf(entry, spans, pathOf(entry.moduleCall, searched), !simulated.has(entry.device)),
    ),
  );
}
