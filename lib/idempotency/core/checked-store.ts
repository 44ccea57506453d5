import type { Deadline } from '../../shared/deadline.js';
import { PermanentStoreError } from './errors.js';
import { FORMAT } from './record.js';
import type { PutResult, Snapshot, Store } from './store.js';
import { STORE_CALL_LIMIT_MS } from './times.js';

/** The store as the core uses it: every call ends in time, and no record of a later release gets through. */
export function checkedStore<Write>(store: Store<Write>): Store<Write> {
  const transact = store.transact?.bind(store);
  return {
    mayLoseWrites: store.mayLoseWrites,
    transaction: store.transaction?.bind(store),
    get: (id, deadline) => checked(deadline, (limit) => store.get(id, limit)),
    put: (record, expected, writes, deadline) =>
      checked(deadline, (limit) => store.put(record, expected, writes, limit)),
    transact: transact && ((writes, deadline) => checked(deadline, (limit) => transact(writes, limit))),
  };
}

async function checked<Found extends Snapshot | PutResult>(until: Deadline, call: (limit: Deadline) => Promise<Found>) {
  const limit = until.within(STORE_CALL_LIMIT_MS);
  const found = await limit.bound(() => call(limit));
  // Guessing at a later release's record, say after a rollback, could run its operation again.
  if (!('record' in found && found.record) || found.record.format <= FORMAT) return found;
  throw new PermanentStoreError(
    `The key's record has format ${found.record.format}, and only formats up to ${FORMAT} can be read here. It was written by a later release, or through encryptedStore.`,
  );
}
