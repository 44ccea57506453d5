import timers from 'node:timers';
import { type Deadline, outOfTime } from '../../shared/deadline.js';
import type { Put, PutResult } from '../core/store.js';

type PutOne = (put: Put, deadline: Deadline) => Promise<PutResult>;

interface Batching {
  readonly maxSize: number;
  /**
   * For a store with few connections, whose `putMany` never waits for a lock. Even a lone put is then a batch, and
   * while this many batches are on their way, puts gather until one ends or a batch is full.
   */
  readonly maxInFlight?: number;
  readonly putOne: PutOne;
  /**
   * Makes small puts to different keys, each under its own condition, and gives their results in order. A put that
   * gets `undefined` is sent again by itself, and so are all of them if this rejects.
   */
  putMany(puts: readonly Put[], deadline: Deadline): Promise<readonly (PutResult | undefined)[]>;
}

interface Waiting {
  readonly put: Put;
  readonly deadline: Deadline;
  resolve(result: PutResult | Promise<PutResult>): void;
}

// A longer text would slow its neighbours down.
const MAX_TEXT_LENGTH = 16 * 1024;

// Taken now, so that a test's fake timers do not stop the store.
const { setImmediate } = timers;

/** Sends the puts of one turn of the event loop together. No put waits for a timer. */
export function gatherPuts({ maxSize, maxInFlight, putOne, putMany }: Batching): PutOne {
  const minSize = maxInFlight ? 1 : 2;
  let waiting = new Map<string, Waiting>();
  let inFlight = 0;

  async function flush(): Promise<void> {
    const batch = [...waiting.values()];
    waiting = new Map();
    const live = batch.filter(({ deadline }) => !deadline.passed);
    const puts = live.map(({ put }) => put);
    const [latest] = live.map(({ deadline }) => deadline).sort((a, b) => b.remainingMs - a.remainingMs);
    inFlight++;
    // A put that is sent twice meets its own record, so each can find out alone what became of it, or why it failed.
    const results = latest && puts.length >= minSize ? await putMany(puts, latest).catch(() => []) : [];
    inFlight--;
    for (const each of batch) {
      const { put, deadline, resolve } = each;
      resolve(results[live.indexOf(each)] ?? (deadline.passed ? Promise.reject(outOfTime()) : putOne(put, deadline)));
    }
    if (maxInFlight) flushIfFree();
  }

  function flushIfFree(): void {
    if (waiting.size > 0 && inFlight < (maxInFlight ?? Number.POSITIVE_INFINITY)) flush();
  }

  return (put, deadline) => {
    const { id, response = '', checkpoints = '' } = put.record;
    if (waiting.has(id) || response.length + checkpoints.length > MAX_TEXT_LENGTH) return putOne(put, deadline);
    return new Promise((resolve) => {
      waiting.set(id, { put, deadline, resolve });
      if (waiting.size === maxSize) flush();
      else if (waiting.size === 1) setImmediate(flushIfFree);
    });
  };
}
