import { randomUUID } from 'node:crypto';
import type { KeyedRequest } from './request.js';
import { type Store, WRITTEN } from './store.js';

/** A request without a key runs under one that nobody else has. */
export const unkeyedRequest = (): KeyedRequest => ({ id: randomUUID(), tenant: '', subject: '', fingerprint: '' });

/** The store for such a request. It makes the handler's writes and transactions, and keeps no record. */
export const withoutRecords = <Write>({ get, transact, transaction }: Store<Write>): Store<Write> => ({
  get,
  put: async (_record, _expected, writes, deadline) =>
    transact && writes.length > 0 ? transact(writes, deadline) : WRITTEN,
  transaction:
    transaction && ((work, deadline) => transaction((client) => work(client).then(() => undefined), deadline)),
});
