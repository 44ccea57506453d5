import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Put } from '../../idempotency/index.js';
import { deadline, next, ownedBy, rivalOf, running, type StoreProbe } from './probe.js';
import type { SampleWrites, WriteTest } from './write-tests.js';

/** Adds 1 to a new counter and ends with `end`, in one transaction. Gives how that went, and the count. */
async function increment<Write>(
  { store }: StoreProbe<Write>,
  samples: SampleWrites<Write>,
  end: () => Promise<Put | undefined>,
) {
  const counter = randomUUID();
  const work = async (client: unknown) => {
    await samples.incrementWith?.(client as never, counter);
    return end();
  };
  const ending = await store.transaction?.(work, deadline()).then(
    () => 'committed',
    (error: unknown) => error,
  );
  return [ending, await samples.count(counter)];
}

/** What a store with `transaction` must also do. */
export const TRANSACTION_TESTS: Record<string, WriteTest> = {
  async 'a transaction commits with its put, and holds up no other put to its key'(probe, samples) {
    const acquired = await probe.write(running());
    const renewed = next(acquired);
    const record = next(renewed, { checkpoints: '{"a":1}' });
    let renewal: Promise<unknown> | undefined;
    const ending = await increment(probe, samples, async () => {
      // The store may run this again.
      renewal ??= probe.write(renewed, ownedBy(acquired));
      await renewal;
      return { record, expected: ownedBy(renewed) };
    });
    assert.deepEqual(ending, ['committed', 1]);
    await probe.expectStored(record);
  },

  async 'a transaction whose key was taken over rejects, and commits nothing'(probe, samples) {
    const slow = await probe.write(running({ leaseMs: 0 }));
    const successor = await probe.write(rivalOf(slow), ownedBy(slow));
    const put = { record: next(slow), expected: ownedBy(slow) };
    const [ending, count] = await increment(probe, samples, async () => put);
    assert.deepEqual([ending instanceof Error, count], [true, 0]);
    await probe.expectStored(successor);
  },

  async 'a transaction without a key commits, unless its work fails, whose error comes back'(probe, samples) {
    assert.deepEqual(await increment(probe, samples, async () => undefined), ['committed', 1]);
    const error = new TypeError('The work failed.');
    const [ending, count] = await increment(probe, samples, () => Promise.reject(error));
    assert.deepEqual([ending === error, count], [true, 0]);
  },
};
