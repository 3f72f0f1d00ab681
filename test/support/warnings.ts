import { setImmediate as nextTurn } from 'node:timers/promises';

/** The messages of the process warnings that `work` causes, which are then not printed. */
export async function warningsDuring(work: () => unknown): Promise<string[]> {
  await nextTurn();
  const messages: string[] = [];
  const listeners = process.listeners('warning');
  process.removeAllListeners('warning').on('warning', (warning) => messages.push(warning.message));
  try {
    await work();
    await nextTurn();
  } finally {
    process.removeAllListeners('warning');
    for (const listener of listeners) process.on('warning', listener);
  }
  return messages;
}
