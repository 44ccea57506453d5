import { afterEach, beforeEach, vi } from 'vitest';
import { idempotent } from '../../lib/idempotency/index.js';
import { memoryStore } from './memory-store.js';

export const LEASE_MS = 30_000;
export const codeOf = (call) => call.catch((error) => error.code ?? error.message);

/** Gives each test fake timers, and hands its new memory store and the spy on the error log to `onEachTest`. */
export function useMemoryWork(onEachTest) {
  let memory;
  beforeEach(() => {
    vi.useFakeTimers();
    memory = memoryStore();
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onEachTest(memory, log);
  });
  afterEach(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
  });

  /** `work` on the memory store, some of whose members `changes` replaces. */
  return function wrap(work, changes = {}, options = {}) {
    const runs = [];
    const counted = (_input, operation) => work(operation, runs.push(operation));
    const store = { ...memory, ...changes };
    return Object.assign(idempotent(counted, { name: 'work', key: () => 'key', store, ...options }), { runs });
  };
}
