import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { gunzipSync } from 'node:zlib';

const MAX_CAUSES = 4;

// The engine's own messages quote the values that they could not use, such as the start of a body that is not JSON.
const QUOTING_ERRORS = [SyntaxError, TypeError, RangeError, URIError];

/** An error and its causes in one line. It leaves out their other members, because the SDKs put whole items there. */
export const summaryOf = (error: unknown): string => causesOf(error).map(summarize).join(', caused by ');

/** Where an error and its causes were thrown, as lines of the source files. It holds no message. */
export function stackOf(error: unknown): string[] {
  return causesOf(error).flatMap((cause) => {
    if (!(cause instanceof Error)) return [];
    const { stack = '', message } = cause;
    // A message may have lines that look like frames.
    const frames = stack.replace(message, '').split('\n');
    return frames.filter((line) => line.startsWith('    at ')).map((line) => toSource(line.trim()));
  });
}

function causesOf(error: unknown, depth = 1): unknown[] {
  const hasCause = error instanceof Error && error.cause !== undefined && depth < MAX_CAUSES;
  return hasCause ? [error, ...causesOf(error.cause, depth + 1)] : [error];
}

function summarize(error: unknown): string {
  if (!(error instanceof Error)) return `A thrown ${typeof error}`;
  const text = QUOTING_ERRORS.some((type) => error instanceof type) ? error.name : String(error);
  return 'code' in error && typeof error.code === 'string' ? `${text} (${error.code})` : text;
}

// Node's --enable-source-maps would read every map at start-up. This reads a map when an error first needs it.
const sourceMaps = new Map<string, SourceMap | undefined>();

function toSource(frame: string): string {
  const [, bundleUrl, line, column] = /(file:\/\/\S+\.js):(\d+):(\d+)\)?$/.exec(frame) ?? [];
  if (!bundleUrl) return frame;
  if (!sourceMaps.has(bundleUrl)) sourceMaps.set(bundleUrl, readSourceMap(bundleUrl));
  const origin = sourceMaps.get(bundleUrl)?.findOrigin(Number(line), Number(column));
  if (!origin || !('fileName' in origin)) return frame;
  return `at ${origin.fileName.replace(/^(\.\.\/)+/, '')}:${origin.lineNumber}`;
}

function readSourceMap(bundleUrl: string): SourceMap | undefined {
  try {
    return new SourceMap(JSON.parse(gunzipSync(readFileSync(new URL(`${bundleUrl}.map.gz`))).toString()));
  } catch {
    // Code from a layer or from Lambda's runtime has no map, and its frames are logged as they are.
    return undefined;
  }
}
