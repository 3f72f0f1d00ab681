import { runSynchronous } from '../core/checks.js';

let recording = true;

export function isRecording(): boolean {
  return recording;
}

export function withRecording<T>(enabled: boolean, body: () => T): T {
  const outer = recording;
  recording = enabled;
  try {
    return body();
  } finally {
    recording = outer;
  }
}

/** Runs `fn` without recording a graph. */
export function noGrad<T>(fn: () => T): T {
  return withRecording(false, () => runSynchronous('noGrad', fn));
}
