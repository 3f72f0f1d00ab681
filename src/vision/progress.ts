const BAR_WIDTH = 24;
const REDRAW_MILLISECONDS = 100;

export function formatSeconds(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 100) return `${whole} s`;
  return whole < 6000 ? `${Math.round(whole / 60)} min` : `${(whole / 3600).toFixed(1)} h`;
}

/** A bar that redraws itself on a terminal. In a log it writes a line for each tenth of the way. */
export class Progress {
  readonly #startedAt = performance.now();
  readonly #first: number;
  #shownAt = Number.NEGATIVE_INFINITY;
  #shown: number;

  /** `done` is where a resumed run starts. */
  constructor(
    readonly label: string,
    readonly total: number,
    done = 0,
  ) {
    this.#first = this.#shown = done;
  }

  /** `note` is called only when the bar is drawn, so it may wait for the GPU. Reaching the total ends the line. */
  update(done: number, note?: () => string): void {
    const { isTTY, columns } = process.stderr;
    const now = performance.now();
    const tenths = (count: number) => Math.floor((10 * count) / this.total);
    const isDue = isTTY ? now - this.#shownAt >= REDRAW_MILLISECONDS : tenths(done) > tenths(this.#shown);
    const isLast = done >= this.total;
    if (!isDue && !isLast) return;
    [this.#shownAt, this.#shown] = [now, done];

    const elapsed = (now - this.#startedAt) / 1000;
    const left = (elapsed * (this.total - done)) / Math.max(1, done - this.#first);
    const bar = '#'.repeat(Math.floor(BAR_WIDTH * Math.min(1, done / this.total))).padEnd(BAR_WIDTH, '-');
    const count = `${String(done).padStart(String(this.total).length)}/${this.total}`;
    const time = isLast ? `in ${formatSeconds(elapsed)}` : `${formatSeconds(left)} left`;
    const line = [`${this.label} [${bar}] ${count}`, note?.(), time].filter(Boolean).join('  ');
    process.stderr.write(isTTY ? `\r${line.slice(0, (columns || 80) - 1)}\x1b[K${isLast ? '\n' : ''}` : `${line}\n`);
  }
}
