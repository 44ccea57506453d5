import timers from 'node:timers';
import { type Deadline, outOfTime } from '../../shared/deadline.js';
import type { Put, Taken, Written } from './store.js';

type PutOne = (put: Put, deadline: Deadline) => Promise<Written | Taken>;

export interface Batching {
  readonly maxSize: number;
  readonly putOne: PutOne;
  /**
   * Makes small puts to different keys, each under its own condition, and gives their results in order. A put that
   * gets `undefined` is sent again by itself, and so are all of them if this rejects.
   */
  putMany(puts: readonly Put[], deadline: Deadline): Promise<readonly (Written | Taken | undefined)[]>;
}

interface Waiting {
  readonly put: Put;
  readonly deadline: Deadline;
  resolve(result: Written | Taken | Promise<Written | Taken>): void;
}

// A longer text would slow its neighbours down.
const MAX_TEXT_LENGTH = 16 * 1024;

// Taken now, so that a test's fake timers do not stop the store.
const { setImmediate } = timers;

/** Sends the puts of one turn of the event loop together. No put waits for a timer, or for another call to end. */
export function gatherPuts({ maxSize, putOne, putMany }: Batching): PutOne {
  let waiting = new Map<string, Waiting>();

  async function send(batch: readonly Waiting[]): Promise<void> {
    const live = batch.filter(({ deadline }) => !deadline.passed);
    const puts = live.map(({ put }) => put);
    const [latest] = live.map(({ deadline }) => deadline).sort((a, b) => b.remainingMs - a.remainingMs);
    // A put that is sent twice meets its own record, so each can find out alone what became of it, or why it failed.
    const results = latest && puts.length > 1 ? await putMany(puts, latest).catch(() => []) : [];
    for (const each of batch) {
      const { put, deadline, resolve } = each;
      resolve(results[live.indexOf(each)] ?? (deadline.passed ? Promise.reject(outOfTime()) : putOne(put, deadline)));
    }
  }

  function flush(): void {
    const batch = [...waiting.values()];
    waiting = new Map();
    void send(batch);
  }

  return (put, deadline) => {
    const { id, response = '', checkpoints = '' } = put.record;
    if (waiting.has(id) || response.length + checkpoints.length > MAX_TEXT_LENGTH) return putOne(put, deadline);
    return new Promise((resolve) => {
      waiting.set(id, { put, deadline, resolve });
      if (waiting.size === maxSize) flush();
      else if (waiting.size === 1) setImmediate(flush);
    });
  };
}
