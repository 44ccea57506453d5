import { createWriteStream, lstatSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import type { Exported, Formatter } from './export-formats.js';
import type { Progress } from './progress.js';

/**
 * Writes entries as they come, no faster than the reader takes them, and returns their number. A file gets its name only
 * once it is whole, so that nobody books a month of which half is missing.
 */
export async function writeExport(
  entries: AsyncIterable<Exported>,
  formatter: Formatter,
  file: string | undefined,
  progress: Progress,
): Promise<number> {
  let count = 0;
  async function* text(): AsyncGenerator<string> {
    // Nothing is written before the first read has succeeded.
    for await (const entry of entries) {
      yield (count === 0 ? formatter.start : '') + formatter.entry(entry, count);
      progress.update(`Exported so far: ${++count}`);
    }
    yield (count === 0 ? formatter.start : '') + formatter.end;
  }

  // A link, a pipe or a device, such as /dev/stdout, must be written to and not replaced.
  const isReplaced = file && lstatSync(file, { throwIfNoEntry: false })?.isFile() !== false;
  const partFile = isReplaced ? `${file}.${process.pid}.part` : undefined;
  try {
    await pipeline(text, file ? createWriteStream(partFile ?? file) : process.stdout, { end: Boolean(file) });
    if (file && partFile) await rename(partFile, file);
    return count;
  } finally {
    progress.clear();
    if (partFile) await rm(partFile, { force: true });
  }
}
