const TERMINAL_INTERVAL_MS = 200;
const LOG_INTERVAL_MS = 5000;

/** Reports on standard error: as one changing line in a terminal, and otherwise as a new line every few seconds. */
export class Progress {
  private shownAtMs = Date.now();

  update(text: string): void {
    const { isTTY } = process.stderr;
    if (Date.now() - this.shownAtMs < (isTTY ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS)) return;
    this.shownAtMs = Date.now();
    // The cursor returns to the start of the line, so that the next output replaces the text.
    process.stderr.write(isTTY ? `${text}\x1b[K\r` : `${text}\n`);
  }

  /** Call before printing anything else. */
  clear(): void {
    if (process.stderr.isTTY) process.stderr.write('\x1b[K');
  }
}
