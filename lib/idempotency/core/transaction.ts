import type { Entry } from './checkpoints.js';
import type { Lease } from './lease.js';
import { type Put, WRITTEN } from './store.js';
import { lastCall } from './times.js';
import type { Saved } from './verdict.js';

/** Commits what `work` does together with the checkpoint that it returns. */
export function commitWith(lease: Lease<unknown>, work: (client: unknown) => Promise<Entry>): Promise<Saved> {
  const { store } = lease.protocol;
  if (!store.transaction) throw new TypeError('transaction(): it needs the PostgreSQL store.');
  let offer: { readonly entry: Entry; readonly put: Put } | undefined;
  let resumeWrites: (() => void) | undefined;
  let runs = 0;
  let isOver = false;

  async function run(client: unknown): Promise<Put> {
    // The store has rolled any earlier run back.
    resumeWrites?.();
    resumeWrites = offer = undefined;
    if (++runs === 2) lease.reruns++;
    const entry = await work(client);
    while (lease.committing) await lease.committing;
    if (isOver) throw new Error('The store has given the transaction up.');
    lease.committing = new Promise((resolve) => {
      resumeWrites = () => {
        lease.committing = undefined;
        resolve();
      };
    });
    await lease.prepareSave();
    offer = { entry, put: lease.next({}, entry) };
    return offer.put;
  }

  // The key may be lost, or only the commit's reply. This put expects what the transaction's did, so only one can land.
  async function settle(error: unknown): Promise<Saved> {
    if (!offer) throw error;
    const { record } = lease.next({});
    lease.doubt = new Error('It is unknown whether a transaction has committed.', { cause: error });
    const found = await store.put(record, offer.put.expected, [], lastCall(lease.invocation));
    lease.doubt = undefined;
    if (found.kind !== 'taken') throw error;
    if (found.record?.owner !== record.owner) return lease.refusal(found);
    if (found.record.revision !== offer.put.record.revision) throw error;
    return keep();
  }

  function keep(): Saved {
    if (offer) lease.checkpoints.set(...offer.entry);
    return WRITTEN;
  }

  return store
    .transaction(run, lastCall(lease.invocation))
    .then(keep, settle)
    .finally(() => {
      isOver = true;
      if (runs > 1) lease.reruns--;
      resumeWrites?.();
    });
}
