import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { ClientOf } from '../../idempotency/internal.js';
import { completed, deadline, ownedBy, RIVALS, rivalOf, running, type StoreProbe, VACANT } from './probe.js';

/** Writes in the store's own form, on counters that start at 0. */
export interface SampleWrites<Write> {
  /** A write that adds 1 to the counter. */
  increment(counter: string): Write;
  /** For a store that has `transaction`: does the same through a transaction's client. */
  incrementWith?(client: ClientOf<Write>, counter: string): Promise<unknown>;
  count(counter: string): Promise<number>;
  /** A write whose condition fails. */
  failing(): Write;
  /** A write that the database can never accept, such as one to a table that does not exist. */
  invalid(): Write;
}

export type WriteTest = <Write>(probe: StoreProbe<Write>, samples: SampleWrites<Write>) => Promise<void>;

/** What a store that takes a handler's writes must also do. */
export const WRITE_TESTS: Record<string, WriteTest> = {
  async 'writes commit with the response, and not again when the commit is sent twice'(probe, samples) {
    const counters = [randomUUID(), randomUUID()];
    const writes = counters.map((counter) => samples.increment(counter));
    const record = await probe.write(running());
    const done = await probe.write(completed(record), ownedBy(record), writes);
    await probe.expectTaken(done, ownedBy(done), done, writes);
    for (const counter of counters) assert.equal(await samples.count(counter), 1);
  },

  async 'a failed condition is named, and undoes the record and the other writes'(probe, samples) {
    const counter = randomUUID();
    const record = await probe.write(running());
    const result = await probe.put(completed(record), ownedBy(record), [samples.increment(counter), samples.failing()]);
    assert.deepEqual([result.kind, 'index' in result && result.index], ['conditionFailed', 1]);
    await probe.expectStored(record);
    assert.equal(await samples.count(counter), 0);
  },

  async 'a lost key makes no write, and is reported before a failed condition'(probe, samples) {
    const counter = randomUUID();
    const holder = await probe.write(running());
    const loser = rivalOf(holder);
    await probe.expectTaken(completed(loser), ownedBy(loser), holder, [samples.increment(counter)]);
    await probe.expectTaken(completed(loser), ownedBy(loser), holder, [samples.failing()]);
    assert.equal(await samples.count(counter), 0);
  },

  async 'of many commits at once on a vacant key, one makes its writes'(probe, samples) {
    const counter = randomUUID();
    const key = running();
    const records = Array.from({ length: RIVALS }, () => completed(rivalOf(key)));
    await probe.race(records, VACANT, [samples.increment(counter)]);
    assert.equal(await samples.count(counter), 1);
  },

  async 'a write that can never pass is a permanent error, and changes nothing'(probe, samples) {
    const counter = randomUUID();
    const record = await probe.write(running());
    const commit = probe.put(completed(record), ownedBy(record), [samples.increment(counter), samples.invalid()]);
    await assert.rejects(commit, { name: 'PermanentStoreError' });
    await probe.expectStored(record);
    assert.equal(await samples.count(counter), 0);
  },

  async 'writes without a key are made all or not at all'({ store }, samples) {
    const counter = randomUUID();
    const failed = await store.transact?.([samples.increment(counter), samples.failing()], deadline());
    assert.deepEqual([failed?.kind, await samples.count(counter)], ['conditionFailed', 0]);
    const written = await store.transact?.([samples.increment(counter)], deadline());
    assert.deepEqual([written?.kind, await samples.count(counter)], ['written', 1]);
  },
};
