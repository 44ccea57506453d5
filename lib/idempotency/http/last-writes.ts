import type { Operation } from '../core/operation.js';

/**
 * For middleware that cannot see who answered: the handler, or a timeout that overtook it. No timer or other event
 * fires within one turn of the event loop, so an answer in the same turn as the first write is the handler's own.
 * Gives a function that says, once there is an answer, whether the writes may be committed with it.
 */
export function watchWrites<Result, Write>(
  operation: Operation<Result, Write>,
  hasAnswer: () => boolean,
): () => Promise<boolean> {
  let wroteLast: Promise<boolean> | undefined;
  let wroteLate = false;
  let isClosed = false;
  const { write } = operation;
  operation.write = (...call) => {
    // A commit waits for running steps, and a handler that was overtaken could write after one.
    if (isClosed) throw new TypeError('write(): the request has already been answered.');
    write(...call);
    wroteLate ||= hasAnswer();
    wroteLast ??= new Promise((resolve) => queueMicrotask(() => process.nextTick(() => resolve(hasAnswer()))));
  };
  return async () => {
    isClosed = wroteLast === undefined;
    return (await wroteLast) !== false && !wroteLate;
  };
}
