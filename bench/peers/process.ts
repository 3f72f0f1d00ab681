import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';

/** The checkout, as seen from compiled/bench/peers/. */
export const ROOT = new URL('../../../', import.meta.url);

/** A child process that says its version, and then answers each line of JSON with one. */
export class PeerProcess {
  readonly #child;
  readonly #lines;

  constructor(
    readonly command: string,
    parameters: string[],
    environment: Record<string, string> = {},
  ) {
    this.#child = spawn(command, parameters, {
      env: { ...process.env, ...environment },
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  }

  async answer<Answer>(): Promise<Answer> {
    const line = await this.#lines.next();
    if (line.done) throw new Error(`the peer ${this.command} stopped; its own error is above`);
    return JSON.parse(line.value) as Answer;
  }

  ask<Answer>(request: unknown): Promise<Answer> {
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    return this.answer();
  }

  close(): void {
    this.#child.stdin.end();
  }
}
