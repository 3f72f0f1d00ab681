import { HalfcoreError } from 'halfcore';
import { InputError } from 'halfcore/vision';

export { InputError };

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Runs a program. A fault in its input is one line and exit status 1; a bug keeps its stack. */
export async function runProgram(main: () => Promise<void> | void): Promise<void> {
  try {
    await main();
  } catch (error) {
    const expected = error instanceof HalfcoreError && ['DEVICE', 'FORMAT', 'OUT_OF_MEMORY'].includes(error.code);
    if (!(error instanceof InputError || expected)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}
