import { unicodeEscape } from '../shared/unicode-escape.js';

// Control characters, and those that reverse the direction of text.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}]/gu;

/** A server's or a user's text, unable to move the cursor or to start a line of its own. */
export const plain = (text: unknown): string => String(text).replace(UNSAFE, unicodeEscape);

export const printJson = (value: unknown): void => console.log(plain(JSON.stringify(value)));

/** Rows in aligned columns. */
export function printRows(rows: readonly (readonly unknown[])[]): void {
  const cells = rows.map((row) => row.map(plain));
  const widthOf = (column: number) => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const lineOf = (row: string[]) => row.map((cell, column) => cell.padEnd(widthOf(column))).join('  ');
  for (const row of cells) console.log(lineOf(row).trimEnd());
}

let progressShownAtMs = Date.now();

/** Reports on standard error: as one changing line in a terminal, and otherwise as a new line every few seconds. */
export function showProgress(text: string): void {
  const { isTTY } = process.stderr;
  if (Date.now() - progressShownAtMs < (isTTY ? 200 : 5000)) return;
  progressShownAtMs = Date.now();
  // The cursor returns to the start of the line, so that the next output replaces the text.
  process.stderr.write(isTTY ? `${text}\x1b[K\r` : `${text}\n`);
}

/** Call before printing anything else. */
export function clearProgress(): void {
  if (process.stderr.isTTY) process.stderr.write('\x1b[K');
}
