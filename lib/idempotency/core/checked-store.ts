import type { Deadline } from '../../shared/deadline.js';
import { PermanentStoreError } from './errors.js';
import { FORMAT } from './record.js';
import type { Snapshot, Store } from './store.js';
import { STORE_CALL_LIMIT_MS } from './times.js';

/** The store as the core uses it: every call ends in time, and no record of a later release gets through. */
export function checkedStore<Write>(store: Store<Write>): Store<Write> {
  const transact = store.transact?.bind(store);
  return {
    mayLoseWrites: store.mayLoseWrites,
    transaction: store.transaction?.bind(store),
    get: (id, deadline) => bounded(deadline, (limit) => store.get(id, limit)).then(readable),
    async put(record, expected, writes, deadline) {
      const result = await bounded(deadline, (limit) => store.put(record, expected, writes, limit));
      return result.kind === 'taken' ? readable(result) : result;
    },
    ...(transact && { transact: (writes, deadline) => bounded(deadline, (limit) => transact(writes, limit)) }),
  };
}

function bounded<Result>(deadline: Deadline, call: (limit: Deadline) => Promise<Result>): Promise<Result> {
  const limit = deadline.within(STORE_CALL_LIMIT_MS);
  return limit.bound(() => call(limit));
}

// Guessing at a later release's record, say after a rollback, could run its operation again.
function readable<Found extends Snapshot>(found: Found): Found {
  const format = found.record?.format ?? FORMAT;
  if (format <= FORMAT) return found;
  throw new PermanentStoreError(
    `The key's record has format ${format}, and only formats up to ${FORMAT} can be read here. It was written by a later release, or through encryptedStore.`,
  );
}
