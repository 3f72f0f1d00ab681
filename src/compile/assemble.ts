// Turns the steps of a call into native programs, one for each device, and the order in which to run their parts.
import { Program, type ProgramLaunch } from '../launch/program.js';
import type { Device } from '../native/devices.js';
import { Dataflow } from './dataflow.js';
import { lifetimesOf, planMemory } from './plan-memory.js';
import { asLaunch, type HostStep, type LaunchStep, type Slot, type Step, usesOf } from './steps.js';

/** Launches that follow each other on one device, with no host step between them. */
export interface Segment {
  readonly program: Program<Slot>;
  /** The number of the first in the program. */
  readonly first: number;
  readonly steps: LaunchStep[];
}

export interface Assembly {
  readonly programs: ReadonlyMap<Device, Program<Slot>>;
  readonly parts: readonly (Segment | HostStep)[];
  /** Every slot that a step uses. */
  readonly slots: ReadonlySet<Slot>;
  readonly written: ReadonlySet<Slot>;
}

const deviceOf = (step: LaunchStep): Device => (usesOf(step).all[0] as Slot).device;

function launchesOn(device: Device, steps: readonly Step[], flow: Dataflow): ProgramLaunch<Slot>[] {
  const isOwn = (step: Step): step is LaunchStep => step.family !== 'host' && deviceOf(step) === device;
  /** For each position, and the end, how many of the device's launches come before it. */
  const counts = [0];
  for (const step of steps) counts.push((counts.at(-1) as number) + Number(isOwn(step)));
  return steps.flatMap((step, position) => {
    if (!isOwn(step)) return [];
    let [inputReady, weightsReady, needed] = [position, position, position + 1];
    if (step.family === 'conv' || step.family === 'matmul') {
      const { a, b, out } = step.operands;
      inputReady = flow.lastWriter(a.storage, position) + 1;
      weightsReady = flow.lastWriter(b.storage, position) + 1;
      needed = Math.min(flow.nextReader(out.storage, position), flow.nextWriter(out.storage, position), steps.length);
    }
    return {
      launch: asLaunch(step),
      inputReadyAt: counts[inputReady] as number,
      weightsReadyAt: counts[weightsReady] as number,
      resultNeededAt: counts[needed] as number,
    };
  });
}

export function assemble(steps: readonly Step[], isInArena: (slot: Slot) => boolean): Assembly {
  const flow = new Dataflow(steps);
  const slots = new Set(steps.flatMap((step) => usesOf(step).all));
  const written = new Set(steps.flatMap((step) => usesOf(step).writes));
  const programs = new Map<Device, Program<Slot>>();
  for (const device of new Set(Array.from(slots, (slot) => slot.device))) {
    const plan = planMemory(lifetimesOf(steps, (slot) => slot.device === device && isInArena(slot)));
    const layout = { ...plan, slots: [...slots].filter((slot) => slot.device === device), written };
    programs.set(device, new Program(device, launchesOn(device, steps, flow), layout));
  }

  const parts: (Segment | HostStep)[] = [];
  const counts = new Map<Program<Slot>, number>();
  for (const step of steps) {
    if (step.family === 'host') {
      parts.push(step);
      continue;
    }
    const program = programs.get(deviceOf(step)) as Program<Slot>;
    const [open, first] = [parts.at(-1), counts.get(program) ?? 0];
    if (open !== undefined && 'program' in open && open.program === program) open.steps.push(step);
    else parts.push({ program, first, steps: [step] });
    counts.set(program, first + 1);
  }
  return { programs, parts, slots, written };
}
