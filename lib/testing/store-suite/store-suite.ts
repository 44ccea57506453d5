import assert from 'node:assert/strict';
import type { Store } from '../../idempotency/index.js';
import { StoreProbe } from './probe.js';
import { RECORD_TESTS } from './record-tests.js';
import { TRANSACTION_TESTS } from './transaction-tests.js';
import { type SampleWrites, WRITE_TESTS } from './write-tests.js';

export interface StoreSuiteOptions<Write> {
  /** Called by each test. It may give the same store every time, since each test uses new keys. */
  readonly store: () => Store<Write> | Promise<Store<Write>>;
  /** Required for a store that has `transact`. */
  readonly writes?: SampleWrites<Write>;
}

export interface StoreTest {
  readonly name: string;
  /** Rejects if the store breaks the rule. */
  run(): Promise<void>;
}

/** The tests that every store must pass, for any runner: `for (const { name, run } of storeSuite(…)) test(name, run)`. */
export function storeSuite<Write = never>({ store, writes }: StoreSuiteOptions<Write>): StoreTest[] {
  const toTest = (name: string, body: (probe: StoreProbe<Write>) => Promise<void>): StoreTest => ({
    name,
    run: async () => body(new StoreProbe(await store())),
  });
  const withWrites = Object.entries({ ...(writes && WRITE_TESTS), ...(writes?.incrementWith && TRANSACTION_TESTS) });
  return [
    ...Object.entries(RECORD_TESTS).map(([name, body]) => toTest(name, body)),
    ...withWrites.map(([name, body]) => toTest(name, (probe) => body(probe, writes as SampleWrites<Write>))),
    toTest('it has nothing that the suite was given no means to test', async (probe) => {
      const { transact, transaction } = probe.store;
      assert.ok(writes || !transact, 'This store has "transact", so give the suite "writes" to test it with.');
      assert.ok(
        writes?.incrementWith || !transaction,
        'This store has "transaction", so give "writes" an "incrementWith".',
      );
    }),
  ];
}
