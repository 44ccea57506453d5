import { setImmediate as turn } from 'node:timers/promises';
import { PermanentStoreError } from '../../lib/idempotency/index.js';

/** A store in a Map that is correct but for one `flaw`. A write is the name of a counter, 'failing' or 'invalid'. A client is a list of writes. */
export function memoryStore(flaw) {
  const records = new Map();
  const counters = new Map();
  const slotOf = (id) => (flaw === 'ignoresCase' ? id.toLowerCase() : id);
  const snapshot = (id) => ({ record: records.get(slotOf(id)), nowMs: flaw === 'noClock' ? undefined : Date.now() });
  const increment = (counter) => counters.set(counter, (counters.get(counter) ?? 0) + 1);

  function isAsExpected(held, expected) {
    if (expected.kind === 'vacant') {
      if (flaw === 'leaseIsLife') return !held || held.leaseEndsAtMs <= Date.now();
      return !held || (held.expiresAtMs <= Date.now() && flaw !== 'neverExpires');
    }
    if (!held) return flaw === 'upserts';
    const hasResponse = flaw === 'emptyIsAbsent' ? Boolean(held.response) : held.response !== undefined;
    const isLater =
      flaw === 'revisionAsText' ? `${held.revision}` > `${expected.maxRevision}` : held.revision > expected.maxRevision;
    return (held.owner === expected.owner || flaw === 'unfenced') && !isLater && !hasResponse;
  }

  function transact(writes) {
    if (writes.includes('invalid')) throw flaw === 'allTransient' ? new Error('No.') : new PermanentStoreError('No.');
    const index = writes.indexOf('failing');
    if (index >= 0) {
      if (flaw === 'noRollback') writes.slice(0, index).forEach(increment);
      return { kind: 'conditionFailed', index };
    }
    writes.forEach(increment);
    return { kind: 'written' };
  }

  function toStored({ leaseMs, lifeMs, ...content }, held) {
    const nowMs = Date.now();
    const expiresAtMs = flaw === 'keepsExpiry' && held ? held.expiresAtMs : nowMs + lifeMs;
    const record = { ...content, leaseEndsAtMs: nowMs + leaseMs, expiresAtMs };
    if (flaw === 'merges') record.checkpoints ??= held?.checkpoints;
    if (flaw === 'latin1') record.subject = Buffer.from(record.subject, 'latin1').toString('latin1');
    if (flaw === 'truncates') record.response = record.response?.slice(0, 65_535);
    return record;
  }

  const store = {
    records,
    samples: {
      increment: (counter) => counter,
      incrementWith: async (client, counter) => client.push(counter),
      count: async (counter) => counters.get(counter) ?? 0,
      failing: () => 'failing',
      invalid: () => 'invalid',
    },
    get: async (id) => snapshot(id),
    transact: async (writes) => transact(writes),
    async put({ durable: _durable, ...record }, expected, writes) {
      const held = records.get(slotOf(record.id));
      if (flaw === 'readsThenWrites') await turn();
      if (!isAsExpected(held, expected)) {
        if (flaw === 'writesWhenTaken') transact(writes);
        return { kind: 'taken', ...snapshot(record.id) };
      }
      const result = transact(writes);
      if (result.kind === 'written') records.set(slotOf(record.id), toStored(record, held));
      return result;
    },
    async transaction(work) {
      const writes = [];
      const put = await work(writes).catch((error) => {
        throw flaw === 'allTransient' ? new Error('No.') : error;
      });
      const result = !put || flaw === 'skipsPut' ? transact(writes) : await store.put(put.record, put.expected, writes);
      if (result.kind !== 'written') throw new Error('The key is not as expected.');
    },
  };
  return store;
}
